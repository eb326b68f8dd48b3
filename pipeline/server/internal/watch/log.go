package watch

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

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

// Write takes one line of a [slog.TextHandler], and keeps its message with the attributes that follow.
func (b *logLines) Write(line []byte) (int, error) {
	_, text, _ := strings.Cut(strings.TrimSuffix(string(line), "\n"), "level=")
	level, text, _ := strings.Cut(text, " msg=")
	if quoted, err := strconv.QuotedPrefix(text); err == nil && quoted[0] == '"' {
		message, _ := strconv.Unquote(quoted)
		text = message + text[len(quoted):]
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines) == maxLines {
		b.lines = slices.Delete(b.lines, 0, 1)
	}
	b.last++
	// The copy lets go of the rest of a long line.
	text = strings.Clone(human.Clip(text, maxLineBytes))
	b.lines = append(b.lines, spec.LogLine{Sequence: b.last, Time: time.Now().UTC(), Level: strings.ToLower(level), Message: text})
	return len(line), nil
}
