//go:build integration && linux

package server_test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// smallDisk returns a folder on a disk of 16 MiB, in a child process that has mounts of its own. In the parent it returns "".
func smallDisk(t *testing.T) string {
	const variable = "SLUICE_TEST_SMALL_DISK"
	if dir := os.Getenv(variable); dir != "" {
		succeed(t, syscall.Mount("none", dir, "tmpfs", 0, "size=16m"))
		return dir
	}
	dir := t.TempDir()
	if out, err := exec.Command("unshare", "-Urm", "mount", "-t", "tmpfs", "none", dir).CombinedOutput(); err != nil {
		t.Skipf("this machine lets no process mount a disk of its own: %v: %s", err, out)
	}
	child := exec.Command("unshare", "-Urm", os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+dir)
	if out, err := child.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return ""
}

func fillDisk(t *testing.T, disk string) {
	file, err := os.OpenFile(filepath.Join(disk, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	succeed(t, err)
	if _, err := file.Write(make([]byte, 16<<20)); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("filling the disk gave %v", err)
	}
	succeed(t, file.Close())
}

func TestOnAFullDiskTheServerStartsReadsAndDeletes(t *testing.T) {
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	dir, first, out := filepath.Join(disk, "data"), filepath.Join(disk, "first"), t.TempDir()
	succeed(t, os.CopyFS(first, os.DirFS(firstVersionFolder(t))))
	s := startOn(t, dir)
	a, b := s.counting("a", out), s.counting("b", out)
	s.want(200, "PUT "+b+"/files/large", strings.Repeat("x", 4<<20))
	s.want(200, "POST "+a+"/streams/s/events", numbered(0, 2))
	scores(t, filepath.Join(out, "a"), "1")
	token := s.newToken("b", spec.Read)
	s.stop()
	fillDisk(t, disk)
	has(t, startOn(t, first).get("/v1/tenants/acme/files/rules.yaml"), "window")

	s = startOn(t, dir)
	has(t, s.get(a+"/files/rules.yaml"), "window")
	has(t, s.want(429, "POST "+a+"/streams/s/events", numbered(2, 3)).text, "disk is nearly full")
	for _, path := range []string{b + "/tokens/" + token.ID, b + "/jobs/j", b + "/streams/s", b + "/files/rules.yaml", b} {
		fillDisk(t, disk)
		s.want(204, "DELETE "+path, "")
	}
	eventually(t, func() error {
		if r := s.do("POST "+a+"/streams/s/events", numbered(2, 3)); r.StatusCode != http.StatusOK {
			return errors.New(r.text)
		}
		return nil
	})
	if got := scores(t, filepath.Join(out, "a"), "2"); got["2"] != 2 {
		t.Errorf("with room again, the job decided %v", got)
	}
}
