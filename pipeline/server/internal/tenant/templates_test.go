package tenant

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const doubling = "values: {twice: amount * 2}\noutputs: [twice]\nrules: [{id: big, action: block, conditions: amount > 5}]"

func withSinks(sinks ...connect.SinkDefinition) spec.Job {
	job := plain("j")
	job.Sinks = sinks
	return job
}

// prepare gives the tenant rules, the stream "in", and the prefix acme on "out" and on a webhook "hook".
func (w *world) prepare(rules string, hook http.HandlerFunc) {
	server := httptest.NewServer(hook)
	w.Cleanup(server.Close)
	w.ok(w.PutConnection(connect.Connection{Name: "hook", Type: connect.Webhook, Address: server.URL + "/in"}))
	w.tenant(spec.Tenant{Name: "a", Grants: []spec.Grant{{Connection: "out", Prefix: "acme"}, {Connection: "hook", Prefix: "acme"}}})
	w.upload("rules.yaml", rules)
	w.ok(w.putStream("in", connect.SourceDefinition{Type: connect.HTTP}))
}

func (w *world) send(lines ...string) {
	w.Helper()
	w.ok(second(w.a.Push(w.Context(), "in", []byte(strings.Join(lines, "\n")))))
}

type letter struct{ Code, Message, Record string }

// letters waits for a job's dead letters.
func (w *world) letters(job string, n int) (letters []letter) {
	w.Helper()
	w.until(fmt.Sprint(n, " dead letters"), func() bool {
		letters = nil
		for line := range strings.Lines(w.read(w.a.DeadLetterLog(job))) {
			letters = append(letters, letter{})
			w.ok(json.Unmarshal([]byte(line), &letters[len(letters)-1]))
		}
		return len(letters) >= n
	})
	w.equal(len(letters), n)
	return letters
}

func TestAPathStaysWithinThePrefixWhateverAFieldHolds(t *testing.T) {
	w := newWorld(t)
	w.prepare(doubling, nil)
	w.ok(os.MkdirAll(filepath.Join(w.out, "acme/folder/BLOCK"), 0o700))
	w.ok(os.Mkdir(filepath.Join(w.out, "other"), 0o700))
	w.ok(os.Symlink("../other", filepath.Join(w.out, "acme/link")))
	w.ok(os.Symlink("loop", filepath.Join(w.out, "acme/loop")))
	w.appendTo("acme/file", "")
	w.ok(w.put(withSinks(fileSink("acme/{d}/{decision}"))))
	bad := [][2]string{
		{`".."`, "starts with a dot"}, {`"../other"`, "holds a /"}, {`"/etc"`, "holds a /"}, {`"a\u0000"`, "control character"},
		{"\"\xff\"", "no text"}, {`""`, "is empty"}, {`null`, "missing"}, {`[1]`, "array"}, {`"a\\b"`, "must name a file"},
		{`"` + strings.Repeat("x", 1<<20) + `"`, "longer than 255"},
		{`"link"`, "escapes"}, {`"loop"`, "symbolic links"}, {`"file"`, "not a directory"}, {`"folder"`, "not a regular file"},
	}
	events := []string{`{"amount":9,"d":"a"}`, `{"amount":1,"d":7}`}
	for _, c := range bad {
		events = append(events, `{"amount":9,"d":`+c[0]+`}`)
	}
	w.send(append(events, `{"amount":9,"d":"a"}`, `{"amount":9,"d":"%2e%2e"}`)...)
	letters := w.letters("j", len(bad))
	for i, c := range bad {
		// A record that is no UTF-8 is kept in base64.
		if !slices.ContainsFunc(letters, func(l letter) bool {
			return l.Code == "SINK_REFUSED" && strings.Contains(l.Message, c[1]) && (l.Record == events[2+i] || !utf8.ValidString(c[0]))
		}) {
			t.Errorf("%.20s: no dead letter says %q: %.200v", c[0], c[1], letters)
		}
	}
	w.decided("acme/a/BLOCK", block, block)
	w.decided("acme/%2e%2e/BLOCK", block)
	var files []string
	w.ok(fs.WalkDir(os.DirFS(w.out), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))
	w.equal(files, []string{"acme/%2e%2e/BLOCK", "acme/7/APPROVE", "acme/a/BLOCK", "acme/file"})
}

