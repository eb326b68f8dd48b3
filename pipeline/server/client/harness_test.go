package client

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const adminToken = "the-token-of-the-admin"

// user is a client of a real server, with a folder of files to apply.
type user struct {
	*Client
	t      *testing.T
	ctx    context.Context
	out    *bytes.Buffer
	folder string
}

// newAdmin starts a server.
func newAdmin(t *testing.T, options server.Options) *user {
	ctx, stop := context.WithCancel(context.Background())
	ready, ended := make(chan string, 1), make(chan error, 1)
	options.DataDir, options.Listen, options.AdminToken = t.TempDir(), "127.0.0.1:0", adminToken
	options.Ready = func(url string) { ready <- url }
	folder := t.TempDir()
	go func() { ended <- server.Run(ctx, options) }()
	t.Cleanup(stop)
	select {
	case err := <-ended:
		t.Fatal(err)
	case url := <-ready:
		t.Cleanup(func() { stop(); must(t, <-ended) })
		return (&user{t: t, folder: folder}).as(Options{Server: url, Token: adminToken})
	}
	return nil
}

// newTenant starts a server with the tenant acme, which may write to and read from the folder "disk".
func newTenant(t *testing.T) (admin, tenant *user) {
	admin = newAdmin(t, server.Options{})
	admin.write("disk/.keep", "")
	admin.write("admin.yaml", "connections: [{name: disk, type: file, address: '"+admin.path("disk")+"'}]\ntenants: [{name: acme, grants: [{connection: disk}]}]")
	admin.says(admin.Apply(admin.ctx, ApplyOptions{File: admin.path("admin.yaml")}))
	return admin, admin.withRole("acme", "deploy")
}

func (u *user) as(options Options) *user {
	if options.Server == "" {
		options.Server = u.base
	}
	other := &user{t: u.t, ctx: u.t.Context(), out: new(bytes.Buffer), folder: u.folder}
	var err error
	other.Client, err = New(options, other.out)
	must(u.t, err)
	u.t.Cleanup(other.Close)
	return other
}

func (u *user) withRole(tenant, role string) *user {
	admin := u.as(Options{Token: adminToken, Tenant: tenant})
	return u.as(Options{Token: admin.says(admin.CreateToken(u.ctx, role, "ci"))})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u *user) path(name string) string { return filepath.Join(u.folder, name) }

func (u *user) write(name, text string) {
	must(u.t, os.MkdirAll(filepath.Dir(u.path(name)), 0o700))
	must(u.t, os.WriteFile(u.path(name), []byte(text), 0o600))
}

func (u *user) apply(text string, options ApplyOptions) error {
	u.write("app/deploy.yaml", text)
	options.File = u.path("app/deploy.yaml")
	return u.Apply(u.ctx, options)
}

// says checks that a command has succeeded, and returns what it printed, which must match each pattern.
func (u *user) says(err error, patterns ...string) string {
	u.t.Helper()
	text := u.out.String()
	u.out.Reset()
	if err != nil {
		u.t.Fatalf("%v, after\n%s", err, text)
	}
	matches(u.t, text, patterns...)
	return text
}

func (u *user) fails(err error, patterns ...string) {
	u.t.Helper()
	if err == nil {
		u.t.Fatalf("no error, after\n%s", u.out)
	}
	u.out.Reset()
	matches(u.t, err.Error(), patterns...)
}

// matches takes a pattern that starts with ! for one that must not match.
func matches(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if wanted, not := strings.CutPrefix(pattern, "!"); regexp.MustCompile("(?m)"+wanted).MatchString(text) == not {
			t.Fatalf("want %s in\n%s", pattern, text)
		}
	}
}

func (u *user) status(job string) spec.JobStatus {
	u.t.Helper()
	_, status, err := u.job(u.ctx, job)
	must(u.t, err)
	return status
}

// decides checks the answer of the job "screen" to an event.
func (u *user) decides(event, want string) {
	u.t.Helper()
	at, _, err := u.job(u.ctx, "screen")
	must(u.t, err)
	var got spec.Evaluation
	must(u.t, u.call(u.ctx, http.MethodPost, at.to("evaluate"), strings.NewReader(event), &got))
	if got.Decisions[0].Decision != want {
		u.t.Fatalf("the job gives %+v for %s, want %s", got, event, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func blocks(sql string) string {
	return "schema_version: \"2.1\"\nruleset:\n  name: r\n  version: \"1\"\n  rules:\n    - id: only\n      action: block\n      conditions: {sql: \"" + sql + "\"}\n"
}
