package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

var serverCases = []tableCase[*server]{
	{"Server, 1,000 jobs", fanOutHeading, (*server).fanOut},
	{"Server, MQTT at QoS 0", mqttHeading, func(s *server, ctx context.Context) string { return s.mqtt(ctx, 0) }},
	{"Server, MQTT at QoS 1", mqttHeading, func(s *server, ctx context.Context) string { return s.mqtt(ctx, 1) }},
	{"Server, inline evaluate", inlineHeading, (*server).inline},
	{"Server, spinning neighbour", neighbourHeading, (*server).neighbour},
}

// measureServer runs each case on a fresh server.
func (b *bench) measureServer(ctx context.Context, cases []tableCase[*server]) {
	tabulate(b, cases, func(c tableCase[*server]) (cells string) {
		s := b.startServer(ctx)
		defer s.kill()
		if err := try(func() { cells = c.measure(s, ctx) }); err != nil {
			s.fail(fmt.Sprintf("failed in %s (%v)", c.name, err))
		}
		return cells
	})
}

// server is a running sluice serve, called as its admin.
type server struct {
	*bench
	*process
	url, token string
}

type object = map[string]any

func (b *bench) startServer(ctx context.Context) *server {
	var address string
	freeAddresses(&address)
	dir := must(os.MkdirTemp(b.scratch, "server-"))
	s := &server{bench: b, url: "http://" + address, token: rand.Text()}
	// In the environment, and not the command, it is never printed.
	check(os.Setenv("SLUICE_ADMIN_TOKEN", s.token))
	s.process = b.start(ctx, nil, []string{b.sluice, "serve", "--data-dir", dir, "--listen", address})
	s.until(ctx, func() bool { return try(func() { s.call(ctx, "GET /healthz", nil, nil) }) == nil })
	return s
}

// call sends a body, as it is if it is bytes and else as JSON, and decodes the answer into reply unless that is nil.
func (s *server) call(ctx context.Context, route string, body, reply any) {
	data, raw := body.([]byte)
	if !raw && body != nil {
		data = must(json.Marshal(body))
	}
	method, path, _ := strings.Cut(route, " ")
	request := must(http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(data)))
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	data = must(io.ReadAll(response.Body))
	if response.StatusCode >= 300 {
		failf("%s: %s: %s", route, response.Status, data)
	}
	if reply != nil {
		check(json.Unmarshal(data, reply))
	}
}

// cpuSeconds returns what a running process has used so far.
func (p *process) cpuSeconds() float64 {
	const ticksPerSecond, userField = 100, 11
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.cmd.Process.Pid))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < userField+2 {
		return 0
	}
	user, _ := strconv.ParseFloat(fields[userField], 64)
	system, _ := strconv.ParseFloat(fields[userField+1], 64)
	return (user + system) / ticksPerSecond
}

func (p *process) peakMegabytes() float64 { return sample{peakKB: p.memoryKB("VmHWM")}.megabytes() }

// firstEvents returns n events, going round the workload if it has fewer.
func (b *bench) firstEvents(n int) (events [][]byte) {
	for range (n + b.rows - 1) / b.rows {
		b.events(func(event []byte) bool {
			events = append(events, event)
			return len(events) < n
		})
	}
	return events
}

func lines(events [][]byte) []byte { return append(bytes.Join(events, []byte("\n")), '\n') }

// truth returns the file of what BlazeRules makes of the events, or with none of the whole workload.
func (b *bench) truth(ctx context.Context, rules string, mode output, events [][]byte) string {
	j := b.job(ndjson, rules, mode)
	if events != nil {
		j.events = filepath.Join(b.scratch, ndjson.file)
		defer os.Remove(j.events)
		check(os.WriteFile(j.events, lines(events), 0o600))
	}
	return b.answer(ctx, blazeRules, j)
}

func (b *bench) trueCounts(ctx context.Context, rules string, events [][]byte) map[string]int {
	return readCounts(b.truth(ctx, rules, counts, events))
}
