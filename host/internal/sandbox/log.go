package sandbox

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/sluice-rules/sluice/codecs/human"
)

const (
	// maxTextBytes is the longest log line or error message that is kept.
	maxTextBytes      = 1024
	maxLinesPerSecond = 20
)

// guestLog is the rate-limited log that all instances of a plugin share.
type guestLog struct {
	logger *slog.Logger
	plugin string

	mu     sync.Mutex
	second time.Time // when the current second began
	lines  int       // offered since then

	warned sync.Once // of restarts
}

func (l *guestLog) write(level slog.Level, text []byte) {
	if l.logger == nil || !l.logger.Enabled(context.Background(), level) {
		return
	}
	l.mu.Lock()
	if time.Since(l.second) >= time.Second {
		l.second, l.lines = time.Now(), 0
	}
	l.lines++
	lines := l.lines
	l.mu.Unlock()
	switch {
	case lines <= maxLinesPerSecond:
		l.logger.Log(context.Background(), level, printable(text), "plugin", l.plugin)
	case lines == maxLinesPerSecond+1:
		l.notice(slog.LevelWarn, "the plugin logs too fast; the rest of this second's lines are dropped")
	}
}

// warnOfRestarts says, once, why a batch is slow. Its failures are counted only when it ends.
func (l *guestLog) warnOfRestarts(function, reason string) {
	l.warned.Do(func() {
		l.notice(slog.LevelWarn, "the plugin's function fails on many rows; that is slow, since each needs a new instance",
			"function", function, "reason", reason)
	})
}

// notice logs the host's own words about the plugin, which no flood of the guest's crowds out.
func (l *guestLog) notice(level slog.Level, message string, args ...any) {
	if l.logger != nil {
		l.logger.Log(context.Background(), level, message, append([]any{"plugin", l.plugin}, args...)...)
	}
}

// printable makes a guest's text one short line that is safe on a terminal.
func printable(text []byte) string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return ' '
		}
		return r
	}, human.Clip(text, maxTextBytes)))
}

// console turns what a guest prints into log lines, and keeps the start of its
// standard error, which is where a language's runtime says why it aborts.
type console struct {
	log    *guestLog
	line   []byte
	level  slog.Level // of line
	stderr []byte
}

func (c *console) write(text []byte, stderr bool) {
	level := slog.LevelInfo
	if stderr {
		level, c.stderr = slog.LevelWarn, appendBounded(c.stderr, text)
	}
	if level != c.level {
		c.flush()
		c.level = level
	}
	for line := range bytes.Lines(text) {
		c.line = appendBounded(c.line, line)
		if line[len(line)-1] == '\n' {
			c.flush()
		}
	}
}

// appendBounded keeps one byte too many, by which printable sees the cut.
func appendBounded(b, text []byte) []byte {
	return append(b, text[:min(len(text), maxTextBytes+1-len(b))]...)
}

func (c *console) flush() {
	if len(bytes.TrimSpace(c.line)) > 0 {
		c.log.write(c.level, c.line)
	}
	c.line = c.line[:0]
}

func (c *console) forget() { c.stderr = c.stderr[:0] }

// lastWords returns the first paragraph of standard error; a stack trace follows it.
func (c *console) lastWords() string {
	words, _, _ := bytes.Cut(bytes.TrimSpace(c.stderr), []byte("\n\n"))
	return printable(words)
}
