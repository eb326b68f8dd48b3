package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"
)

const (
	fanOutJobs  = 1000
	fanOutRules = 10
	fanOutRate  = 5000
	fanOutTick  = 10 * time.Millisecond
)

const fanOutHeading = `1,000 jobs, each with its own 10 of the 1,000 generated rules and no sink, read one HTTP stream. Every 10 ms the events that are due at
5,000 a second are pushed. Backlog is how many the slowest job had yet to decide when the pushes ended, and Drain how long until every job
was seen to be done, asking every 0.2 s. Cores is the server's CPU time over the time of the pushes. Every job decided every
event, and its counts agreed with BlazeRules's.

| Case | Events | Pushed/s | Lost | Backlog | Drain s | Cores | Peak MB |
|---|--:|--:|--:|--:|--:|--:|--:|
`

func (s *server) fanOut(ctx context.Context) string {
	const rules = "rules-1000.yaml"
	events := s.firstEvents(max(1, int(s.hold.Seconds()*fanOutRate)))
	counts := s.trueCounts(ctx, rules, events)
	t := s.newTenant(ctx, "many")
	began := time.Now()
	wants := t.deployMany(ctx, s.data(rules), counts)
	log.Printf("  all run after %.1f s, in %.0f MB", time.Since(began).Seconds(), s.peakMegabytes())

	began, cpu := time.Now(), s.cpuSeconds()
	ticks := time.NewTicker(fanOutTick)
	defer ticks.Stop()
	for sent := 0; sent < len(events); {
		<-ticks.C
		due := min(len(events), int(time.Since(began).Seconds()*fanOutRate))
		if due > sent {
			t.call(ctx, "POST streams/events/events", lines(events[sent:due]), nil)
		}
		sent = due
	}
	ended, cpu := time.Now(), s.cpuSeconds()-cpu

	backlog := -1
	var list struct {
		Jobs []struct {
			Name   string
			Status jobStatus
		}
	}
	s.until(ctx, func() bool {
		if backlog >= 0 {
			time.Sleep(200 * time.Millisecond) // Listing takes CPU from the jobs.
		}
		list.Jobs = nil
		t.call(ctx, "GET jobs", nil, &list)
		behind := 0
		for _, j := range list.Jobs {
			behind = max(behind, len(events)-j.Status.Counters.Records)
			if j.Status.LastError != "" {
				failf("job %s: %s", j.Name, j.Status.LastError)
			}
		}
		if backlog < 0 {
			backlog = behind
		}
		return behind == 0
	})
	drain, seconds := time.Since(ended).Seconds(), ended.Sub(began).Seconds()
	lost := fanOutJobs * len(events)
	for _, j := range list.Jobs {
		lost -= j.Status.Counters.Decided
	}
	if lost != 0 {
		failf("%d jobs are listed, and %d decisions are missing", len(list.Jobs), lost)
	}
	for name, want := range wants {
		t.await(ctx, name, len(events)).expect(name, len(events), want)
	}
	return fmt.Sprintf("%d | %.0f | %d | %d | %.2f | %.2f | **%.0f**", len(events), float64(len(events))/seconds, lost, backlog, drain, cpu/seconds, s.peakMegabytes())
}

// deployMany starts the jobs, each with a stretch of a generated rule file, and returns the counts that each should reach.
func (t *tenant) deployMany(ctx context.Context, path string, counts map[string]int) map[string]map[string]int {
	const opening = "\n  - id: "
	text := must(os.ReadFile(path))
	pieces := strings.Split(strings.TrimSpace(string(text)), opening)
	head, rules := pieces[0], pieces[1:]
	if len(rules) < fanOutJobs {
		failf("found %d rules in %s", len(rules), path)
	}
	t.call(ctx, "POST streams", object{"name": "events", "source": object{"type": "http"}, "shared": true}, nil)
	wants := map[string]map[string]int{}
	for i := range fanOutJobs {
		name, file, want := fmt.Sprint("job-", i), head, map[string]int{}
		for j := range fanOutRules {
			rule := rules[(i+j)%len(rules)]
			id, _, _ := strings.Cut(rule, "\n")
			file, want[id] = file+opening+rule, counts[id]
		}
		wants[name] = want
		t.call(ctx, "PUT files/"+name+".yaml", []byte(file+"\n"), nil)
		t.call(ctx, "POST jobs", object{"name": name, "rules": name + ".yaml", "streams": []string{"events"}}, nil)
	}
	for name := range wants {
		t.await(ctx, name, 0)
	}
	return wants
}
