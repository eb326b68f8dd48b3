package file_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/file"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func output(t *testing.T, dir, path string) (connect.Output, error) {
	ledger, err := file.OpenLedger(t.TempDir(), &suite.Disk{})
	check(t, err)
	return ledger.NewOutput(connect.Env{Connection: connect.Connection{Address: dir}, Prefix: "a"}, connect.SinkDefinition{Path: path})
}

func open(t *testing.T, dir, path string) (connect.Writer, error) {
	o, err := output(t, dir, path)
	if err != nil {
		return nil, err
	}
	return o.Open(t.Context())
}

func write(t *testing.T, w connect.Writer, line string) error {
	done := make(chan error, 1)
	w.Write(t.Context(), suite.Lines([][]byte{[]byte(line)}), func(err error) { done <- err })
	return <-done
}

func holds(t *testing.T, path, want string) {
	t.Helper()
	if got, err := os.ReadFile(path); string(got) != want {
		t.Errorf("the file holds %.80q (%v), want %q", got, err, want)
	}
}

func lines(data []byte, err error) ([][]byte, error) { return slices.Collect(bytes.Lines(data)), err }

func readKept(k *file.Kept) ([]byte, error) {
	r, err := k.Reader()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(r)
	return data, errors.Join(err, r.Close())
}

func TestDeliverySuite(t *testing.T) {
	suite.Output(t, func(t *testing.T) suite.Destination {
		dir := t.TempDir()
		path := filepath.Join(dir, "a/new/out.ndjson")
		o, err := output(t, dir, "a/new/out.ndjson")
		check(t, err)
		missing, err := output(t, filepath.Join(dir, "missing"), "a/out.ndjson")
		check(t, err)
		return suite.Destination{
			Output: o, Unreachable: missing,
			Received: func() ([][]byte, error) { return lines(os.ReadFile(path)) },
			Interrupt: func() func() {
				other, err := os.Open(path)
				check(t, err)
				check(t, syscall.Flock(int(other.Fd()), syscall.LOCK_EX))
				return func() { check(t, other.Close()) }
			},
		}
	})
}

func TestKeptPassesTheDeliverySuite(t *testing.T) {
	suite.Output(t, func(t *testing.T) suite.Destination {
		k := file.NewKept(connect.Env{Dir: filepath.Join(t.TempDir(), "new"), Disk: &suite.Disk{}})
		return suite.Destination{Output: k, Received: func() ([][]byte, error) { return lines(readKept(k)) }}
	})
}

func TestLinesStayWholeAfterACrashAndARotation(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a/out")
	w, err := open(t, dir, "a/out")
	check(t, err)
	for before, want := range map[string]string{
		"{}\n{\"half\":\"" + strings.Repeat("x", 5000): "{}\n",
		`{`:          "",
		`{"a":1}`:    "{\"a\":1}\n",
		"{}\na note": "{}\na note\n",
	} {
		check(t, os.WriteFile(path, []byte(before), 0o600))
		check(t, write(t, w, "1"))
		check(t, os.Rename(path, path+".1"))
		check(t, write(t, w, "2"))
		holds(t, path+".1", want+"1\n")
		holds(t, path, "2\n")
	}
	check(t, errors.Join(os.Remove(path), os.Mkdir(path, 0o700)))
	failed := write(t, w, "3")
	check(t, os.Remove(path))
	if later := write(t, w, "4"); failed == nil || later == nil {
		t.Errorf("a write to a folder gives %v, and the one after it %v", failed, later)
	}
}

func TestOnlyRegularFilesWithinThePrefixAreWritten(t *testing.T) {
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	check(t, errors.Join(os.Mkdir(at("a"), 0o700), os.Mkdir(at("ab"), 0o700), os.Symlink("../ab/x", at("a/relative")),
		os.Symlink(at("ab/x"), at("a/absolute")), os.Symlink("../ab", at("a/linked")), syscall.Mkfifo(at("a/pipe"), 0o600)))
	for _, path := range []string{"", "a", "a/", "ab/x", "a/../ab/x", "/a/x", "a/relative", "a/absolute", "a/linked/x", "a/linked/deep/x", "a/pipe"} {
		if _, err := open(t, dir, path); err == nil || strings.Contains(err.Error(), dir) {
			t.Errorf("%q gives %v", path, err)
		}
	}
	if made, err := os.ReadDir(at("ab")); len(made) > 0 || err != nil {
		t.Errorf("the other folder holds %v (%v)", made, err)
	}
	if file.Connector.CheckConnection(connect.Connection{Address: "relative"}) == nil {
		t.Error("a relative folder is accepted")
	}
}

func TestKeptIsChargedUntilItIsCleared(t *testing.T) {
	env := connect.Env{Tenant: "acme", Dir: t.TempDir(), Disk: &suite.Disk{}}
	w, err := file.NewKept(env).Open(t.Context())
	check(t, err)
	check(t, write(t, w, "123456789"))

	disk := &suite.Disk{Limit: 15}
	env.Disk = disk
	k := file.NewKept(env)
	w, err = k.Open(t.Context())
	check(t, err)
	if err := write(t, w, "123456789"); err == nil || !strings.Contains(err.Error(), "DELETE on /v1/tenants/acme/") || disk.Used.Load() != 10 {
		t.Fatalf("over the quota: %v, with %d bytes charged", err, disk.Used.Load())
	}
	before, err := k.Reader()
	check(t, err)
	defer func() { check(t, before.Close()) }()
	check(t, errors.Join(k.Clear(), k.Clear()))
	w, err = k.Open(t.Context())
	check(t, err)
	check(t, write(t, w, "new"))
	old, _ := io.ReadAll(before)
	if now, err := readKept(k); string(now) != "new\n" || string(old) != "123456789\n" || disk.Used.Load() != 4 {
		t.Errorf("read %q and then %q (%v), with %d bytes charged", old, now, err, disk.Used.Load())
	}
}

func TestAnEmptyLogIsNotToBeCleared(t *testing.T) {
	w, err := file.NewKept(connect.Env{Dir: t.TempDir(), Disk: &suite.Disk{Limit: 5}}).Open(t.Context())
	check(t, err)
	err = write(t, w, "123456789")
	if err == nil || !strings.Contains(err.Error(), "raise disk_bytes, or give the job a sink with dead_letters") || strings.Contains(err.Error(), "DELETE") {
		t.Fatalf("a batch larger than the quota gives %v", err)
	}
}
