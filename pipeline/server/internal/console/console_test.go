package console_test

import (
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/console"
)

func ask(method, target, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, target, nil)
	r.Header.Set("If-None-Match", etag)
	console.Handler().ServeHTTP(w, r)
	return w
}

func TestThePageReachesEveryFileAndNoOther(t *testing.T) {
	link := regexp.MustCompile(`(?m)^import .* from "(.+)";$|(?:href|src)="([^"]+)"`)
	types := map[string]string{".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
	reached := map[string]bool{}
	var visit func(name string)
	visit = func(name string) {
		if reached[name] {
			return
		}
		reached[name] = true
		w := ask(http.MethodGet, "/console/"+name, "")
		if kind, _, _ := strings.Cut(w.Header().Get("Content-Type"), ";"); w.Code != http.StatusOK || kind != types[path.Ext(name)] {
			t.Errorf("%s: status %d, type %q", name, w.Code, kind)
		}
		if policy := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the policy %q", name, policy)
		}
		for _, found := range link.FindAllStringSubmatch(w.Body.String(), -1) {
			visit(path.Join(path.Dir(name), found[1]+found[2]))
		}
	}
	visit("index.html")
	err := fs.WalkDir(os.DirFS("static"), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !reached[name] {
			t.Errorf("nothing leads to %s", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestStatuses(t *testing.T) {
	etag := ask(http.MethodGet, "/console/main.js", "").Header().Get("ETag")
	for _, c := range []struct {
		method, target, etag string
		want                 int
	}{
		{http.MethodGet, "/console/", "", http.StatusOK},
		{http.MethodGet, "/console/main.js", etag, http.StatusNotModified},
		{http.MethodGet, "/console/logo.svg", etag, http.StatusOK},
		{http.MethodGet, "/console/lib", "", http.StatusNotFound},
		{http.MethodGet, "/console/lib/", "", http.StatusNotFound},
		{http.MethodGet, "/console/../console.go", "", http.StatusNotFound},
		{http.MethodGet, "/main.js", "", http.StatusNotFound},
		{http.MethodPost, "/console/", "", http.StatusMethodNotAllowed},
	} {
		if got := ask(c.method, c.target, c.etag).Code; got != c.want {
			t.Errorf("%s %s: status %d, want %d", c.method, c.target, got, c.want)
		}
	}
}
