package tail

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

// shift makes room for app.log.1, as logrotate does.
func (b *bed) shift() {
	for n := 40; n > 0; n-- {
		if err := os.Rename(b.path(fmt.Sprint(live, ".", n)), b.path(fmt.Sprint(live, ".", n+1))); !errors.Is(err, fs.ErrNotExist) {
			b.check(err)
		}
	}
}

func (b *bed) rename() {
	b.shift()
	b.check(os.Rename(b.path(live), b.path(live+".1")))
}

func (b *bed) copy() {
	b.shift()
	data, err := os.ReadFile(b.path(live))
	b.check(err)
	b.write(live+".1", string(data))
}

func (b *bed) truncate() { b.check(os.Truncate(b.path(live), 0)) }

func TestRotation(t *testing.T) {
	// Each case starts when "one" is read and "two" is not, and "new" is written after it.
	for _, test := range []struct {
		name   string
		rotate func(*bed)
		want   string
		lost   bool
	}{
		{"rename", (*bed).rename, "two new", false},
		{"rename with a last half line", func(b *bed) { b.rename(); b.write(live+".1", "late") }, "two late new", false},
		{"rename twice", func(b *bed) { b.rename(); b.write(live, "mid\n"); b.rename() }, "two mid new", false},
		{"rename twice with dates", func(b *bed) {
			b.check(os.Rename(b.path(live), b.path("app-2026-01-09.log")))
			b.write("app-2026-01-10.log", "mid\n")
		}, "two mid new", false},
		{"copy and truncate", func(b *bed) { b.copy(); b.truncate() }, "two new", false},
		{"copy and truncate twice", func(b *bed) { b.copy(); b.truncate(); b.write(live, "mid\n"); b.copy(); b.truncate() }, "two mid new", false},
		{"truncate and grow past the position", func(b *bed) { b.truncate(); b.write(live, "longer-than-before\n") }, "longer-than-before new", true},
	} {
		for _, down := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, down %v", test.name, down), func(t *testing.T) {
				t.Parallel()
				b := newBed(t)
				b.write(live+".1", "older than the stream\n")
				b.write(live, "one\n")
				b.start()
				b.expect("one")
				b.write(live, "two\n")
				second, err := b.input.Open(t.Context(), "job", nil)
				b.check(err)
				b.check(second.Close())
				saved := b.position
				test.rotate(b)
				b.write("app.log.out", "another file\n")
				b.write("app-1.log", "another file\n")
				b.write(live, "new\n")
				if down {
					b.stop()
					b.start()
				}
				b.expect(strings.Fields(test.want)...)
				if (b.lost != "") != test.lost {
					t.Errorf("the loss is %q", b.lost)
				}
				// A replay gives the same lines and offsets.
				end := b.position[partition]
				b.stop()
				b.position = saved
				b.start()
				b.expect(strings.Fields(test.want)...)
				if b.position[partition] != end {
					t.Errorf("a replay ends at %d in place of %d", b.position[partition], end)
				}
			})
		}
	}
}

func TestARenamedFileIsFollowedUntilTheNewOneHasLines(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.write(live, "one\n")
	b.start()
	b.expect("one")
	b.rename()
	b.write(live, "")
	b.expectNothing()
	b.write(live+".1", "two\n")
	b.check(os.Remove(b.path(live + ".1")))
	b.write(live, "new\n")
	b.expect("two", "new")
	if b.lost != "" {
		t.Errorf("the loss is %q", b.lost)
	}
}

func TestLossesAreReported(t *testing.T) {
	long := strings.Repeat("x", 2*fingerprintBytes)
	type loss func(*bed) (left []string)
	for name, lose := range map[string]loss{
		"deleted while down": func(b *bed) []string {
			b.check(os.Remove(b.path(live)))
			return nil
		},
		"written between copy and truncate": func(b *bed) []string {
			b.write(live, "copied\n")
			b.copy()
			b.write(live, "missed\n")
			b.start()
			b.check(b.input.Close(false))
			b.stop()
			b.truncate()
			return []string{"copied"}
		},
		"history removed": func(b *bed) []string {
			b.check(os.RemoveAll(b.env.Dir))
			return []string{long}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBed(t)
			b.write(live, long+"\n")
			b.start()
			b.expect(long)
			b.stop()
			left := lose(b)
			b.write(live, "new\n")
			b.start()
			b.expect(append(left, "new")...)
			if b.lost == "" {
				t.Error("no loss is reported")
			}
		})
	}
}

func TestAfterALostHistoryNoPositionPointsIntoAnotherFile(t *testing.T) {
	b := newBed(t)
	b.write(live, "old\n")
	b.start()
	b.expect("old")
	b.stop()
	history := filepath.Join(b.env.Dir, historyFile)
	for _, damage := range []string{"", "{}", `{"version":1,"gen`} {
		b.check(os.WriteFile(history, []byte(damage), 0o600))
		if err := b.open(); err == nil || !strings.Contains(err.Error(), "delete streams/state/"+historyFile) {
			t.Fatalf("the history %q gives %v", damage, err)
		}
	}
	b.check(os.Remove(history))
	// A file that was written just before the path is first followed would be read too.
	b.check(os.Chtimes(b.path(live), time.Time{}, time.Now().Add(-time.Hour)))
	b.check(os.Rename(b.path(live), b.path(live+".1")))
	b.write(live, "one\ntwo\n")

	// A job that has no position opens before the one that has.
	b.input.(*input).Expect(map[string]connect.Saved{"j": {Position: b.position}})
	first, err := b.input.Open(t.Context(), "", nil)
	b.check(err)
	b.check(first.Close())
	b.reader, err = b.input.Open(t.Context(), "", b.position)
	b.check(err)
	b.expect("one", "two")
	if b.lost == "" {
		t.Error("no loss is reported")
	}
}

func TestRandomRotationsAndRestartsLoseAndRepeatNothing(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			b, random := newBed(t), rand.New(rand.NewPCG(seed, 0))
			b.start()
			var unread []string
			for n := range 30 {
				line := fmt.Sprint(n, strings.Repeat("x", random.IntN(1500)))
				b.write(live, line+"\n")
				unread = append(unread, line)
				if n%10 == 9 {
					b.expect(unread...)
					unread = nil
					b.input.Demand(connect.Demand{Floor: b.position})
				}
				switch random.IntN(4) {
				case 0:
					b.rename()
				case 1:
					b.copy()
					b.truncate()
				}
				if random.IntN(5) == 0 {
					b.stop()
					b.start()
				}
			}
			if b.lost != "" {
				t.Errorf("the loss is %q", b.lost)
			}
		})
	}
}
