package watch

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	maxLines     = 200
	maxLineBytes = 2 << 10
)

// book is the last lines of a job's log.
type book struct {
	mu    sync.Mutex
	lines []spec.LogLine
	last  int64
}

// Logs returns the kept lines that follow a sequence number, oldest first.
func (j *Job) Logs(after int64) []spec.LogLine {
	b := &j.log
	b.mu.Lock()
	defer b.mu.Unlock()
	n := min(max(b.last-max(after, 0), 0), int64(len(b.lines)))
	return append([]spec.LogLine{}, b.lines[len(b.lines)-int(n):]...)
}

// handler writes to a book from level info on, and passes everything to its parent.
type handler struct {
	book   *book
	parent slog.Handler
	attrs  string
	group  string
}

func (h *handler) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || h.parent.Enabled(ctx, level)
}

func (h *handler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level >= slog.LevelInfo {
		text := r.Message + h.attrs
		r.Attrs(func(a slog.Attr) bool {
			text += h.format(a)
			return len(text) < maxLineBytes
		})
		b := h.book
		b.mu.Lock()
		if len(b.lines) == maxLines {
			b.lines = slices.Delete(b.lines, 0, 1)
		}
		b.last++
		b.lines = append(b.lines, spec.LogLine{Sequence: b.last, Time: r.Time.UTC(), Level: strings.ToLower(r.Level.String()), Message: human.Clip(text, maxLineBytes)})
		b.mu.Unlock()
	}
	if !h.parent.Enabled(ctx, r.Level) {
		return nil
	}
	return h.parent.Handle(ctx, r)
}

func (h *handler) format(a slog.Attr) string {
	if a.Key == "" {
		return ""
	}
	value := human.Clip(a.Value.Resolve().String(), maxLineBytes)
	if value == "" || strings.ContainsAny(value, " =\n") {
		value = strconv.Quote(value)
	}
	return " " + h.group + a.Key + "=" + value
}

func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := *h
	with.parent = h.parent.WithAttrs(attrs)
	for _, a := range attrs {
		with.attrs += h.format(a)
	}
	return &with
}

func (h *handler) WithGroup(name string) slog.Handler {
	with := *h
	with.parent, with.group = h.parent.WithGroup(name), h.group+name+"."
	return &with
}
