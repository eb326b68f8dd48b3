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

// logLines is the last lines of a job's log.
type logLines struct {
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

// handler writes to a job's log from level info on.
type handler struct {
	log          *logLines
	attrs, group string
}

func (*handler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (h *handler) Handle(_ context.Context, r slog.Record) error {
	text := r.Message + h.attrs
	r.Attrs(func(a slog.Attr) bool {
		text += h.format(a)
		return len(text) < maxLineBytes
	})
	b := h.log
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines) == maxLines {
		b.lines = slices.Delete(b.lines, 0, 1)
	}
	b.last++
	b.lines = append(b.lines, spec.LogLine{Sequence: b.last, Time: r.Time.UTC(), Level: strings.ToLower(r.Level.String()), Message: human.Clip(text, maxLineBytes)})
	return nil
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
	for _, a := range attrs {
		with.attrs += h.format(a)
	}
	return &with
}

func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{h.log, h.attrs, h.group + name + "."}
}
