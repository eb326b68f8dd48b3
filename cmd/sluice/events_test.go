//go:build cgo && !nokafka

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.yaml.in/yaml/v3"
)

// eventCase is an entry of a file in testdata/events, whose README describes it.
type eventCase struct {
	Head, When, Rules, Events, Path string
	Files                           map[string]string
	Args                            []string
	JSONOnly                        bool      `yaml:"json_only"`
	Want                            outcome   `yaml:",inline"`
	AnyOf                           []outcome `yaml:"any_of"`
}

type outcome struct {
	Match   *[]int
	Decided *int
	Lines   []map[string]any
	Refused bool
	Says    []string
}

// answer is what every interface says of a decided record.
type answer struct {
	Decision   string         `json:"decision"`
	Mismatched []string       `json:"mismatched_fields"`
	Values     map[string]any `json:"values"`
	Timer      bool           `json:"timer"`
	Event      map[string]any `json:"event"`
}

// TestEventsAsTheyCome checks each case with eval, and then that other formats, Kafka and the server give eval's answers.
func TestEventsAsTheyCome(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/events/*.yaml")
	if len(paths) == 0 {
		t.Fatal("no cases")
	}
	others := startInterfaces(t)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		must(t, err)
		var cases map[string]eventCase
		must(t, yaml.Unmarshal(text, &cases))
		for name, c := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				c.run(t, others)
			})
		}
	}
}

func (c eventCase) run(t *testing.T, others *interfaces) {
	dir := t.TempDir()
	c.Path = cmp.Or(c.Path, "events.ndjson")
	files := map[string]string{
		"rules.yaml":    c.Head + "\nrules:\n- id: r\n  action: block\n  conditions:\n    " + strings.ReplaceAll(strings.TrimSpace(c.When), "\n", "\n    ") + "\n",
		"events.ndjson": c.Events,
	}
	if c.Rules != "" {
		files["rules.yaml"] = c.Rules
	}
	for name, content := range c.Files {
		files[name] = content
	}
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	sluice := func(args ...string) (stdout []byte, stderr string, code int) {
		var said strings.Builder
		cmd := exec.CommandContext(t.Context(), "sluice", args...)
		cmd.Dir, cmd.Stderr = dir, &said
		stdout, err := cmd.Output()
		return stdout, said.String(), exitCode(err)
	}
	eval := slices.Concat([]string{"eval", "--rules", "rules.yaml", "--output", "decisions-jsonl"}, c.Args)
	stdout, stderr, code := sluice(append(eval, c.Path)...)
	if c.AnyOf == nil {
		c.AnyOf = []outcome{c.Want}
	}
	if !slices.ContainsFunc(c.AnyOf, func(o outcome) bool { return o.holds(t, stdout, stderr, code) }) {
		t.Fatalf("exit code %d\n%s%s", code, stdout, stderr)
	}
	events, isFile := files[c.Path]
	if code != 0 || !isFile {
		return
	}

	want := answersIn(t, stdout)
	same := func(how string, stdout []byte, stderr string) {
		if got := answersIn(t, stdout); !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives %v, and eval %v\n%s", how, got, want, stderr)
		}
	}
	stdout, stderr, _ = sluice(append(eval, c.Path, "--batch-size", "1")...)
	same("a batch size of 1", stdout, stderr)
	format := strings.TrimPrefix(filepath.Ext(c.Path), ".")
	if format == "ndjson" && c.Args == nil && !c.JSONOnly {
		sluice("convert", c.Path, "--output-path", "events.parquet")
		stdout, stderr, code = sluice(append(eval, "events.parquet")...)
		same("Parquet", stdout, stderr)
		if code != 0 {
			t.Errorf("Parquet gives exit code %d: %s", code, stderr)
		}
	}
	name := fmt.Sprint("case", others.names.Add(1))
	others.produce(t, name, events)
	stdout, stderr, code = sluice(slices.Concat([]string{"stream", "kafka", "--rules", "rules.yaml", "--brokers", others.cluster.ListenAddrs()[0],
		"--input-topic", name, "--format", format, "--until-end", "--dead-letter-log", "dead"}, c.Args)...)
	same("Kafka", stdout, stderr)
	if code != 0 {
		t.Errorf("Kafka gives exit code %d: %s", code, stderr)
	}
	stream := map[string]string{"type": format}
	sink := map[string]any{"type": "file", "connection": "out", "path": name}
	for arg := range slices.Chunk(c.Args, 2) {
		switch arg[0] {
		case "--records":
			stream["records"] = arg[1]
		case "--only", "--keep":
			sink[arg[0][2:]] = strings.Split(arg[1], ",")
		default:
			return
		}
	}
	timers := len(slices.DeleteFunc(slices.Clone(want), func(a answer) bool { return !a.Timer }))
	same("the server", others.serve(t, name, files, stream, sink, events, timers), "")
}

func (o outcome) holds(t *testing.T, stdout []byte, stderr string, code int) bool {
	lines, match := jsonValues(t, stdout), []int{}
	for i, value := range lines {
		line := value.(map[string]any)
		if line["matched"] == true {
			match = append(match, int(line["row"].(float64)))
		}
		if i < len(o.Lines) {
			for key, want := range o.Lines[i] {
				if fmt.Sprint(line[key]) != fmt.Sprint(want) {
					return false
				}
			}
		}
	}
	unsaid := slices.ContainsFunc(o.Says, func(word string) bool { return !strings.Contains(stderr, word) })
	switch {
	case unsaid || o.Refused != (code == exitError):
		return false
	case o.Refused:
		return true
	case o.Decided == nil && strings.Contains(strings.ReplaceAll(stderr, ", 0 rejected", ""), "rejected"), o.Decided != nil && *o.Decided != len(lines):
		return false
	}
	return code == 0 && (o.Match == nil || slices.Equal(*o.Match, match)) && (o.Lines == nil || len(o.Lines) == len(lines))
}

func answersIn(t *testing.T, lines []byte) (answers []answer) {
	for line := range bytes.Lines(lines) {
		var a answer
		must(t, json.Unmarshal(line, &a))
		if a.Decision != "" {
			answers = append(answers, a)
		}
	}
	return answers
}

// interfaces are a broker and a server that all cases share.
type interfaces struct {
	cluster      *kfake.Cluster
	producer     *kgo.Client
	url, written string
	names        atomic.Int64
}

const adminToken = "a-token-for-the-tests-of-events-0123456789"

func startInterfaces(t *testing.T) *interfaces {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(1))
	must(t, err)
	t.Cleanup(cluster.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.AllowAutoTopicCreation(), kgo.MetadataMinAge(10*time.Millisecond))
	must(t, err)
	t.Cleanup(producer.Close)
	s := &interfaces{cluster: cluster, producer: producer, written: t.TempDir()}

	server := exec.Command("sluice", "serve", "--data-dir", t.TempDir(), "--listen", "127.0.0.1:0")
	server.Env = append(os.Environ(), "SLUICE_ADMIN_TOKEN="+adminToken)
	log, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() {
		must(t, server.Process.Signal(os.Interrupt))
		must(t, server.Wait())
	})
	for lines := bufio.NewScanner(log); s.url == "" && lines.Scan(); {
		s.url = regexp.MustCompile(`http://[0-9.:]+`).FindString(lines.Text())
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	s.call(t, http.MethodPut, "connections/out", fmt.Sprintf(`{"type": "file", "address": %q}`, s.written))
	return s
}

func (s *interfaces) produce(t *testing.T, topic, message string) {
	must(t, s.producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte(message)}).FirstErr())
}

func (s *interfaces) call(t *testing.T, method, path, body string) []byte {
	request, err := http.NewRequestWithContext(t.Context(), method, s.url+"/v1/"+path, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+adminToken)
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	must(t, err)
	if response.StatusCode >= http.StatusMultipleChoices {
		t.Fatalf("%s %s: %s", method, path, reply)
	}
	return reply
}

// serve pushes events to a job of a new tenant, and returns what its sink wrote.
func (s *interfaces) serve(t *testing.T, tenant string, files, format map[string]string, sink map[string]any, events string, timers int) []byte {
	at := "tenants/" + tenant
	s.call(t, http.MethodPut, at, `{"grants": [{"connection": "out"}]}`)
	for name, content := range files {
		s.call(t, http.MethodPut, at+"/files/"+name, content)
	}
	stream, err := json.Marshal(map[string]any{"source": map[string]string{"type": "http"}, "format": format})
	must(t, err)
	s.call(t, http.MethodPut, at+"/streams/s", string(stream))
	job, err := json.Marshal(map[string]any{"streams": []string{"s"}, "rules": "rules.yaml", "sinks": []any{sink}})
	must(t, err)
	s.call(t, http.MethodPut, at+"/jobs/j", string(job))
	await := func(text string) {
		for deadline := time.Now().Add(time.Minute); !regexp.MustCompile(text).Match(s.call(t, http.MethodGet, at+"/jobs/j/status", "")); {
			if time.Now().After(deadline) {
				t.Fatalf("no %s in %s", text, s.call(t, http.MethodGet, at+"/jobs/j/status", ""))
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
	await(`"runtime_status": ?"running"`)
	s.call(t, http.MethodPost, at+"/streams/s/events", events)
	// A push this small is decided as one batch, and a job that stops has written what it decided.
	await(`"records": ?[1-9]`)
	if timers > 0 {
		await(`"timers": ?[1-9]`)
	}
	s.call(t, http.MethodPost, at+"/jobs/j/stop", "")
	await(`"runtime_status": ?"stopped"`)
	written, err := os.ReadFile(filepath.Join(s.written, tenant))
	must(t, err)
	s.call(t, http.MethodDelete, at, "")
	return written
}