func TestANameThatIsTooLongLeavesNoFolder(t *testing.T) {
	w := newWorld(t)
	w.prepare(doubling, nil)
	w.ok(w.put(withSinks(fileSink("acme/{site}/{d}.ndjson"))))
	w.send(`{"amount":9,"site":"north","d":"` + strings.Repeat("x", 250) + `"}`)
	w.equal(strings.Contains(w.letters("j", 1)[0].Message, "at most 255 bytes"), true)
	_, err := os.Stat(filepath.Join(w.out, "acme/north"))
	w.equal(os.IsNotExist(err), true)
}

func TestTemplatesAreCheckedWhenAJobIsPut(t *testing.T) {
	w := newWorld(t)
	w.prepare(doubling, nil)
	for _, path := range []string{"acme{d}/x", "{d}/x", "ac{d}"} {
		w.refused(w.put(withSinks(fileSink(path))), apierror.Forbidden, "prefix")
		w.refused(w.put(withSinks(connect.SinkDefinition{Type: connect.Webhook, Connection: "hook", Path: path})), apierror.Forbidden, "prefix")
	}
	hook := func(body, contentType string) connect.SinkDefinition {
		return connect.SinkDefinition{Type: connect.Webhook, Connection: "hook", Path: "acme", Body: body, ContentType: contentType}
	}
	for words, sink := range map[string]connect.SinkDefinition{
		`path "acme/{d": line 1, column 6`:       fileSink("acme/{d"),
		"needs thrice among the outputs":         fileSink("acme/{values.thrice}"),
		"body: line 2, column 8: it is not JSON": hook("{\n\"a\":{b}{c}}", ""),
		"content_type goes with body":            hook("<a>{b}</a>", "text/html"),
		"type file takes no body":                {Type: connect.File, Connection: "out", Path: "acme/x", Body: "1"},
		"a bad record has no fields":             {Type: connect.File, Connection: "out", Path: "acme/{d}", DeadLetters: true},
	} {
		w.refused(w.put(withSinks(sink)), apierror.Invalid, words)
	}
	w.ok(w.put(withSinks(fileSink("acme/{{d}}"))))
	w.push(9)
	w.decided("acme/{d}", block)
}

func TestAWebhookTakesABodyAndAPathForEachDecision(t *testing.T) {
	w := newWorld(t)
	var mu sync.Mutex
	requests := map[string][]string{}
	w.prepare(doubling, func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if strings.HasSuffix(r.URL.Path, "gone") {
			reply.WriteHeader(http.StatusNotFound)
			return
		}
		requests[r.RequestURI] = append(requests[r.RequestURI], r.Header.Get("Content-Type")+" "+string(body))
	})
	only := output.Options{Only: []string{block}}
	w.ok(w.put(withSinks(
		connect.SinkDefinition{Type: connect.Webhook, Connection: "hook", Path: "acme/to/{d}", Options: only,
			Body: `{"text":"{score}/{event.score} {note}","more":{"n":{twice},"rules":{matched_rules}}}`},
		connect.SinkDefinition{Type: connect.Webhook, Connection: "hook", Path: "acme/form", Options: output.Options{Only: []string{approve}},
			Body: "text={note}&n={values.twice}", ContentType: "application/x-www-form-urlencoded"},
	)))
	w.send(`{"amount":6,"d":"a","score":3,"note":"\",\"channel\":\"x\n"}`, `{"amount":9,"d":"gone"}`, `{"amount":9,"d":"a?b"}`, `{"amount":9,"d":"%2e%2e"}`,
		`{"amount":7,"d":"a"}`, `{"amount":1,"note":"a&n=0"}`)
	for i, l := range w.letters("j", 3) {
		w.equal(strings.Contains(l.Message, []string{"404", "each level", "each level"}[i]), true)
	}
	w.until("the requests", func() bool { return w.status("j").Counters.Decided == 6 })
	mu.Lock()
	defer mu.Unlock()
	score := strings.Split(requests["/in/acme/to/a"][0], `"`)[3]
	score, _, _ = strings.Cut(score, "/")
	w.equal(requests, map[string][]string{
		"/in/acme/form": {"application/x-www-form-urlencoded text=a%26n%3D0&n=2"},
		"/in/acme/to/a": {
			`application/json {"text":"` + score + `/3 \",\"channel\":\"x\n","more":{"n":12,"rules":["big"]}}`,
			`application/json {"text":"` + score + `/ ","more":{"n":14,"rules":["big"]}}`,
		},
	})
}

