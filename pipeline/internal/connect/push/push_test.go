package push

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/internal/note"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newEnv(t *testing.T, disk *suite.Disk) connect.Env {
	return connect.Env{Owner: "events", Dir: filepath.Join(t.TempDir(), "a", "log"), Disk: disk}
}

func openLog(t *testing.T, env connect.Env, maxBytes int64) *Log {
	t.Helper()
	l := Open(env)
	l.SetMaxBytes(maxBytes)
	t.Cleanup(func() { check(t, l.Close(false)) })
	return l
}

func add(l *Log, messages ...string) error {
	var raw [][]byte
	for _, m := range messages {
		raw = append(raw, []byte(m))
	}
	return l.Append(context.Background(), raw)
}

// readAll adds a last message, and returns all before it with the first delivery.
func readAll(t *testing.T, l *Log, from connect.Position) (got []string, first *pipeline.Work) {
	t.Helper()
	r, err := l.Open(t.Context(), "", from)
	check(t, err)
	defer func() { check(t, r.Close()) }()
	l.SetMaxBytes(0)
	check(t, add(l, "end"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for !slices.Contains(got, "end") {
		d, err := r.Next(ctx)
		check(t, err)
		if first == nil {
			first = d
		}
		for _, m := range d.Chunk.Messages {
			got = append(got, string(m))
		}
	}
	return got[:len(got)-1], first
}

func segments(t *testing.T, env connect.Env) (names []string, bytes int64) {
	names, err := filepath.Glob(filepath.Join(env.Dir, "*.log"))
	check(t, err)
	for _, name := range names {
		info, err := os.Stat(name)
		check(t, err)
		bytes += info.Size()
	}
	return names, bytes
}

func floor(offset int64) connect.Demand {
	return connect.Demand{Floor: connect.Position{partition: offset}, Slowest: "sleepy", Wanted: true}
}

func TestDeliverySuite(t *testing.T) {
	suite.Input(t, func(t *testing.T) suite.Source {
		env := newEnv(t, &suite.Disk{})
		var l *Log
		return suite.Source{
			New:    func() (connect.Input, error) { l = Open(env); return l, nil },
			Put:    func(messages [][]byte) error { return l.Append(t.Context(), messages) },
			Binary: true,
		}
	})
}

func TestConcurrentRequestsStayWholeWhileSegmentsComeAndGo(t *testing.T) {
	disk := &suite.Disk{}
	env := newEnv(t, disk)
	l, began := openLog(t, env, 8000), time.Now()
	r, err := l.Open(t.Context(), "", nil)
	check(t, err)
	defer func() { check(t, r.Close()) }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	const writers, requests = 8, 50
	for w := range writers {
		wg.Go(func() {
			for i := 0; i < requests && ctx.Err() == nil; {
				m := fmt.Sprintf("%d %d %80s", w, i, "")
				if add(l, m, m, m) == nil {
					i++
				} else {
					time.Sleep(time.Millisecond)
				}
			}
		})
	}
	var got [][]byte
	for len(got) < 3*writers*requests {
		d, err := r.Next(ctx)
		check(t, err)
		if m := d.Chunk.Metadata[0]; m.Offset != int64(len(got)) || m.Time.Before(began) || m.Time.After(time.Now()) {
			t.Fatalf("message %d has %+v", len(got), m)
		}
		got = append(got, d.Chunk.Messages...)
		l.Demand(floor(d.Position))
	}
	wg.Wait()
	var next [writers]int
	for request := range slices.Chunk(got, 3) {
		w := request[0][0] - '0'
		for _, m := range request {
			if !bytes.HasPrefix(m, fmt.Appendf(nil, "%d %d ", w, next[w])) {
				t.Fatalf("request %d of writer %d came as %q", next[w], w, request)
			}
		}
		next[w]++
	}
	if names, size := segments(t, env); len(names) != 1 || size != disk.Used.Load() {
		t.Errorf("%d segments of %d bytes are left, and %d are charged", len(names), size, disk.Used.Load())
	}
	check(t, l.Close(true))
	if _, err := os.Stat(env.Dir); err == nil || disk.Used.Load() != 0 || add(l, "late") == nil {
		t.Errorf("a forgotten log still has its folder, a charge (%d) or takes pushes", disk.Used.Load())
	}
}

func TestAFullLogNamesTheSlowestJobAndRecovers(t *testing.T) {
	for name, limits := range map[string][2]int64{"max_bytes": {500, 0}, "quota": {0, 500}} {
		t.Run(name, func(t *testing.T) {
			l := openLog(t, newEnv(t, &suite.Disk{Limit: limits[1]}), limits[0])
			for round := range int64(20) {
				l.Demand(floor(3 * round))
				for range 3 {
					check(t, add(l, strings.Repeat("x", 100)))
				}
				err := add(l, strings.Repeat("x", 100))
				if e, ok := errors.AsType[*apierror.Error](err); !ok || e.Code != apierror.Full || !strings.Contains(e.Message, `"sleepy"`) || !strings.Contains(e.Message, name) {
					t.Fatalf("round %d: %v", round, err)
				}
			}
		})
	}
}

func TestWhereReadersStart(t *testing.T) {
	for _, test := range []struct {
		name  string
		floor int64
		from  connect.Position
		want  int
		lost  bool
	}{
		{"with no job ever", -1, nil, 6, false},
		{"at the floor, after a restart", 5, nil, 1, false},
		{"below what is kept", 4, connect.Position{partition: 1}, 2, true},
		{"past the end", -1, connect.Position{partition: 99}, 6, true},
	} {
		t.Run(test.name, func(t *testing.T) {
			env := newEnv(t, &suite.Disk{})
			l := openLog(t, env, 20_000)
			for range 6 {
				check(t, add(l, strings.Repeat("x", 3000)))
			}
			if test.floor >= 0 {
				l.Demand(floor(test.floor))
			}
			check(t, l.Close(false))
			l = openLog(t, env, 0)
			l.Demand(connect.Demand{})
			if got, first := readAll(t, l, test.from); len(got) != test.want || (first.Gap != nil) != test.lost {
				t.Errorf("got %d messages and the gap %v", len(got), first.Gap)
			}
		})
	}
}

func TestATornTailIsCutAndOtherDamageIsAnError(t *testing.T) {
	env := newEnv(t, &suite.Disk{})
	l := openLog(t, env, 0)
	check(t, add(l, "a", "b"))
	_, firstRecord := segments(t, env)
	check(t, add(l, "c", "d"))
	check(t, l.Close(false))
	names, _ := segments(t, env)
	whole, err := os.ReadFile(names[0])
	check(t, err)
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 1
		zeroed := append(bytes.Clone(whole[:i]), make([]byte, len(whole)-i)...)
		if int64(i) < firstRecord {
			check(t, os.WriteFile(names[0], flipped, 0o600))
			if err := openLog(t, env, 0).Damage(); err == nil || !strings.Contains(err.Error(), "byte 0") || strings.Contains(err.Error(), env.Dir) {
				t.Fatalf("damage at byte %d gives %v", i, err)
			}
			continue
		}
		for _, torn := range [][]byte{whole[:i], zeroed} {
			check(t, os.WriteFile(names[0], torn, 0o600))
			note.Write(filepath.Join(env.Dir, boundsFile), 0, 2)
			l := openLog(t, env, 0)
			if got, _ := readAll(t, l, nil); !slices.Equal(got, []string{"a", "b"}) {
				t.Fatalf("a tear at byte %d leaves %q", i, got)
			}
			check(t, l.Close(false))
		}
	}
}

func TestAFailedWriteIsNeitherReadNorCharged(t *testing.T) {
	disk := &suite.Disk{}
	env := newEnv(t, disk)
	l := openLog(t, env, 0)
	check(t, os.WriteFile(filepath.Dir(env.Dir), nil, 0o600))
	if err := add(l, "refused"); err == nil || strings.Contains(err.Error(), env.Dir) || disk.Used.Load() != 0 {
		t.Fatalf("got %v, with %d bytes charged", err, disk.Used.Load())
	}
	check(t, os.Remove(filepath.Dir(env.Dir)))
	if got, _ := readAll(t, l, nil); len(got) > 0 {
		t.Errorf("read %q", got)
	}
}

func FuzzReadRecord(f *testing.F) {
	f.Add([]byte("\x01a\x00\x02bc"), uint8(3))
	f.Fuzz(func(t *testing.T, body []byte, count uint8) {
		_, _ = readRecord(bytes.NewReader(body), int64(len(body)), 0)
		// With good checksums the input reaches the checks behind them.
		data := append(make([]byte, headerBytes), body...)
		seal(data, payloadsVersion, 7, int64(count), 0)
		rec, err := readRecord(bytes.NewReader(data), int64(len(data)), 7)
		if err != nil {
			return
		}
		for range count {
			if m, ok := rec.pop(); !ok || !bytes.Contains(body, m) {
				t.Fatalf("an accepted record gives %q, %v", m, ok)
			}
		}
		if len(rec.body) > 0 {
			t.Fatalf("%d bytes belong to no message", len(rec.body))
		}
	})
}
