package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// serverCase is a measurement on a fresh sluice serve. Cases with the same heading share a table.
type serverCase struct {
	name, heading string
	// measure returns the cells that follow the name.
	measure func(*server, context.Context) (string, error)
}

var serverCases = []serverCase{
	{"Server, 1,000 jobs", fanOutHeading, (*server).fanOut},
	{"Server, MQTT at QoS 0", mqttHeading, func(s *server, ctx context.Context) (string, error) { return s.mqtt(ctx, 0) }},
	{"Server, MQTT at QoS 1", mqttHeading, func(s *server, ctx context.Context) (string, error) { return s.mqtt(ctx, 1) }},
	{"Server, inline evaluate", inlineHeading, (*server).inline},
	{"Server, spinning neighbour", neighbourHeading, (*server).neighbour},
}

// measureServer runs cases and returns their report, as far as it got.
func (b *bench) measureServer(ctx context.Context, cases []serverCase) (string, error) {
	var out strings.Builder
	for i, c := range cases {
		log.Print(c.name)
		s, err := b.startServer(ctx)
		if err != nil {
			return out.String(), err
		}
		cells, err := c.measure(s, ctx)
		s.kill()
		if err != nil {
			return out.String(), fmt.Errorf("%s: %w", c.name, s.failure(fmt.Sprintf("failed (%v)", err)))
		}
		if i == 0 || c.heading != cases[i-1].heading {
			out.WriteString("\n" + c.heading)
		}
		fmt.Fprintf(&out, "| %s | %s |\n", c.name, cells)
	}
	return out.String(), nil
}

// server is a running sluice serve, called as its admin.
type server struct {
	*bench
	*process
	url, token string
}

type object = map[string]any

var errFull = errors.New("the stream is full")

func (b *bench) startServer(ctx context.Context) (*server, error) {
	var address string
	if err := freeAddresses(&address); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(b.scratch, "server-")
	if err != nil {
		return nil, err
	}
	s := &server{bench: b, url: "http://" + address, token: rand.Text()}
	// In the environment, and not the command, it is never printed.
	if err := os.Setenv("SLUICE_ADMIN_TOKEN", s.token); err != nil {
		return nil, err
	}
	if s.process, err = b.start(ctx, nil, []string{b.sluice, "serve", "--data-dir", dir, "--listen", address}); err != nil {
		return nil, err
	}
	if err := s.until(ctx, func() (bool, error) { return s.call(ctx, "GET /healthz", nil, nil) == nil, nil }); err != nil {
		s.kill()
		return nil, err
	}
	return s, nil
}

// call sends a body, as it is if it is bytes and else as JSON, and decodes the answer into reply unless that is nil.
func (s *server) call(ctx context.Context, route string, body, reply any) (err error) {
	data, raw := body.([]byte)
	if !raw && body != nil {
		if data, err = json.Marshal(body); err != nil {
			return err
		}
	}
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err = io.ReadAll(response.Body)
	switch {
	case response.StatusCode == http.StatusTooManyRequests:
		return fmt.Errorf("%s: %w: %s", route, errFull, data)
	case response.StatusCode >= 300:
		return fmt.Errorf("%s: %s: %s", route, response.Status, data)
	case err != nil || reply == nil:
		return err
	}
	return json.Unmarshal(data, reply)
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
func (b *bench) firstEvents(n int) (events [][]byte, err error) {
	for range (n + b.rows - 1) / b.rows {
		if err := b.events(func(event []byte) bool {
			events = append(events, event)
			return len(events) < n
		}); err != nil {
			return nil, err
		}
	}
	return events, nil
}

func lines(events [][]byte) []byte { return append(bytes.Join(events, []byte("\n")), '\n') }

// truth returns the file of what BlazeRules makes of the events, or with none of the whole workload.
func (b *bench) truth(ctx context.Context, rules string, mode output, events [][]byte) (string, error) {
	j := b.job(ndjson, rules, mode).on(len(b.cpus))
	if events != nil {
		j.events = filepath.Join(b.scratch, ndjson.file)
		defer os.Remove(j.events)
		if err := os.WriteFile(j.events, lines(events), 0o600); err != nil {
			return "", err
		}
	}
	_, err := b.run(ctx, blazeRules, j)
	return b.outputOf(blazeRules), err
}

func (b *bench) trueCounts(ctx context.Context, rules string, events [][]byte) (map[string]int, error) {
	path, err := b.truth(ctx, rules, counts, events)
	if err != nil {
		return nil, err
	}
	return readCounts(path)
}
