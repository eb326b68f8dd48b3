//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"time"

	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	rd "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	tokenWait = 30 * time.Second
	// tokenLife is that of a signature for MSK, and is assumed of a token that does not say when it expires.
	tokenLife = 15 * time.Minute
	// rereadPace is how often a file is read, and a command run whose token does not say when it expires.
	rereadPace = time.Minute
	// retryPace is how soon a renewal that has failed is tried again.
	retryPace = 5 * time.Second
)

var (
	// bearerToken is the form that RFC 7628 takes from RFC 6750.
	bearerToken = regexp.MustCompile(`^[A-Za-z0-9._~+/-]+=*$`)
	awsRegionID = regexp.MustCompile(`^[a-z0-9-]+$`)
	// sharedTokens holds a *sharedToken for each tokenSource, so that many clients run a command once.
	sharedTokens sync.Map
)

// tokenSource is where a client gets its bearer tokens. The zero value gives none.
type tokenSource struct {
	file, command   string
	aws             bool
	region, profile string
}

type token struct {
	value            string
	expires, renewAt time.Time
}

// sharedToken is a channel that holds the token while nobody is using or renewing it.
type sharedToken chan token

// supplyTokens gives a client its first token, and later ones until stop is called.
// It does nothing if the properties name no source of tokens.
func (c *connection) supplyTokens(ctx context.Context, properties map[string]string, set func(rd.OAuthBearerToken) error) (stop func(), _ error) {
	source := tokenSource{file: properties[tokenFile], command: properties[tokenCommand]}
	if properties[mechanismProperty] == awsIAM {
		source.aws = true
		source.region, source.profile = cmp.Or(properties[awsRegion], c.config.AWS.AWSRegion), cmp.Or(properties[awsProfile], c.config.AWS.AWSProfile)
	}
	if source == (tokenSource{}) {
		return func() {}, nil
	}
	renew := func(ctx context.Context) (time.Duration, error) {
		t, err := source.current(ctx)
		if err == nil {
			err = set(rd.OAuthBearerToken{TokenValue: t.value, Expiration: t.expires, Principal: "sluice"})
		}
		return time.Until(t.renewAt), err
	}
	wait, err := renew(ctx)
	if err != nil {
		return nil, fmt.Errorf("cannot get a token to log in to Kafka: %s", err.Error())
	}
	ctx, cancel := context.WithCancel(context.Background())
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for sleep.For(ctx, max(wait, time.Second)) == nil {
			var err error
			wait, err = renew(ctx)
			if err != nil && ctx.Err() == nil {
				wait = retryPace
				c.warn("cannot renew the token for Kafka; retrying", err.Error())
			}
		}
	})
	return func() {
		cancel()
		renewing.Wait()
	}, nil
}

// current returns a token that is not yet due for renewal. A file is read for each client.
func (s tokenSource) current(ctx context.Context) (token, error) {
	if s.file != "" {
		return s.fetch(ctx)
	}
	empty := make(sharedToken, 1)
	empty <- token{}
	entry, _ := sharedTokens.LoadOrStore(s, empty)
	shared := entry.(sharedToken)
	select {
	case t := <-shared:
		var err error
		if time.Now().After(t.renewAt) {
			t, err = s.fetch(ctx)
		}
		shared <- t
		return t, err
	case <-ctx.Done():
		return token{}, ctx.Err()
	}
}

// fetch gets a new token, which is due for renewal halfway to its end.
func (s tokenSource) fetch(ctx context.Context) (t token, err error) {
	ctx, cancel := context.WithTimeout(ctx, tokenWait)
	defer cancel()
	switch {
	case s.aws:
		t, err = s.signForMSK(ctx)
	case s.file != "":
		t, err = s.readFile()
	default:
		t, err = s.runCommand(ctx)
	}
	if err != nil {
		return token{}, err
	}
	now, renewAfter := time.Now(), time.Until(t.expires)/2
	switch {
	case t.expires.IsZero():
		t.expires, renewAfter = now.Add(tokenLife), rereadPace
	case renewAfter <= 0:
		return token{}, fmt.Errorf("the token expired at %s", t.expires.UTC().Format(time.RFC3339))
	case s.file != "":
		renewAfter = min(renewAfter, rereadPace)
	}
	t.renewAt = now.Add(renewAfter)
	return t, nil
}

