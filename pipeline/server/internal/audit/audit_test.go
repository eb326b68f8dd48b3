package audit_test

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/audit"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, maxBytes int64) *audit.Log {
	t.Helper()
	log := audit.Open(path, maxBytes, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { must(t, log.Close()) })
	return log
}

func tail(t *testing.T, log *audit.Log, tenant string, limit int) []audit.Entry {
	t.Helper()
	entries, err := log.Tail(tenant, limit)
	must(t, err)
	return entries
}

func TestRotationBoundsTheFilesAndKeepsTheOrder(t *testing.T) {
	dir := t.TempDir()
	log := open(t, filepath.Join(dir, "audit"), 1000)
	for i := range 100 {
		must(t, log.Change(audit.Entry{Tenant: fmt.Sprint(i % 2), Status: i}))
	}
	files, err := os.ReadDir(dir)
	must(t, err)
	for _, file := range files {
		if info, err := file.Info(); err != nil || info.Size() > 1000 || info.Mode().Perm() != 0o600 || len(files) != 6 {
			t.Errorf("of %d files: %v, %v", len(files), info, err)
		}
	}
	entries := tail(t, log, "1", 15)
	for i, e := range entries {
		if e.Status != 71+2*i {
			t.Errorf("entry %d is %+v", i, e)
		}
	}
	if all := tail(t, log, "", 1000); len(entries) != 15 || len(all) >= 100 || all[0].Status != 100-len(all) {
		t.Errorf("%d of the tenant's entries, and %d of all", len(entries), len(all))
	}
}

func TestAFloodIsCountedAndHidesNobodyElse(t *testing.T) {
	log := open(t, filepath.Join(t.TempDir(), "audit"), audit.MaxBytes)
	now := time.Now()
	for range 1000 {
		must(t, log.Refusal(audit.Entry{Time: now}))
	}
	must(t, log.Refusal(audit.Entry{Time: now, TokenID: "known"}))
	must(t, log.Change(audit.Entry{Time: now, Status: 200}))
	must(t, log.Refusal(audit.Entry{Time: now.Add(time.Second)}))
	entries := tail(t, log, "", 2000)
	if len(entries) != 203 || entries[200].TokenID != "known" || entries[201].Status != 200 || entries[202].Omitted != 800 {
		t.Errorf("%d entries, ending in %+v", len(entries), entries[len(entries)-3:])
	}
}

func TestATornLineSpoilsNoOther(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	must(t, os.WriteFile(path, []byte(`{"version":1,"status":1}`+"\n"+`{"version":1,"sta`), 0o600))
	log := open(t, path, audit.MaxBytes)
	must(t, log.Change(audit.Entry{Status: 2, Path: "/a\n\x1b[2J" + strings.Repeat("é", 10_000)}))
	entries := tail(t, log, "", 10)
	if len(entries) != 2 || entries[0].Status != 1 || !strings.HasPrefix(entries[1].Path, "/a\n") || len(entries[1].Path) > 600 {
		t.Errorf("got %+v", entries)
	}
}

func TestABusyTokenPushesNoOtherOutOfTheLog(t *testing.T) {
	log := open(t, filepath.Join(t.TempDir(), "audit"), 1000)
	must(t, log.Change(audit.Entry{TokenID: "quiet"}))
	for i := range 100 {
		must(t, log.Change(audit.Entry{TokenID: "busy", Status: i}))
	}
	entries := tail(t, log, "", 1000)
	if len(entries) > 50 || entries[0].TokenID != "quiet" || entries[1].Status != 101-len(entries) {
		t.Errorf("%d entries, starting with %+v", len(entries), entries[:2])
	}
}

func TestALogThatLacksWhatWasWrittenIsReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "audit")
	log := open(t, path, 1000)
	for range 15 {
		must(t, log.Change(audit.Entry{Status: 200}))
	}
	must(t, log.Refusal(audit.Entry{Time: time.Now(), Status: 401}))
	whole, err := os.ReadFile(path)
	must(t, err)
	for _, text := range []string{string(whole), "", string(whole[:50]), strings.Replace(string(whole), "200", "201", 1)} {
		var said strings.Builder
		must(t, os.WriteFile(path, []byte(text), 0o600))
		must(t, audit.Open(path, 1000, slog.New(slog.NewTextHandler(&said, nil))).Close())
		if strings.Contains(said.String(), "missing, cut or changed") == (text == string(whole)) {
			t.Errorf("for %q the server's log has %q", text, &said)
		}
	}
}
