// Package suite is the one delivery suite, which every source and sink passes. A
// connector's test gives it a harness that reaches the far side by other means.
package suite

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const (
	// patience bounds a wait for something that must happen.
	patience = 60 * time.Second
	// promptly bounds a wait for something that must not wait for the far side.
	promptly = 10 * time.Second
	// glance is how long the suite looks for something that must not happen.
	glance = 200 * time.Millisecond
)

// Sizes lowers the suite's demands to what the far side can take. Zero is the default.
type Sizes struct {
	// Largest is the bytes of a large message: 3 MiB.
	Largest int
	// Burst is the messages of a burst: 10,000.
	Burst int
}

func (s Sizes) largest() int { return cmp.Or(s.Largest, 3<<20) }
func (s Sizes) burst() int   { return cmp.Or(s.Burst, 10_000) }

// message returns {"n":n,"text":"..."}, of about size bytes if that is more than it needs.
func message(n, size int) []byte {
	return fmt.Appendf(nil, `{"n":%d,"text":"é%s"}`, n, strings.Repeat(string(rune('a'+n%26)), max(0, size-32)))
}

func numbered(from, to int) (messages [][]byte) {
	for n := from; n < to; n++ {
		messages = append(messages, message(n, 0))
	}
	return messages
}

func same(t *testing.T, got, want [][]byte) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("message %d is %.80q (%d bytes), want %.80q (%d bytes)", i, got[i], len(got[i]), want[i], len(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d messages, want %d", len(got), len(want))
	}
}

// firsts leaves out the repeats that at-least-once delivery allows after a fault.
func firsts(messages [][]byte) (kept [][]byte) {
	seen := map[string]bool{}
	for _, m := range messages {
		if !seen[string(m)] {
			seen[string(m)], kept = true, append(kept, m)
		}
	}
	return kept
}

func must(t *testing.T, what string, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func await[T any](t *testing.T, what string, limit time.Duration, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(limit):
		t.Fatalf("%s did not happen within %v", what, limit)
	}
	return value
}

// Disk is a [connect.Disk] for tests. A Limit of zero is none.
type Disk struct {
	Limit int64
	Used  atomic.Int64
}

// Take reserves bytes within the limit.
func (d *Disk) Take(bytes int64) error {
	if used := d.Used.Add(bytes); d.Limit > 0 && used > d.Limit {
		d.Used.Add(-bytes)
		return fmt.Errorf("the quota of %d bytes on disk is used up", d.Limit)
	}
	return nil
}

// Add counts bytes whatever the limit.
func (d *Disk) Add(bytes int64) { d.Used.Add(bytes) }
