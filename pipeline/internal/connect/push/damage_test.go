package push

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
)

// fill writes the messages 0 to 8, in three segments of three records.
func fill(t *testing.T, env connect.Env) (*Log, []string) {
	l := openLog(t, env, 20_000)
	for i := range 9 {
		check(t, add(l, fmt.Sprintf("%-2000d", i)))
	}
	names, _ := segments(t, env)
	return l, names
}

// survivors reads from the start up to a new message. A loss shows as its size in brackets.
func survivors(t *testing.T, l *Log) (got string) {
	r, err := l.Open(t.Context(), "", connect.Position{partition: 0})
	check(t, err)
	defer func() { check(t, r.Close()) }()
	l.SetMaxBytes(0)
	check(t, add(l, "."))
	for !strings.HasSuffix(got, ".") {
		d, err := r.Next(t.Context())
		check(t, err)
		if d.Gap != nil {
			got += fmt.Sprintf("[%d]", d.Gap.Messages)
			if !strings.Contains(d.Gap.Reason, "damaged") {
				t.Errorf("the cause is given as %q", d.Gap.Reason)
			}
		}
		got += strings.ReplaceAll(string(bytes.Join(d.Chunk.Messages, nil)), " ", "")
	}
	return got
}

func overwrite(name string, at int64, data []byte) error {
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	copy(content[at:], data)
	return os.WriteFile(name, content, 0o600)
}

func TestDamageStopsTheLogUntilItIsRecovered(t *testing.T) {
	const record = headerBytes + 2002
	for name, test := range map[string]struct {
		damage func(names []string) error
		want   string
	}{
		"the first segment is missing":  {func(n []string) error { return os.Remove(n[0]) }, "[3]345678."},
		"the middle segment is missing": {func(n []string) error { return os.Remove(n[1]) }, "012[3]678."},
		"the last segment is missing":   {func(n []string) error { return os.Remove(n[2]) }, "012345[3]."},
		"the folder is missing":         {func(n []string) error { return os.RemoveAll(filepath.Dir(n[0])) }, "[9]."},
		"an older last segment":         {func(n []string) error { return os.Truncate(n[2], record) }, "0123456[2]."},
		"the last record is cut":        {func(n []string) error { return os.Truncate(n[2], 3*record-1) }, "01234567[1]."},
		"the last record is changed":    {func(n []string) error { return overwrite(n[2], 3*record-1, []byte("x")) }, "01234567[1]."},
		"a segment is empty":            {func(n []string) error { return os.Truncate(n[1], 0) }, "012[3]678."},
		"a header is zeroed":            {func(n []string) error { return overwrite(n[0], 0, make([]byte, 50)) }, "[1]12345678."},
		"a body is changed":             {func(n []string) error { return overwrite(n[1], record+100, []byte("x")) }, "0123[1]5678."},
	} {
		t.Run(name, func(t *testing.T) {
			disk := &suite.Disk{}
			env := newEnv(t, disk)
			l, names := fill(t, env)
			check(t, l.Close(false))
			check(t, test.damage(names))
			_, before := segments(t, env)
			l = openLog(t, env, 0)
			if name == "the folder is missing" {
				l.Expect(map[string]connect.Saved{"j": {Position: connect.Position{partition: 9}}})
			}
			l.Demand(floor(9))
			_, err := l.Open(t.Context(), "", nil)
			if _, after := segments(t, env); err == nil || add(l, "x") == nil || after != before || !strings.Contains(err.Error(), "sluice tenant recover") {
				t.Fatalf("opening gave %v, and %d of %d bytes are left", err, after, before)
			}
			check(t, l.Recover())
			if _, size := segments(t, env); size != disk.Used.Load() {
				t.Errorf("%d bytes are stored, and %d charged", size, disk.Used.Load())
			}
			check(t, l.Close(false))
			l = openLog(t, env, 0)
			if got := survivors(t, l); got != test.want {
				t.Errorf("got %s, want %s", got, test.want)
			}
			l.Demand(floor(10))
			check(t, l.Close(false))
			check(t, openLog(t, env, 0).Damage())
		})
	}
}

func TestDamageUnderAnOpenLogIsRecoveredToo(t *testing.T) {
	l, names := fill(t, newEnv(t, &suite.Disk{}))
	check(t, overwrite(names[0], 100, []byte("x")))
	r, err := l.Open(t.Context(), "", nil)
	check(t, err)
	if _, err := r.Next(t.Context()); err == nil || l.Damage() == nil {
		t.Fatalf("reading gave %v", err)
	}
	check(t, r.Close())
	check(t, l.Recover())
	copies, _ := filepath.Glob(names[0] + ".damaged-*")
	if got := survivors(t, l); got != "[1]12345678." || len(copies) != 1 {
		t.Errorf("got %s, and the copies %q", got, copies)
	}
}

func FuzzReadableRuns(f *testing.F) {
	data := append(make([]byte, headerBytes), "\x01a"...)
	seal(data, payloadsVersion, 7, 1, 0)
	f.Add(append([]byte("SLP junk"), data...))
	f.Fuzz(func(t *testing.T, data []byte) {
		end := int64(5)
		for _, r := range readableRuns(data, end, 100) {
			if r.first < end || r.end < r.first || r.end > 100 {
				t.Fatalf("a run from %d to %d follows %d", r.first, r.end, end)
			}
			end = r.end
		}
	})
}
