// Package storage reaches files by name, on the local disk or in S3. A name is a
// path, a file:// URL or s3://BUCKET/KEY.
//
// An error gives the cause alone, for the caller to put after the name.
package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-rules/sluice/host"
)

// AWS says how to reach S3. What is left empty comes from the standard AWS
// variables and files. The tags declare the command line, as in eval.Engine.
type AWS struct {
	// AWSProfile names a profile of the shared AWS files.
	AWSProfile string `flag:"aws-profile" key:"aws.profile" env:"BLAZERULES_AWS_PROFILE" help:"the AWS profile for s3:// paths, by {NAME}"`
	// AWSRegion is the region to ask first. With none at all it is us-east-1.
	AWSRegion string `flag:"aws-region" key:"aws.region" env:"BLAZERULES_AWS_REGION" help:"the AWS {REGION} for s3:// paths"`
	// AWSEndpointURL is an S3 server other than Amazon's. Buckets are then addressed by path.
	AWSEndpointURL string `flag:"aws-endpoint-url" key:"aws.endpoint_url" env:"BLAZERULES_AWS_ENDPOINT_URL" help:"the {URL} of an S3 server other than Amazon's"`
	// AWSAnonymous sends requests unsigned, and looks for no credentials.
	AWSAnonymous bool `flag:"aws-anonymous" key:"aws.anonymous" env:"SLUICE_AWS_ANONYMOUS" help:"read public S3 buckets, with no credentials"`
}

// Store reads local files and S3 objects, and is a [host.Resolver]. It is safe for
// concurrent use, and looks for AWS settings only when it first meets an s3:// name.
type Store struct {
	aws AWS

	mu     sync.Mutex
	client *s3.Client
	// regions maps a bucket to its region, where S3 has named another than the client's.
	regions sync.Map
}

// New returns a store. It needs no closing.
func New(aws AWS) *Store { return &Store{aws: aws} }

// Entry describes a file at one moment.
type Entry struct {
	// Name is a local path or an s3:// URL.
	Name string
	// Size is the length in bytes, or -1 for a pipe or device.
	Size int64
	// Version changes whenever the file is written or replaced. It is an object's
	// ETag, or made of a local file's time, size and inode, after symbolic links.
	Version string
}

// Remote reports whether the file is in S3.
func (e Entry) Remote() bool { return strings.HasPrefix(e.Name, s3Scheme) }

// File is an open file. ReadAt is safe for concurrent use.
type File interface {
	io.ReadCloser
	io.ReaderAt
}

var errFolder = errors.New("it is a folder")

// Stat describes one file. It is cheap enough to poll: one system call or request.
// The error for a missing file or object is [fs.ErrNotExist].
func (s *Store) Stat(ctx context.Context, name string) (Entry, error) {
	at, err := locate(name)
	if err != nil {
		return Entry{}, err
	}
	if at.bucket == "" {
		return statLocal(at.path)
	}
	entry, err := s.head(ctx, at)
	if err != nil {
		return Entry{}, s.diagnose(ctx, at, err)
	}
	return entry, nil
}

func statLocal(path string) (Entry, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return Entry{}, cause(err)
	case info.IsDir():
		return Entry{}, errFolder
	}
	return localEntry(path, info), nil
}

func localEntry(path string, info fs.FileInfo) Entry {
	e := Entry{Name: path, Size: -1, Version: fmt.Sprintf("%x-%x-%x", info.ModTime().UnixNano(), info.Size(), inode(info))}
	if info.Mode().IsRegular() {
		e.Size = info.Size()
	}
	return e
}

// Open opens a file that Stat or List gave. A local file is an [*os.File]. Reads of
// an object last as long as ctx, resume after a dropped connection, and fail if the
// object is no longer of the entry's version.
func (s *Store) Open(ctx context.Context, entry Entry) (File, error) {
	if entry.Remote() {
		at, err := locate(entry.Name)
		if err != nil {
			return nil, err
		}
		return s.newObject(ctx, at, entry), nil
	}
	file, err := os.Open(entry.Name)
	if err != nil {
		return nil, cause(err)
	}
	return file, nil
}

// ReadFile returns a whole file, unless it has more than limit bytes.
func (s *Store) ReadFile(ctx context.Context, name string, limit int64) ([]byte, error) {
	entry, err := s.Stat(ctx, name)
	if err != nil {
		return nil, err
	}
	tooLarge := fmt.Errorf("it is larger than the limit of %d MiB", limit>>20)
	if entry.Size > limit {
		return nil, tooLarge
	}
	file, err := s.Open(ctx, entry)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data := bytes.NewBuffer(make([]byte, 0, max(entry.Size, 0)+bytes.MinRead))
	size, err := data.ReadFrom(io.LimitReader(file, limit+1))
	if size > limit {
		return nil, tooLarge
	}
	return data.Bytes(), cause(err)
}

// Read implements [host.Resolver]. These errors name the file, since a rule set has several.
func (s *Store) Read(ctx context.Context, _ host.FileKind, name string) ([]byte, error) {
	data, err := s.ReadFile(ctx, name, host.MaxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}

// LocalPath returns the path that a name stands for, or "" if it is not local.
func LocalPath(name string) string {
	if at, err := locate(name); err == nil && at.bucket == "" {
		return at.path
	}
	return ""
}

const s3Scheme = "s3://"

// location is a local path or, with a bucket, a key.
type location struct{ bucket, path string }

func (l location) String() string {
	if l.bucket == "" {
		return l.path
	}
	return s3Scheme + l.bucket + "/" + l.path
}

func locate(name string) (location, error) {
	scheme, rest, isURL := strings.Cut(name, "://")
	if !isURL || strings.Contains(scheme, "/") {
		return location{path: name}, nil
	}
	switch strings.ToLower(scheme) {
	case "s3":
		// A key is taken as it is written, as the AWS tools do.
		bucket, key, _ := strings.Cut(rest, "/")
		if bucket == "" {
			return location{}, errors.New("it names no bucket; write s3://BUCKET/KEY")
		}
		return location{bucket, key}, nil
	case "file":
		if path, ok := strings.CutPrefix(rest, "localhost/"); ok {
			rest = "/" + path
		}
		if path, err := url.PathUnescape(rest); err == nil {
			rest = path
		}
		return location{path: rest}, nil
	}
	return location{}, fmt.Errorf("%s:// is not supported; give a path, file:// or s3://", scheme)
}

// cause takes the path off an error of the file system.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
