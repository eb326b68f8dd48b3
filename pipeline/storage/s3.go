package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

const (
	connectTimeout = 5 * time.Second
	// silenceTimeout is how long a server may send nothing before it counts as gone.
	silenceTimeout = 20 * time.Second
)

// connect returns the client. A failure is not remembered, so that a caller that
// polls recovers once the credentials appear.
func (s *Store) connect(ctx context.Context) (*s3.Client, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil {
		return s.client, nil
	}
	endpoint := s.aws.AWSEndpointURL
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" || u.User != nil || u.Scheme != "http" && u.Scheme != "https") {
		return nil, errors.New("--aws-endpoint-url takes a URL such as https://host:9000, with no user or password")
	}
	transport := awshttp.NewBuildableClient().WithReadTimeout(silenceTimeout).
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = connectTimeout })
	settings, err := config.LoadDefaultConfig(ctx, config.WithHTTPClient(transport), config.WithLogger(logging.Nop{}),
		config.WithSharedConfigProfile(s.aws.AWSProfile), config.WithRegion(s.aws.AWSRegion))
	if err != nil {
		return nil, fmt.Errorf("cannot load the AWS settings: %w", err)
	}
	if s.aws.AWSAnonymous {
		settings.Credentials = aws.AnonymousCredentials{}
	} else if _, err := settings.Credentials.Retrieve(ctx); err != nil {
		return nil, fmt.Errorf("found no usable AWS credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give --aws-profile, or --aws-anonymous for a public bucket (%w)", err)
	}
	s.client = s3.NewFromConfig(settings, func(o *s3.Options) {
		if endpoint != "" {
			o.BaseEndpoint = &endpoint
		}
		o.Region = cmp.Or(o.Region, "us-east-1")
		o.UsePathStyle = o.BaseEndpoint != nil
		// A stored checksum covers the whole object, and every read here is of a range.
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return s.client, nil
}

// request calls a method of the client, and again if S3 says that the bucket is in
// another region.
func request[In, Out any](ctx context.Context, s *Store, bucket string,
	method func(*s3.Client, context.Context, In, ...func(*s3.Options)) (*Out, error), in In, options ...func(*s3.Options),
) (*Out, error) {
	client, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	var asked string
	options = append(options, func(o *s3.Options) {
		if region, ok := s.regions.Load(bucket); ok {
			o.Region = region.(string)
		}
		asked = o.Region
	})
	out, err := method(client, ctx, in, options...)
	if answer := response(err); answer != nil {
		if region := answer.Header.Get("X-Amz-Bucket-Region"); region != "" && region != asked {
			s.regions.Store(bucket, region)
			return method(client, ctx, in, options...)
		}
	}
	return out, err
}

func (s *Store) head(ctx context.Context, at location) (Entry, error) {
	if at.path == "" {
		return Entry{}, errFolder
	}
	out, err := request(ctx, s, at.bucket, (*s3.Client).HeadObject, &s3.HeadObjectInput{Bucket: &at.bucket, Key: &at.path})
	if err != nil {
		return Entry{}, err
	}
	if out.ContentLength == nil {
		return Entry{}, errors.New("the server did not give the object's size")
	}
	return Entry{Name: at.String(), Size: *out.ContentLength, Version: aws.ToString(out.ETag)}, nil
}

// diagnose explains the failure of head. The answer to a HEAD has no body, so it
// takes a GET to tell a wrong bucket from a wrong key, or a secret from a permission.
func (s *Store) diagnose(ctx context.Context, at location, err error) error {
	if !refused(err) {
		return explain(err)
	}
	in := &s3.GetObjectInput{Bucket: &at.bucket, Key: &at.path, Range: aws.String("bytes=0-0")}
	out, getErr := request(ctx, s, at.bucket, (*s3.Client).GetObject, in)
	if getErr == nil {
		_ = out.Body.Close() // It was only read.
	}
	return explain(cmp.Or(getErr, err))
}

func (s *Store) listObjects(ctx context.Context, folder location, l *listing) error {
	if folder.path != "" && !strings.HasSuffix(folder.path, "/") {
		folder.path += "/"
	}
	literal := l.pattern[0][:strings.IndexAny(l.pattern[0], wildcards+`\`)]
	in := &s3.ListObjectsV2Input{Bucket: &folder.bucket, Prefix: aws.String(folder.path + literal)}
	return s.eachPage(ctx, in, func(page *s3.ListObjectsV2Output) error {
		for _, object := range page.Contents {
			at := location{folder.bucket, aws.ToString(object.Key)}
			l.noteTable(at.String())
			if strings.HasSuffix(at.path, "/") || !l.matchesKey(folder.String(), strings.TrimPrefix(at.path, folder.path)) {
				continue
			}
			if err := l.add(Entry{Name: at.String(), Size: aws.ToInt64(object.Size), Version: aws.ToString(object.ETag)}); err != nil {
				return err
			}
		}
		return nil
	})
}

// response returns the server's answer behind an error, if there was one.
func response(err error) *smithyhttp.Response {
	if e, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && e.Response != nil && e.Response.Response != nil {
		return e.Response
	}
	return nil
}

func status(err error) int {
	if answer := response(err); answer != nil {
		return answer.StatusCode
	}
	return 0
}

// refused reports an answer that asking again will not change.
func refused(err error) bool {
	code := status(err)
	return code >= 300 && code < 500 && code != http.StatusRequestTimeout && code != http.StatusTooManyRequests
}

var errChanged = errors.New("the object changed while it was being read; run again")

type noObjectError struct{}

func (noObjectError) Error() string        { return "there is no such object" }
func (noObjectError) Is(target error) bool { return target == fs.ErrNotExist }

// explain words an error of the SDK. It does not wrap it, since a connection's EOF
// must not pass for the end of a file.
func explain(err error) error {
	for _, ended := range []error{context.Canceled, errFolder} {
		if errors.Is(err, ended) {
			return ended
		}
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok && status(err) != 0 {
		switch code := api.ErrorCode(); code {
		case "NoSuchBucket":
			return errors.New("there is no such bucket")
		case "NoSuchKey", "NotFound":
			return noObjectError{}
		case "PreconditionFailed":
			return errChanged
		case "InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken":
			return fmt.Errorf("S3 refused the credentials (%s); check the AWS keys, --aws-profile and --aws-endpoint-url", code)
		case "AccessDenied", "Forbidden":
			return errors.New("access is denied; reading takes s3:GetObject, and a prefix or glob s3:ListBucket too")
		default:
			return fmt.Errorf("S3 answered %d %s: %s", status(err), code, api.ErrorMessage())
		}
	}
	if send, ok := errors.AsType[*url.Error](err); ok {
		return errors.New("cannot reach S3: " + send.Err.Error())
	}
	return errors.New(err.Error())
}
