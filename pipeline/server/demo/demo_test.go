package demo

import (
	"bytes"
	"context"
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/client"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// during runs a demo for as long as visit takes.
func during(t *testing.T, options Options, visit func(Access)) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ready, ended := make(chan Access, 1), make(chan error, 1)
	options.Listen, options.Ready = "127.0.0.1:0", func(a Access) { ready <- a }
	go func() { ended <- Run(ctx, options) }()
	select {
	case err := <-ended:
		t.Fatal(err)
	case access := <-ready:
		defer func() { stop(); must(t, <-ended) }()
		visit(access)
	}
}

func status(t *testing.T, a Access, tenant, job string) (s spec.JobStatus) {
	var out bytes.Buffer
	c, err := client.New(client.Options{Server: a.URL, Token: a.Token, Tenant: tenant, JSON: true}, &out)
	must(t, err)
	defer c.Close()
	must(t, c.JobStatus(t.Context(), job))
	must(t, json.Unmarshal(out.Bytes(), &s))
	return s
}

func TestTheDemoShowsEverything(t *testing.T) {
	var folder string
	during(t, Options{}, func(a Access) {
		folder = filepath.Dir(a.Project)
		for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
			fraud, next := status(t, a, "payments", "fraud-screen"), status(t, a, "payments", "merchant-watch")
			other, logins := status(t, a, "payments", "compliance"), status(t, a, "identity", "login-guard")
			n := fraud.Counters
			if fraud.Revision != 2 || fraud.Shadow == nil || n.RuleMatches["invented_number"] > 5+n.Records/20 {
				t.Fatalf("fraud-screen: %+v", fraud)
			}
			if n.RuleMatches["stolen_card"] > 0 && n.RuleMatches["invented_number"] > 0 && n.Rejected > 0 && len(fraud.Windows) > 0 &&
				fraud.Shadow.Disagreements > 0 && next.Counters.Decided > 0 && other.Counters.Matched > 0 && logins.Counters.RuleMatches["anonymous_proxy"] > 0 {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("something never shows:\n%+v\n%+v\n%+v\n%+v", fraud, next, other, logins)
			}
		}
	})
	if _, err := os.Stat(folder); err == nil {
		t.Errorf("%s is left behind", folder)
	}
}

func TestTheDemoUsesOnlyItsOwnFolder(t *testing.T) {
	options := Options{DataDir: t.TempDir()}
	for range 2 {
		during(t, options, func(a Access) {
			if s := status(t, a, "payments", "fraud-screen"); s.Runtime != spec.Running || s.Shadow == nil {
				t.Errorf("fraud-screen: %+v", s)
			}
		})
	}
	must(t, os.RemoveAll(filepath.Join(options.DataDir, "demo-project")))
	options.Listen = "127.0.0.1:0"
	if err := Run(t.Context(), options); err == nil || !strings.Contains(err.Error(), "neither empty nor") {
		t.Errorf("got %v", err)
	}
}

func TestTheDemoLeavesATakenPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	if err := Run(t.Context(), Options{Listen: taken.Addr().String()}); err == nil {
		t.Error("a port that was asked for is given up")
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var url string
	must(t, run(ctx, Options{Ready: func(a Access) { url = a.URL; stop() }}, taken.Addr().String()))
	if url == "" || strings.HasSuffix(url, taken.Addr().String()) {
		t.Errorf("served on %q", url)
	}
}
