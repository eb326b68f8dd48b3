//go:build integration

package server_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// payment is an event, and the card whose events a broker must keep in order.
type payment struct{ card, text string }

// feed makes events and gives them to a broker, one batch at a time.
type feed struct {
	t *testing.T
	// send returns once the broker has confirmed every event.
	send    func([]payment) error
	batches int
	// cards counts each card's events, and earlier has that count as each event found it.
	cards, earlier map[string]int
}

func newFeed(t *testing.T, send func([]payment) error) *feed {
	return &feed{t: t, send: send, cards: map[string]int{}, earlier: map[string]int{}}
}

func (f *feed) add(batches int) {
	for range batches {
		f.batches++
		batch := make([]payment, batchSize)
		for i := range batch {
			card := fmt.Sprintf("%d-%d", i, (f.batches+i)/cardBatches)
			id := fmt.Sprintf("%s/%08d", card, f.batches)
			batch[i] = payment{card, fmt.Sprintf(`{"id":%q,"card":%q,"amount":%d,"ts":1700000000000}`, id, card, i)}
			f.earlier[id] = f.cards[card]
			f.cards[card]++
		}
		if err := f.send(batch); err != nil {
			f.t.Errorf("the broker does not confirm: %v", err)
		}
	}
}

// during keeps events coming while work runs.
func (f *feed) during(work func()) {
	var load sync.WaitGroup
	done := make(chan struct{})
	defer load.Wait()
	defer close(done)
	load.Go(func() {
		for !f.t.Failed() {
			select {
			case <-done:
				return
			case <-time.After(2 * time.Millisecond):
				f.add(1)
			}
		}
	})
	work()
}

// crash kills the server a few times under load, each time when the job "relay" has got
// further, and returns the server that runs at the end.
func (f *feed) crash(p *process, binary, dir string) *process {
	f.during(func() {
		for range 3 {
			before := parse[spec.JobStatus](f.t, p.get(tenantPath+"/jobs/relay/status")).Counters.Decided
			p.await(tenantPath+"/jobs/relay", func(s spec.JobStatus) bool { return s.Counters.Decided >= before+1500 })
			if err := p.end(syscall.SIGKILL); err == nil || err.Error() != "signal: killed" {
				f.t.Fatalf("the server ended with %v:\n%s", err, p.log)
			}
			p = serve(f.t, binary, dir)
		}
	})
	f.add(cardBatches)
	return p
}

// decisions waits until the lines that a client has read from a job's sink cover every
// event, and returns them.
func (f *feed) decisions(c client, job string, lines *text) (all []decided) {
	f.t.Helper()
	missing, read := maps.Clone(f.earlier), 0
	eventually(f.t, func() error {
		for line := range strings.Lines(lines.String()[read:]) {
			d := parse[decided](f.t, line)
			if job == "relay" {
				// Its event is a decision of count.
				d.Event = parse[struct{ Event decided }](f.t, line).Event.Event
			}
			if _, sent := f.earlier[d.Event.ID]; !sent {
				f.t.Fatalf("%s decided an event that nobody sent: %s", job, line)
			}
			all, read = append(all, d), read+len(line)
			delete(missing, d.Event.ID)
		}
		if len(missing) > 0 {
			return fmt.Errorf("%s lost %d of %d events, such as %s: %s", job, len(missing), len(f.earlier),
				slices.Min(slices.Collect(maps.Keys(missing))), c.get(tenantPath+"/jobs/"+job+"/status"))
		}
		return nil
	})
	f.t.Logf("%s: %d decisions of %d events", job, len(all), len(f.earlier))
	return all
}

// checkCounts wants the true count in every decision, repeated ones too.
func (f *feed) checkCounts(job string, all []decided) {
	f.t.Helper()
	wrong := slices.DeleteFunc(all, func(d decided) bool { return d.Score == f.earlier[d.Event.ID] })
	if len(wrong) > 0 {
		id := wrong[0].Event.ID
		f.t.Errorf("%s has %d wrong counts: %s counts %d, want %d", job, len(wrong), id, wrong[0].Score, f.earlier[id])
	}
}

// deployOn starts a job that reads a stream and writes to a topic of the connection "broker".
func (c client) deployOn(kind, job, stream, topic, rules string) {
	c.t.Helper()
	var dedupe string
	if job == "relay" {
		// What count repeats after a crash is new to relay.
		dedupe = `"dedupe_keys":["event.id"],`
	}
	c.want(200, "PUT "+tenantPath+"/files/"+job+".yaml", rules)
	c.want(202, "PUT "+tenantPath+"/jobs/"+job, fmt.Sprintf(
		`{"streams":[%q],"rules":"%s.yaml",%s"sinks":[{"type":%q,"connection":"broker","topic":%q,"keep":["*"]}]}`, stream, job, dedupe, kind, topic))
	c.await(tenantPath+"/jobs/"+job, running(1))
}

func brokerStream(kind, topic string) string {
	return fmt.Sprintf(`{"source":{"type":%q,"connection":"broker","topic":%q},"shared":true}`, kind, topic)
}