func (s tokenSource) readFile() (token, error) {
	text, err := secret.ReadFile(s.file)
	if err != nil {
		return token{}, fmt.Errorf("cannot read %s: %w", tokenFile, err)
	}
	return readToken(text)
}

// runCommand shows neither the command nor what it prints, since both may hold secrets.
func (s tokenSource) runCommand(ctx context.Context) (token, error) {
	output := new(boundedBuffer)
	command := exec.CommandContext(ctx, "sh", "-c", s.command)
	command.Stdout, command.WaitDelay = output, time.Second
	if err := command.Run(); err != nil {
		return token{}, fmt.Errorf("%s failed: %w", tokenCommand, cmp.Or(ctx.Err(), err))
	}
	return readToken(string(*output))
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(*b)+len(data) > secret.MaxBytes {
		return 0, io.ErrShortBuffer
	}
	*b = append(*b, data...)
	return len(data), nil
}

// readToken takes the text of a token. If that is a JSON Web Token, it reads when it expires.
func readToken(text string) (token, error) {
	t := token{value: strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))}
	if !bearerToken.MatchString(t.value) {
		return token{}, errors.New("the text is empty or is no bearer token; give the token alone, with no JSON and no word before it")
	}
	if parts := strings.Split(t.value, "."); len(parts) == 3 {
		var claims struct {
			Expires float64 `json:"exp"`
		}
		payload, err := base64.RawURLEncoding.DecodeString(parts[1])
		if err == nil && json.Unmarshal(payload, &claims) == nil && claims.Expires > 0 {
			// The client counts in nanoseconds, which end in the year 2262.
			t.expires = time.UnixMilli(int64(min(claims.Expires, 1<<32) * 1000))
		}
	}
	return t, nil
}

// signForMSK makes what MSK takes for a token: a presigned URL for the action of connecting,
// in base64. Nothing is sent to that URL.
func (s tokenSource) signForMSK(ctx context.Context) (token, error) {
	settings, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithLogger(logging.Nop{}),
		awsconfig.WithSharedConfigProfile(s.profile), awsconfig.WithRegion(s.region))
	if err != nil {
		return token{}, fmt.Errorf("cannot load the AWS settings: %w", err)
	}
	if !awsRegionID.MatchString(settings.Region) {
		return token{}, fmt.Errorf("%s needs the cluster's region; set %s or AWS_REGION", awsIAM, awsRegion)
	}
	credentials, err := settings.Credentials.Retrieve(ctx)
	if err != nil {
		return token{}, fmt.Errorf("found no usable AWS credentials: %w", err)
	}
	query := url.Values{"Action": {"kafka-cluster:Connect"}, "X-Amz-Expires": {fmt.Sprint(tokenLife.Seconds())}}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://kafka."+settings.Region+".amazonaws.com/?"+query.Encode(), nil)
	if err != nil {
		return token{}, err
	}
	now := time.Now()
	signed, _, err := signer.NewSigner().PresignHTTP(ctx, credentials, request, fmt.Sprintf("%x", sha256.Sum256(nil)), "kafka-cluster", settings.Region, now)
	if err != nil {
		return token{}, err
	}
	t := token{value: base64.RawURLEncoding.EncodeToString([]byte(signed + "&User-Agent=sluice")), expires: now.Add(tokenLife)}
	if credentials.CanExpire && credentials.Expires.Before(t.expires) {
		t.expires = credentials.Expires
	}
	return t, nil
}
