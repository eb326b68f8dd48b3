package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// blockBytes is the least that a read by position fetches, since a request costs
	// about as much as that many bytes. maxBlocks of them are kept.
	blockBytes = 256 << 10
	maxBlocks  = 128

	// A read that gets no byte is tried again after pauses that double from
	// firstPause, until it has failed for resumePatience.
	firstPause     = 50 * time.Millisecond
	longestPause   = 4 * time.Second
	resumePatience = 30 * time.Second
)

// object is one version of an S3 object.
type object struct {
	ctx    context.Context
	cancel context.CancelFunc
	store  *Store
	at     location
	entry  Entry
	stream span

	mu     sync.Mutex
	blocks []*block // the most recently used is last
}

type block struct {
	start int64
	load  func() ([]byte, error)
}

func (s *Store) newObject(ctx context.Context, at location, entry Entry) *object {
	o := &object{store: s, at: at, entry: entry}
	o.ctx, o.cancel = context.WithCancel(ctx)
	// The stream starts with one block, since it may be read only for its magic bytes.
	o.stream = span{object: o, end: min(entry.Size, blockBytes)}
	return o
}

func (o *object) Read(p []byte) (int, error) {
	if o.stream.pos == o.stream.end {
		o.stream.end = o.entry.Size
	}
	return o.stream.Read(p)
}

func (o *object) ReadAt(p []byte, pos int64) (n int, err error) {
	if pos < 0 {
		return 0, errors.New("negative position")
	}
	want := p[:min(int64(len(p)), max(o.entry.Size-pos, 0))]
	if len(want) >= blockBytes {
		n, err = o.fetch(want, pos)
	}
	for n < len(want) && err == nil {
		at := pos + int64(n)
		var data []byte
		data, err = o.block(at - at%blockBytes).load()
		if err == nil {
			n += copy(want[n:], data[at%blockBytes:])
		}
	}
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

func (o *object) fetch(p []byte, pos int64) (int, error) {
	return io.ReadFull(&span{object: o, pos: pos, end: pos + int64(len(p))}, p)
}

// block returns the block at start, which all who want it at once load together.
func (o *object) block(start int64) *block {
	o.mu.Lock()
	defer o.mu.Unlock()
	var b *block
	if i := slices.IndexFunc(o.blocks, func(b *block) bool { return b.start == start }); i >= 0 {
		b = o.blocks[i]
		o.blocks = slices.Delete(o.blocks, i, i+1)
	} else {
		b = &block{start, sync.OnceValues(func() ([]byte, error) {
			data := make([]byte, min(blockBytes, o.entry.Size-start))
			_, err := o.fetch(data, start)
			return data, err
		})}
	}
	o.blocks = append(o.blocks, b)
	if len(o.blocks) > maxBlocks {
		o.blocks = slices.Delete(o.blocks, 0, 1)
	}
	return b
}

func (o *object) Close() error {
	o.cancel()
	o.stream.drop()
	return nil
}

// span reads the bytes from pos to end, over as many connections as that takes. It
// holds none once it has ended or failed.
type span struct {
	object   *object
	pos, end int64
	body     io.ReadCloser
}

func (s *span) Read(p []byte) (int, error) {
	if s.pos == s.end {
		return 0, io.EOF
	}
	p = p[:min(int64(len(p)), s.end-s.pos)]
	ctx := s.object.ctx
	var failingSince time.Time
	backoff := sleep.Backoff{Least: firstPause, Most: longestPause}
	for {
		n, err := s.try(p)
		switch {
		case n > 0 || err == nil:
			return n, nil
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case refused(err) || errors.Is(err, errChanged) || errors.Is(err, errNoRanges):
			return 0, explain(err)
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= resumePatience:
			return 0, fmt.Errorf("gave up at byte %d after %v of failures: %w", s.pos, resumePatience, explain(err))
		}
		if err := sleep.For(ctx, backoff.Next()); err != nil {
			return 0, err
		}
	}
}

func (s *span) try(p []byte) (n int, err error) {
	if s.body == nil {
		if s.body, err = s.object.get(s.pos, s.end); err != nil {
			return 0, err
		}
	}
	n, err = s.body.Read(p)
	s.pos += int64(n)
	if err != nil || s.pos == s.end {
		s.drop()
	}
	return n, err
}

func (s *span) drop() {
	if s.body != nil {
		_ = s.body.Close() // It was only read.
		s.body = nil
	}
}

var errNoRanges = errors.New("the server did not send the range of bytes that was asked for")

// get checks the answer, since a server or proxy may ignore either condition.
func (o *object) get(start, end int64) (io.ReadCloser, error) {
	in := &s3.GetObjectInput{Bucket: &o.at.bucket, Key: &o.at.path, Range: aws.String(fmt.Sprintf("bytes=%d-%d", start, end-1))}
	if o.entry.Version != "" {
		in.IfMatch = &o.entry.Version
	}
	out, err := request(o.ctx, o.store, o.at.bucket, (*s3.Client).GetObject, in, func(o *s3.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		return nil, err
	}
	switch {
	case in.IfMatch != nil && out.ETag != nil && strings.Trim(*out.ETag, `"`) != strings.Trim(*in.IfMatch, `"`):
		err = errChanged
	case out.ContentRange == nil && start == 0:
	case !strings.HasPrefix(aws.ToString(out.ContentRange), fmt.Sprintf("bytes %d-", start)):
		err = errNoRanges
	}
	if err != nil {
		_ = out.Body.Close() // It was only read.
		return nil, err
	}
	return out.Body, nil
}
