//go:build integration

package faults

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const leastEvents = 200_000

var deliveries = []string{"at-least-once", "exactly-once"}

// testFaults runs a trial for each guarantee and each way to rebalance. They run side by
// side, so that the broker's restart, which is slow, hits all of them at once.
func (r rig) testFaults(t *testing.T) {
	var trials, gathered, busy sync.WaitGroup
	together, restarted := make(chan struct{}), make(chan struct{})
	for _, delivery := range deliveries {
		for protocol, assignor := range map[string]string{"eager": "range", "cooperative": "cooperative-sticky"} {
			gathered.Add(1)
			busy.Add(1)
			arrive, ready := sync.OnceFunc(gathered.Done), sync.OnceFunc(busy.Done)
			trials.Go(func() {
				// A trial that fails early holds up no other.
				defer arrive()
				defer ready()
				t.Run(delivery+","+protocol, func(t *testing.T) {
					tr := &trial{stream: r.newStream(t), delivery: delivery, assignor: assignor}
					tr.run(func() { arrive(); <-together }, func() { ready(); <-restarted })
				})
			})
		}
	}
	defer trials.Wait()
	defer close(restarted)
	gathered.Wait()
	close(together)
	busy.Wait()
	r.broker.Kill()
	r.broker.Start()
}

// trial is a stream of events that two processes work on while faults strike.
type trial struct {
	*stream
	delivery, assignor string
	feeder             *feeder
}

func (tr *trial) run(awaitOthers, restartBroker func()) {
	tr.feeder = tr.feed()
	a, b := tr.join(), tr.join()
	tr.settle()

	tr.strike("SIGKILL", func() { tr.kill(a) })
	tr.strike("a process joins", func() { a = tr.join() })
	awaitOthers()
	tr.strike("the broker is killed and restarts", restartBroker)
	tr.strike("a process freezes until it is thrown out", func() { tr.signal(b, syscall.SIGSTOP); tr.excuse(b) })
	tr.strike("it wakes with stale work", func() { tr.signal(b, syscall.SIGCONT); tr.running = append(tr.running, b) })
	tr.strike("a process leaves and another joins", func() { tr.terminate(a); a = tr.join() })
	tr.strike("SIGKILL for both", func() { tr.kill(a); tr.kill(b); a, b = tr.join(), tr.join() })

	sent := tr.feeder.stop()
	total := max(sent+burstEvents, leastEvents)
	tr.send(tr.client, sent, total)
	tr.awaitCommitted(tr.ends(tr.in))
	tr.terminate(a)
	tr.terminate(b)
	tr.judge(total)
}

// join starts a process, with timeouts that let the group get over a death in seconds.
func (tr *trial) join(more ...string) *process {
	args := []string{
		"--delivery", tr.delivery, "--consumer-conf", "partition.assignment.strategy=" + tr.assignor,
		"--consumer-conf", "session.timeout.ms=4000", "--consumer-conf", "heartbeat.interval.ms=500",
		"--consumer-conf", "reconnect.backoff.max.ms=500", "--producer-conf", "reconnect.backoff.max.ms=500",
		"--flush-timeout-ms", "30000",
	}
	if tr.delivery == "exactly-once" {
		args = append(args, "--producer-conf", "transaction.timeout.ms=8000")
	}
	return tr.start(nil, append(args, more...)...)
}

func (tr *trial) kill(p *process) {
	tr.signal(p, syscall.SIGKILL)
	tr.wait(p)
}

// strike causes a fault mid-stream: every partition has had commits, some events are in the
// topic and not committed, and events that come later must get through on every partition.
func (tr *trial) strike(name string, fault func()) {
	tr.t.Helper()
	start, written := time.Now(), tr.ends(tr.out).sum()
	tr.feeder.burst()
	var behind int64
	tr.await("work in flight", func(ctx context.Context) error {
		ends, now := tr.ends(tr.in), tr.ends(tr.out).sum()
		committed, err := tr.fetchCommitted(ctx)
		behind = ends.sum() - committed.sum()
		if err == nil && (behind <= 0 || now == written) {
			err = fmt.Errorf("%d events are uncommitted, and the output has grown by %d", behind, now-written)
		}
		return err
	})
	fault()
	tr.settle()
	tr.t.Logf("%s: met %d uncommitted events, over in %.1f s", name, behind, time.Since(start).Seconds())
}

// settle waits until exactly the running processes share the partitions, and have
// committed on each an event that was not yet sent when they came to do so.
func (tr *trial) settle() {
	tr.t.Helper()
	tr.await("a stable group", func(ctx context.Context) error {
		groups, err := tr.admin.DescribeGroups(ctx, tr.group)
		if err != nil {
			return err
		}
		group, shares := groups[tr.group], map[string]int{}
		for _, m := range group.Members {
			if assigned, ok := m.Assigned.AsConsumer(); ok && len(assigned.Topics) == 1 {
				shares[m.ClientID] = len(assigned.Topics[0].Partitions)
			}
		}
		unfair := slices.ContainsFunc(tr.running, func(p *process) bool { return shares[p.name] != partitions/len(tr.running) })
		if group.State != "Stable" || group.Protocol != tr.assignor || len(group.Members) != len(tr.running) || unfair {
			return fmt.Errorf("it is %s under %q with the shares %v", group.State, group.Protocol, shares)
		}
		return nil
	})
	goal := tr.ends(tr.in)
	for p := range goal {
		goal[p]++
	}
	tr.awaitCommitted(goal)
}

func (tr *trial) judge(total int) {
	t, exactlyOnce := tr.t, tr.delivery == "exactly-once"
	want, answers := tr.expected(), tr.answers()
	if len(want) != total {
		t.Fatalf("the input has %d events, want %d", len(want), total)
	}
	v := tr.require(want, answers, exactlyOnce)

	// Work that was cut short leaves repeated or aborted records behind.
	redone := len(tr.read(tr.out, kgo.ReadUncommitted())) + len(tr.read(tr.dead, kgo.ReadUncommitted())) - total
	t.Logf("%d events, %d answers written again; %v", total, redone, v)
	if redone == 0 {
		t.Error("no fault fell between a send and its commit, so the trial proves nothing")
	}

	for kind, planted := range map[string]place{"decision": answers[len(answers)/2].to, "dead letter": answers[len(answers)-1].to} {
		rest := slices.DeleteFunc(slices.Clone(answers), func(a answer) bool { return a.to == planted })
		if v := check(want, rest); v.keeps(exactlyOnce) || !slices.Equal(v.lost, []place{planted}) {
			t.Errorf("with the %s for %v taken out, the checker says: %v", kind, planted, v)
		}
	}
}
