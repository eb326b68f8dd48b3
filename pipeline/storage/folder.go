package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-rules/sluice/host"
)

// ReadDir implements [host.FolderReader].
func (s *Store) ReadDir(ctx context.Context, folder string) (names []string, err error) {
	at, err := locate(folder)
	if err != nil {
		return nil, err
	}
	if at.bucket == "" {
		return host.LocalFiles{}.ReadDir(ctx, at.path)
	}
	if at.path != "" && !strings.HasSuffix(at.path, "/") {
		at.path += "/"
	}
	err = s.eachPage(ctx, &s3.ListObjectsV2Input{Bucket: &at.bucket, Prefix: &at.path, Delimiter: aws.String("/")}, func(page *s3.ListObjectsV2Output) error {
		for _, object := range page.Contents {
			names = append(names, strings.TrimPrefix(aws.ToString(object.Key), at.path))
		}
		for _, prefix := range page.CommonPrefixes {
			names = append(names, strings.TrimPrefix(aws.ToString(prefix.Prefix), at.path))
		}
		if len(names) > maxListed {
			return fmt.Errorf("%s holds more than the limit of %d files", folder, maxListed)
		}
		return nil
	})
	return names, err
}

// eachPage passes on every page of a listing of objects.
func (s *Store) eachPage(ctx context.Context, in *s3.ListObjectsV2Input, visit func(*s3.ListObjectsV2Output) error) error {
	for {
		page, err := request(ctx, s, *in.Bucket, (*s3.Client).ListObjectsV2, in)
		if err != nil {
			return explain(err)
		}
		if err := visit(page); err != nil || !aws.ToBool(page.IsTruncated) {
			return err
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return errors.New("the server gave only a part of the listing, and no way to the rest")
		}
		in.ContinuationToken = page.NextContinuationToken
	}
}
