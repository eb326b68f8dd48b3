package main

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestCommandsAgainstTheDemo(t *testing.T) {
	temporary, folder := t.TempDir(), t.TempDir()
	demo := exec.CommandContext(t.Context(), "sluice", "demo", "--listen", "127.0.0.1:0")
	demo.Dir, demo.Env, demo.Stderr = folder, append(os.Environ(), "TMPDIR="+temporary), t.Output()
	stdout, err := demo.StdoutPipe()
	must(t, err)
	must(t, demo.Start())
	defer func() {
		must(t, demo.Process.Signal(os.Interrupt))
		_, _ = io.Copy(io.Discard, stdout)
		must(t, demo.Wait())
		if left, _ := os.ReadDir(temporary); len(left) > 0 {
			t.Errorf("the demo leaves %v behind", left)
		}
	}()
	var access []string
	for lines := bufio.NewScanner(stdout); access == nil && lines.Scan(); {
		access = regexp.MustCompile(`(http://\S+)/console/#token=(\w+)$`).FindStringSubmatch(lines.Text())
	}
	projects, _ := filepath.Glob(filepath.Join(temporary, "*", "demo-project"))
	if access == nil || len(projects) != 1 {
		t.Fatal("the demo gives no console, or no project")
	}
	must(t, os.CopyFS(folder, os.DirFS(projects[0])))

	for _, step := range []struct {
		line, want string
		code       int
	}{
		{"apply -f deploy.yaml --dry-run", "nothing to change", 0},
		{"apply --json --file deploy.yaml", `{"action":"unchanged","kind":"job","tenant":"identity"`, 0},
		{"job list --tenant payments", "revision 3 in shadow", 0},
		{"job status --json compliance --tenant payments", `"runtime_status":"running"`, 0},
		{"job stop compliance --tenant payments", "is stopped", 0},
		{"job start compliance --tenant payments", "is running", 0},
		{"job restart compliance --tenant payments", "is running", 0},
		{"job logs compliance --tenant payments", "INFO", 0},
		{"job rollback fraud-screen --revision 1 --tenant payments", "at revision 4", 0},
		{"job revisions fraud-screen --tenant payments", "superseded", 0},
		{"job delete compliance --tenant payments", "deleted", 0},
		{"tenant create copy", "created", 0},
		{"tenant export identity -f identity.tar.gz", "exported", 0},
		{"tenant import copy -f identity.tar.gz", "imported", 0},
		{"tenant recover copy", "recovered", 0},
		{"backup -f backup.tar.gz", "wrote the backup", 0},
		{"backup", "name the archive", exitError},
		{"tenant show copy", "events_per_second", 0},
		{"token create --tenant copy --role read --name viewer --json", `"token":"`, 0},
		{"token list --tenant copy", "viewer", 0},
		{"token revoke none --tenant copy", "none", exitError},
		{"tenant delete copy", "add --yes", exitError},
		{"tenant delete --yes copy", "deleted", 0},
		{"tenant list", "payments", 0},
		{"job status", "takes one NAME", exitError},
		{"job stop a b", "takes one NAME", exitError},
		{"job list a", "unexpected argument", exitError},
		{"apply", "name the file", exitError},
	} {
		cmd := exec.CommandContext(t.Context(), "sluice", strings.Fields(step.line)...)
		cmd.Dir, cmd.Env = folder, append(os.Environ(), "SLUICE_SERVER="+access[1], "SLUICE_TOKEN="+access[2], "SLUICE_TENANT=")
		if out, err := cmd.CombinedOutput(); exitCode(err) != step.code || !bytes.Contains(out, []byte(step.want)) {
			t.Errorf("sluice %s: %v, and want %q in\n%s", step.line, err, step.want, out)
		}
	}
}
