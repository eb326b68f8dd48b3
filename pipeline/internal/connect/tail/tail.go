// Package tail follows a file of lines across rotations.
//
// Each file that has stood at the path is a generation. A line's offset is its
// generation's number times 10^12, plus the byte at which it starts.
package tail

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

const (
	partition = 0
	stride    = 1_000_000_000_000
	// Generations below the floor are forgotten, but for the last keptGenerations, which
	// tell old rotated files from unread ones. maxGenerations holds whatever the floor.
	keptGenerations = 8
	maxGenerations  = 1024
)

// Connector declares the type file as a source.
var Connector = &connect.Connector{
	Type: connect.File, Doc: "A file of lines, which is followed across rotations.",
	CheckConnection: folder.Check, Descriptors: 1, SourceKeys: []string{"path", "from"}, NewInput: NewInput,
}

type input struct {
	place  folder.Place
	dir    string
	latest bool

	// mu guards the history and its generations.
	mu sync.Mutex
	history
	// reached is the highest position that a job is known to have saved.
	reached int64
}

// NewInput returns the source of a file stream.
func NewInput(env connect.Env, source connect.SourceDefinition) (connect.Input, error) {
	place, err := folder.Find(env, source.Path)
	if err != nil {
		return nil, err
	}
	return &input{place: place, dir: env.Dir, latest: source.From == "latest"}, nil
}

// Expect implements [connect.Verifier]. If the history is lost, the number
// of a job's generation is then given to no other file, whichever job opens first.
func (in *input) Expect(jobs map[string]connect.Saved) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.reached = connect.Furthest(jobs)
}

func (in *input) Open(_ context.Context, _ string, from connect.Position) (connect.Reader, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	start, err := in.begin(from)
	if err == nil {
		err = in.save()
	}
	if err != nil {
		return nil, in.place.Fault(err)
	}
	return &reader{in: in, start: start, number: start / stride, at: start % stride}, nil
}

func (in *input) begin(from connect.Position) (int64, error) {
	if err := in.load(); err != nil {
		return 0, err
	}
	start, known := from[partition]
	if reached := max(start, in.reached); reached > in.next()*stride {
		// The history was removed, so the file of that position cannot be told.
		in.add(&generation{Number: reached / stride, Sealed: true, Unsure: true})
	}
	if err := in.refresh(); err != nil {
		return 0, err
	}
	last := in.last()
	switch {
	case known:
		if last != nil && last.current && last.Number == start/stride && last.Size < start%stride {
			// It was cut and written again, with all that the history knows of it unchanged.
			last.Inode, last.Size, last.Sealed, last.Unsure = 0, start%stride, true, true
		}
		return start, nil
	case in.latest && last != nil && last.current:
		return last.Number*stride + last.Size, nil
	case !in.latest:
		for _, g := range in.Generations {
			file, err := in.find(g)
			if err != nil {
				return 0, err
			}
			if file != nil {
				return g.Number * stride, file.Close()
			}
		}
	}
	return in.next() * stride, nil
}

func (in *input) Demand(d connect.Demand) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for len(in.Generations) > keptGenerations && in.Generations[0].Number < d.Floor[partition]/stride {
		in.Generations = slices.Delete(in.Generations, 0, 1)
	}
}

func (in *input) Close(forget bool) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if forget {
		in.history = history{}
		return in.place.Fault(os.RemoveAll(in.dir))
	}
	in.urgent = in.urgent || in.changed
	return in.place.Fault(in.save())
}

// root returns nil, and no error, while the prefix's folder does not exist.
func (in *input) root() (*os.Root, error) {
	root, err := in.place.Root(false)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return root, err
}
