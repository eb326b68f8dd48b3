//go:build integration

package console_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	adminToken = "console-test-admin-token-0123456789abcdef"
	patience   = time.Minute
)

// rig is a real server and a browser.
type rig struct {
	*testbed.Browser
	t   *testing.T
	url string
	// stop ends the server, and waits for it.
	stop func()
}

func start(t *testing.T) *rig {
	ctx, cancel := context.WithCancel(context.Background())
	ready, done, dir := make(chan string, 1), make(chan struct{}), t.TempDir()
	go func() {
		defer close(done)
		err := server.Run(ctx, server.Options{DataDir: dir, Listen: "127.0.0.1:0", AdminToken: adminToken, Ready: func(url string) { ready <- url }})
		if err != nil {
			t.Error(err)
		}
	}()
	r := &rig{t: t, stop: func() { cancel(); <-done }}
	t.Cleanup(r.stop)
	select {
	case r.url = <-ready:
	case <-done:
		t.FailNow()
	}
	r.Browser = testbed.StartBrowser(t)
	r.Do(chromedp.EmulateViewport(1280, 900))
	return r
}

// call asks the API as the admin. A body that is no string is sent as JSON.
func (r *rig) call(method, path string, body any) string {
	r.t.Helper()
	text, ok := body.(string)
	if !ok {
		text = quote(body)
	}
	request, err := http.NewRequestWithContext(r.t.Context(), method, r.url+"/v1"+path, strings.NewReader(text))
	if err != nil {
		r.t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode >= 300 {
		r.t.Fatalf("%s %s: %s %s, %v", method, path, response.Status, reply, err)
	}
	return string(reply)
}

func (r *rig) token(tenant, role string) (token spec.Token) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.call("POST", "/tenants/"+tenant+"/tokens", spec.Token{Role: role})), &token); err != nil {
		r.t.Fatal(err)
	}
	return token
}

// quote writes a value as JSON, which is also JavaScript and YAML.
func quote(value any) string {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(text)
}

// until waits for an expression to have a value.
func (r *rig) until(expression, want string) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got := r.Text(expression)
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			_, errors := r.Seen()
			r.t.Fatalf("%s is %s, want %s\nerrors: %q\npage:\n%s", expression, got, want, errors, r.Text("document.body.innerText"))
		}
	}
}

// all is an expression for the visible elements that fit a selector and hold some texts.
func all(selector string, texts ...string) string {
	return fmt.Sprintf("[...document.querySelectorAll(%s)].filter(e => e.checkVisibility() && %s.every(text => e.textContent.includes(text)))",
		quote(selector), quote(append([]string{}, texts...)))
}

func (r *rig) see(selector string, texts ...string) {
	r.t.Helper()
	r.until(all(selector, texts...)+".length > 0", "true")
}

func (r *rig) count(selector string, want int) {
	r.t.Helper()
	r.until(all(selector)+".length", fmt.Sprint(want))
}

func (r *rig) click(selector string, texts ...string) {
	r.t.Helper()
	r.until(all(selector, texts...)+".some(e => !e.disabled && (e.click(), true))", "true")
}

func (r *rig) fill(selector, text string) {
	r.t.Helper()
	r.until(all(selector)+".some(e => (e.value = "+quote(text)+`, e.dispatchEvent(new Event("input")), e.dispatchEvent(new Event("change"))))`, "true")
}

func (r *rig) signIn(token string) {
	r.t.Helper()
	r.fill("#token", token)
	r.click("button", "Sign in")
}

// sound checks that no user's text has become an element, and that the view fits a telephone.
func (r *rig) sound() {
	r.t.Helper()
	r.until(`document.querySelectorAll("body :is(script, u, img[src=x])").length`, "0")
	r.Do(chromedp.EmulateViewport(390, 800))
	r.until("document.documentElement.scrollWidth - document.documentElement.clientWidth", "0")
	r.Do(chromedp.EmulateViewport(1280, 900))
}

// quiet checks that the page has asked only the server, and has had no errors but those that hold some texts.
func (r *rig) quiet(expected ...string) {
	r.t.Helper()
	requests, errors := r.Seen()
	for _, url := range requests {
		if !strings.HasPrefix(url, r.url+"/") || strings.Contains(url, adminToken) {
			r.t.Errorf("the page asked for %s", url)
		}
	}
	ok := len(errors) == len(expected)
	for i := 0; ok && i < len(errors); i++ {
		ok = strings.Contains(errors[i], expected[i])
	}
	if !ok {
		r.t.Errorf("the page had the errors %q, want %q", errors, expected)
	}
}
