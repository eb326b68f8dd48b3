// Package events opens the input that a command's arguments name, and runs it to its end.
package events

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
)

// Source is a command's input.
type Source struct {
	*input.Files
	stdin   io.Reader // nil unless Files reads it
	schemas []string
	// undated says that some stored record had no message timestamp. Its arrival says
	// nothing of when it happened, unlike that of a record from a pipe.
	undated atomic.Bool
}

// Open returns the source of some paths, or of stdin when the one path is "-".
func Open(ctx context.Context, paths []string, stdin io.Reader, options input.Options) (*Source, error) {
	s := &Source{schemas: []string{options.Schema, options.Descriptor}}
	err := options.Check()
	switch {
	case err != nil:
	case len(paths) == 0:
		err = errors.New("no events: name a file, or - for standard input")
	case len(paths) > 1 || paths[0] != "-":
		s.Files, err = input.Open(ctx, paths, options)
	case stdin == nil:
		err = errors.New("there is no standard input to read")
	default:
		s.stdin = stdin
		s.Files, err = input.Stream(ctx, "stdin", stdin, options)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Reads lists what no output may overwrite: the files that the paths turned out to hold,
// their schema, the config file and the files of the rules.
func (s *Source) Reads(config string, ruleFiles []string) []destination.Place {
	return slices.Concat(destination.Settings(config, ruleFiles, s.schemas...),
		destination.Named("the input", s.Paths()...), []destination.Place{destination.Opened("standard input", s.stdin)})
}

// Next implements [pipeline.Source].
func (s *Source) Next(ctx context.Context) (*pipeline.Work, error) {
	work, err := s.Files.Next(ctx)
	if err != nil || work.Passage != nil || s.stdin != nil || s.undated.Load() {
		return work, err
	}
	if m := work.Chunk.Metadata; len(m) == 0 || slices.ContainsFunc(m, func(m codecs.Metadata) bool { return m.Time.IsZero() }) {
		info, err := os.Stat(work.Origin)
		s.undated.Store(err != nil || info.Mode().IsRegular())
	}
	return work, nil
}

// WarnOfArrival tells warn, which may be nil, if the rules at path dated stored records by their arrival.
func (s *Source) WarnOfArrival(rules *host.Ruleset, path string, warn func(string)) {
	if warn != nil && s.undated.Load() && rules.TimeField() == "" && len(rules.Windows()) > 0 {
		warn(fmt.Sprintf("WARNING: %s has no time.field, so windows and de-duplication date a file's records by when "+
			"they are read, nearly all at one instant; name the field with time: {field: ...}", path))
	}
}

// Progress is that of an eval.Console.
type Progress interface {
	// Update gives the bytes done and the bytes in all, or -1 if that is unknown.
	Update(done, total int64)
	// Clear is called when the input has ended, before any closing output.
	Clear()
}

// Run takes the source to its end. It tells warn of the first faults, and progress how far it is. Either may be nil.
func (s *Source) Run(ctx context.Context, config pipeline.Config, warn func(string), progress Progress) (pipeline.Stats, error) {
	config.Observe = func(_ pipeline.Totals, samples []pipeline.Fault) {
		for i := 0; warn != nil && i < len(samples); i++ {
			warn(samples[i].Error())
		}
		if progress != nil {
			progress.Update(s.Position(), s.Size())
		}
	}
	if progress != nil {
		defer progress.Clear()
	}
	return Run(ctx, s, config)
}

// Run takes any source to its end, on a runner of its own.
func Run(ctx context.Context, source pipeline.Source, config pipeline.Config) (pipeline.Stats, error) {
	runner := pipeline.NewRunner(config)
	err := runner.Run(ctx, source)
	if fault, ok := errors.AsType[*pipeline.Fault](err); ok {
		err = fmt.Errorf("stopped at %w", fault)
	}
	return runner.Stats(), cmp.Or(err, runner.Close())
}
