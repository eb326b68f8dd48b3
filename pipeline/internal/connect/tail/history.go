package tail

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

const (
	historyFile = "generations.json"
	version     = 1
	saveEvery   = 5 * time.Second
	// clockTick is how far the time that a file is stamped with may be behind the clock.
	clockTick = 10 * time.Millisecond
)

// history is what gives offsets their meaning. A generation is durable in it before
// any of its lines is delivered. Its growth may be saved late, since an older
// fingerprint of a file stays true.
type history struct {
	Version int    `json:"version"`
	Path    string `json:"path"`
	// Began is when the path was first followed, in Unix nanoseconds.
	Began       int64         `json:"began"`
	Generations []*generation `json:"generations"`

	changed, urgent bool
	saved           time.Time
}

func (h *history) last() *generation {
	if len(h.Generations) == 0 {
		return nil
	}
	return h.Generations[len(h.Generations)-1]
}

// next returns the number that the next generation gets.
func (h *history) next() int64 {
	if last := h.last(); last != nil {
		return last.Number + 1
	}
	return 0
}

func (h *history) add(g *generation) {
	h.Generations, h.urgent = append(h.Generations, g), true
	h.Generations = slices.Delete(h.Generations, 0, max(0, len(h.Generations)-maxGenerations))
}

func (in *input) load() error {
	if in.Version != 0 {
		return nil
	}
	var h history
	data, err := os.ReadFile(filepath.Join(in.dir, historyFile))
	if err == nil {
		err = json.Unmarshal(data, &h)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return in.unusable(folder.Cause(err))
	case h.Version > version:
		return fmt.Errorf("its history of rotations has version %d, and this program knows %d", h.Version, version)
	case h.Version != version, slices.ContainsFunc(h.Generations, func(g *generation) bool { return g == nil || g.Size < 0 }):
		return in.unusable(errors.New("it is damaged"))
	}
	if h.Path != in.place.Path {
		h = history{Version: version, Path: in.place.Path, Began: time.Now().Add(-clockTick).UnixNano(), urgent: true}
	}
	in.history = h
	return nil
}

func (in *input) unusable(cause error) error {
	return fmt.Errorf("its history of rotations cannot be used: %w. The admin can restore a backup, or delete streams/%s/%s in the tenant's folder "+
		"to have the jobs read the present file from its start", cause, filepath.Base(in.dir), historyFile)
}

func (in *input) save() error {
	if !in.urgent && (!in.changed || time.Since(in.saved) < saveEvery) {
		return nil
	}
	if err := folder.ReplaceJSON(in.dir, historyFile, &in.history); err != nil {
		return fmt.Errorf("its history of rotations cannot be saved: %w", err)
	}
	in.changed, in.urgent, in.saved = false, false, time.Now()
	return nil
}
