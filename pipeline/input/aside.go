package input

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice-rules/sluice/codecs"
)

// errIdle says that a pipe has nothing to read. The read goes on.
var errIdle = errors.New("there is nothing to read yet")

// asideRead is a read on another goroutine.
type asideRead struct {
	// done gives its error, after which chunk may be read.
	done  chan error
	chunk *codecs.Chunk
	ctx   context.Context
	live  bool
}

// readAside reads on another goroutine, because nothing can interrupt a read of
// standard input or the opening of a named pipe, and a read from S3 does not end with
// this ctx. If ctx ends first, that goroutine cleans up whenever its read returns.
func (s *Files) readAside(ctx context.Context, f *file) (*codecs.Chunk, error) {
	if s.aside == nil {
		s.aside = &asideRead{done: make(chan error), ctx: ctx, live: f.size < 0}
		s.clock.Restart()
		go s.aside.run(s, f)
	}
	var ticks <-chan time.Time
	if s.aside.live {
		ticks = s.ticks
	}
	// A tick from the time when nobody waited here says nothing of the pipe.
	select {
	case <-ticks:
	default:
	}
	select {
	case err := <-s.aside.done:
		chunk := s.aside.chunk
		s.aside = nil
		return chunk, err
	case <-ticks:
		return nil, errIdle
	case <-s.aside.ctx.Done():
		s.stuck = s.aside.ctx.Err()
		return nil, s.stuck
	}
}

func (a *asideRead) run(s *Files, f *file) {
	var err error
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("internal error: %v", p)
		}
		select {
		case a.done <- err:
		case <-a.ctx.Done():
			if a.chunk != nil {
				a.chunk.Release()
			}
			_ = f.close() // Nobody is left to tell.
		}
	}()
	a.chunk, err = s.read(a.ctx, f)
}
