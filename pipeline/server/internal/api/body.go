package api

import (
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// sent is a request's body, whose errors are the caller's fault and not the server's.
type sent struct{ io.Reader }

func (s sent) Read(p []byte) (int, error) {
	n, err := s.Reader.Read(p)
	if err == nil || err == io.EOF {
		return n, err
	}
	return n, unreadable(err)
}

func unreadable(err error) error {
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return apierror.Errorf(apierror.Invalid, "the body came too slowly")
	case errors.Is(err, gzip.ErrHeader), errors.Is(err, gzip.ErrChecksum):
		return apierror.Errorf(apierror.Invalid, "the body is not sound gzip")
	}
	return apierror.Errorf(apierror.Invalid, "the body is cut short or damaged")
}

func (c *call) encoding() string {
	encoding := strings.ToLower(strings.Join(c.r.Header.Values("Content-Encoding"), ","))
	if encoding == "identity" {
		return ""
	}
	return encoding
}

// upload returns the body of a file or an archive, which the tenant's quotas bound.
func (c *call) upload() (io.Reader, error) {
	if c.encoding() != "" {
		return nil, apierror.Errorf(apierror.Invalid, "this route takes no Content-Encoding")
	}
	c.allowTransfer()
	return sent{c.r.Body}, nil
}

// read returns the whole body. The limit holds both before and after decompression.
func (c *call) read(limit int64) ([]byte, error) {
	if c.r.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	raw := &io.LimitedReader{R: c.r.Body, N: limit + 1}
	var body io.Reader = raw
	switch encoding := c.encoding(); encoding {
	case "":
	case "gzip":
		var err error
		if body, err = gzip.NewReader(raw); err != nil {
			return nil, unreadable(err)
		}
	default:
		return nil, apierror.Errorf(apierror.Invalid, "the Content-Encoding may be gzip, but not %q", human.Clip(encoding, maxRepeated))
	}

	// The buffer has a byte to spare, in which to find the end.
	var buffer []byte
	for size := max(c.r.ContentLength+1, 512); ; size = min(2*size, limit+1) {
		if err := c.hold(size - int64(len(buffer))); err != nil {
			return nil, err
		}
		buffer = append(make([]byte, 0, size), buffer...)
		for len(buffer) < cap(buffer) {
			n, err := body.Read(buffer[len(buffer):cap(buffer)])
			buffer = buffer[:len(buffer)+n]
			switch {
			case raw.N == 0 || int64(len(buffer)) > limit:
				return nil, tooLarge(limit)
			case err == io.EOF:
				return buffer, nil
			case err != nil:
				return nil, unreadable(err)
			}
		}
	}
}

func tooLarge(limit int64) error {
	return apierror.Errorf(apierror.TooLarge, "the body is larger than %d MiB, the limit of this route", limit>>20)
}

const smallBodyBytes = 16 << 10

// hold charges memory to the tenant until the call ends.
func (c *call) hold(bytes int64) error {
	c.held += bytes
	if c.load.bytes.Add(bytes) > maxHeldBytes && c.token.Role != spec.Admin {
		return apierror.Errorf(apierror.Full, "the tenant has %d MiB of requests in hand already; try again", maxHeldBytes>>20)
	}
	// A small body always passes, so that a tenant with no memory left can stop or mend its jobs.
	if c.tenant == nil || c.held <= smallBodyBytes {
		return nil
	}
	release, err := c.tenant.HoldMemory(bytes)
	if err == nil {
		c.releases = append(c.releases, release)
	}
	return err
}
