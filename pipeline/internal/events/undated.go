package events

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync/atomic"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
)

// Watch is a source that notes stored records without a message timestamp. Their
// arrival says nothing of when they happened, unlike that of records from a pipe.
type Watch struct {
	*input.Files
	// Stdin says that Files reads standard input.
	Stdin   bool
	undated atomic.Bool
}

// Next implements [pipeline.Source].
func (w *Watch) Next(ctx context.Context) (*pipeline.Work, error) {
	work, err := w.Files.Next(ctx)
	if err != nil || w.Stdin || w.undated.Load() {
		return work, err
	}
	if m := work.Chunk.Metadata; len(m) == 0 || slices.ContainsFunc(m, func(m codecs.Metadata) bool { return m.Time.IsZero() }) {
		info, err := os.Stat(work.Origin)
		w.undated.Store(err != nil || info.Mode().IsRegular())
	}
	return work, nil
}

// WarnOfArrival tells warn, which may be nil, if the rules at path dated such records by arrival.
func (w *Watch) WarnOfArrival(rules *host.Ruleset, path string, warn func(string)) {
	if warn != nil && w.undated.Load() && rules.TimeField() == "" && len(rules.Windows()) > 0 {
		warn(fmt.Sprintf("WARNING: %s has no time.field, so windows and de-duplication date a file's records by when "+
			"they are read, nearly all at one instant; name the field with time: {field: ...}", path))
	}
}
