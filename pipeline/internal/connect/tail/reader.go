package tail

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	poll = 50 * time.Millisecond
	// slowPoll is for a path at which there is nothing to read, since each look lists the folder.
	slowPoll = 500 * time.Millisecond
	// maxLinger bounds the wait at the end of a rotated file.
	maxLinger = 10 * time.Second
	// unwatched is the pause after which a file that is gone may have had unseen lines.
	unwatched = 3 * time.Second
)

// settle is how long a rotated file must be still before it is left, since its writer
// may be late to reopen. Tests shorten it.
var settle = time.Second

type reader struct {
	in    *input
	start int64
	// The next line starts at the byte at of the generation number, which file holds.
	number, at int64
	file       *os.File
	// scanned is how far that line is known to have no newline.
	scanned int64
	// lingering is when the reader found a later generation waiting.
	lingering time.Time
	pause     time.Duration
	// gap goes with the next work.
	gap *pipeline.Gap
	// caughtUp is when the reader last found nothing to read, if ever.
	caughtUp atomic.Pointer[time.Time]
}

// CaughtUp implements [connect.Follower].
func (r *reader) CaughtUp() time.Time { return *cmp.Or(r.caughtUp.Load(), new(time.Time)) }

func (r *reader) Start() connect.Position { return connect.Position{partition: r.start} }

func (r *reader) Next(ctx context.Context) (*pipeline.Work, error) {
	for ctx.Err() == nil {
		chunk, err := r.step()
		if err != nil {
			return nil, r.in.place.Fault(err)
		}
		if chunk != nil {
			d := &pipeline.Work{Chunk: chunk, Origin: r.in.place.Path, Position: r.number*stride + r.at, Gap: r.gap}
			r.gap = nil
			return d, nil
		}
		if r.pause > 0 && r.lingering.IsZero() {
			r.caughtUp.Store(new(time.Now()))
		}
		if err := sleep.For(ctx, r.pause); err != nil {
			return nil, err
		}
	}
	return nil, ctx.Err()
}

// step returns some lines, or else sets the pause before the next step.
func (r *reader) step() (*codecs.Chunk, error) {
	r.pause = 0
	r.in.mu.Lock()
	g, err := r.look()
	if err == nil {
		err = r.in.save()
	}
	r.in.mu.Unlock()
	if g == nil || err != nil {
		return nil, err
	}
	chunk, end, err := r.read(g)
	if unlessEOF(err) != nil {
		return nil, err
	}
	// The file may have been cut and written again since the look.
	if same, fault := g.in(r.file); !same || err != nil {
		r.drop()
		return nil, fault
	}
	if chunk != nil {
		r.at = end
	}
	return chunk, nil
}

// look returns a copy of the reader's generation, if that has bytes to read.
func (r *reader) look() (*generation, error) {
	in := r.in
	if err := in.refresh(); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(in.Generations, func(g *generation) bool { return g.Number >= r.number })
	if i < 0 {
		r.pause = slowPoll
		return nil, nil
	}
	g, last := in.Generations[i], i == len(in.Generations)-1
	if g.Number > r.number {
		r.gap = &pipeline.Gap{Reason: "the file was rotated more often than the server remembers"}
		r.enter(g.Number)
	}
	if err := r.attach(g, last); err != nil {
		return nil, err
	}
	switch {
	case r.file != nil && (max(r.at, r.scanned) < g.Size || g.Sealed && r.at < g.Size):
		now := *g
		r.lingering = time.Time{}
		return &now, nil
	case last && g.current:
		r.pause = poll
	case last:
		r.pause = slowPoll
		if time.Since(g.watched) < unwatched {
			g.watched = time.Now()
		}
	case !g.Sealed:
		return nil, r.seal(g)
	default:
		if missing := max(g.Size, g.Seen) - r.at; missing > 0 {
			r.gap = &pipeline.Gap{Reason: fmt.Sprintf("the file was cut, deleted or compressed with at least %d bytes unread", missing)}
		} else if g.Unsure {
			r.gap = &pipeline.Gap{Reason: "the file was cut, deleted or compressed while it was not being read, with any lines that it had gained"}
		}
		r.enter(g.Number + 1)
	}
	return nil, nil
}

// attach makes file hold the generation, or be nil if that is gone.
func (r *reader) attach(g *generation, last bool) (err error) {
	if r.file != nil {
		if last && g.current {
			return nil // refresh has just observed it
		}
		if same, err := r.in.observe(g, r.file, false); same || err != nil {
			return err
		}
		r.drop()
	}
	if r.file, err = r.in.find(g); r.file != nil {
		_, err = r.in.observe(g, r.file, false)
	}
	return err
}

func (r *reader) seal(g *generation) error {
	if r.file == nil {
		g.Unsure = time.Since(g.watched) > unwatched
	} else {
		if r.lingering.IsZero() {
			r.lingering = time.Now()
		}
		if time.Since(time.Unix(0, g.Modified)) < settle && time.Since(r.lingering) < maxLinger {
			r.pause = poll
			return nil
		}
		if same, err := r.in.observe(g, r.file, true); !same {
			return err
		}
	}
	g.Sealed, r.in.urgent = true, true
	return nil
}

func (r *reader) enter(number int64) {
	r.drop()
	r.number, r.at, r.lingering = number, 0, time.Time{}
}

func (r *reader) drop() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
	}
	r.file, r.scanned = nil, 0
}

// Ack does nothing, since the file keeps its lines.
func (*reader) Ack(*pipeline.Work) error { return nil }

func (r *reader) Close() error {
	r.drop()
	return nil
}