func TestAMemoryTopicWithAField(t *testing.T) {
	w := newWorld(t)
	w.prepare(doubling, nil)
	w.upload("count.yaml", strings.ReplaceAll(counting, "card", "event.card"))
	subscribe := func(name, filter string, sink connect.SinkDefinition) error {
		w.ok(w.putStream(name, connect.SourceDefinition{Type: connect.Memory, Topic: filter}))
		job := plain(name)
		job.Streams, job.Rules, job.Sinks = []string{name}, "count.yaml", []connect.SinkDefinition{sink}
		return w.put(job)
	}
	w.ok(subscribe("all", "by/+", fileSink("acme/{topic}.{event.card}")))
	w.ok(subscribe("every", "by/#", fileSink("acme/every")))
	w.ok(subscribe("one", "by/b", fileSink("acme/one")))
	for _, name := range []string{"all", "every", "one"} {
		w.running(name, 1)
	}
	w.ok(w.put(withSinks(connect.SinkDefinition{Type: connect.Memory, Topic: "by/{d}", Options: output.Options{Keep: []string{"card"}}})))
	var events []string
	for _, d := range []string{"a", "b", "#", "a", "b"} {
		events = append(events, fmt.Sprintf(`{"amount":1,"card":"c","d":%q}`, d))
	}
	w.send(events...)
	w.decided("acme/every", approve, approve, block, block)
	w.decided("acme/one", approve, approve)
	w.equal(w.letters("j", 1)[0].Record, events[2])
	w.equal(strings.Contains(w.letters("all", 4)[1].Message, "{topic} holds a /"), true)

	w.refused(subscribe("loop", "back/x", connect.SinkDefinition{Type: connect.Memory, Topic: "back/{decision}"}), apierror.Invalid, "cycle")
	w.refused(subscribe("lacks", "by/a", fileSink("acme/{event.d}")), apierror.Invalid, "add d to that sink's keep")
}

func TestABarePayloadIsTheFieldValueOnlyForRulesThatReadIt(t *testing.T) {
	w := newWorld(t)
	w.prepare("rules: [{id: hot, action: block, conditions: value > 20}]", nil)
	w.upload("state.yaml", `rules: [{id: "on", action: block, conditions: "value = 'ON'"}]`)
	w.upload("other.yaml", over("amount", 5))
	w.ok(os.Mkdir(filepath.Join(w.out, "acme"), 0o700))
	w.appendTo("acme/log", "21.5\n")
	w.ok(w.putStream("log", fileSource("acme/log")))
	for name, rules := range map[string]string{"j": "rules.yaml", "state": "state.yaml", "other": "other.yaml", "log": "rules.yaml"} {
		job := plain(name)
		job.Rules, job.Sinks[0].Path = rules, "acme/"+name+".out"
		if name == "log" {
			job.Streams = []string{"log"}
		}
		w.ok(w.put(job))
		w.running(name, 1)
	}
	w.send("21.5")
	w.send("ON")
	w.send(`{"value":1}`, "30", `{"value":22}`, "OFF")
	w.decided("acme/j.out", block, approve, block)
	w.decided("acme/state.out", approve, block, approve, approve)
	for job, want := range map[string][]string{"j": {"ON", "30", "OFF"}, "state": {"30", "OFF"}, "other": {"21.5", "ON", "30", "OFF"}, "log": {"21.5"}} {
		if got := w.letters(job, len(want)); !slices.EqualFunc(got, want, func(l letter, record string) bool { return l.Record == record }) {
			t.Errorf("%s has the dead letters %v, want %v", job, got, want)
		}
	}
	w.equal(w.evaluate("21.5"), block)
}

func TestATimerFillsTemplatesFromTheRecordThatOpenedItsWait(t *testing.T) {
	w := newWorld(t)
	w.prepare(`time: {field: at}
rules: [{id: silent, action: block, conditions: {absent: {entity_field: d, after: {where: at > 0}, expect: {where: at > 0}, within: 1s}}}]`, nil)
	w.upload("timer.yaml", "rules: [{id: timer, action: block, conditions: timer}]")
	w.ok(w.putStream("b", connect.SourceDefinition{Type: connect.Memory, Topic: "by/b"}))
	subscriber := withSinks(fileSink("acme/b"))
	subscriber.Name, subscriber.Streams, subscriber.Rules = "b", []string{"b"}, "timer.yaml"
	w.ok(w.put(subscriber))
	w.running("b", 1)
	w.ok(w.put(withSinks(fileSink("acme/{site}/{decision}"), connect.SinkDefinition{Type: connect.Memory, Topic: "by/{d}"})))
	w.send(`{"at":1767225600000,"d":"a","site":"north"}`, `{"at":1767225600000,"d":"b","site":"south"}`, `{"at":1767225600001,"d":"c"}`)
	w.decided("acme/north/BLOCK", block)
	w.decided("acme/south/BLOCK", block)
	w.decided("acme/b", approve, block)
	w.letters("j", 2)
}
