//go:build integration

package server_test

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestRepliesFitTheOpenAPIDocument(t *testing.T) {
	s, dir := start(t), t.TempDir()
	document, exchanges := filepath.Join(dir, "openapi.json"), filepath.Join(dir, "exchanges.json")
	recorded, err := json.Marshal(tour(t, s))
	if err := errors.Join(err, os.WriteFile(exchanges, recorded, 0o600), os.WriteFile(document, []byte(s.get("/openapi.json")), 0o600)); err != nil {
		t.Fatal(err)
	}
	out := testbed.Run(t, testbed.Tool(t, "python/bin/python"), "testdata/check_replies.py", document, exchanges)
	if checked := parse[int](t, string(out)); checked < len(allowed) {
		t.Errorf("only %d bodies were checked", checked)
	}
}
