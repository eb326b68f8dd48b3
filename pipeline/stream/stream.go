// Package stream runs rules from Kafka to Kafka: [Run] is "sluice stream kafka".
// See docs/kafka.md.
package stream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/closing"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/destination"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/metrics"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/settings"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// queueBytes bounds the payloads in the runner's queue.
const queueBytes = 16 << 20

// Report is what a run did. It counts only work whose output was confirmed.
type Report struct {
	pipeline.Stats
	// Emitted counts the messages and lines that carried decisions.
	Emitted int64
	// DeadLetters counts the messages that went to Options.DLQTopic.
	DeadLetters int64
	// DeliveryErrors counts the sends that failed.
	DeliveryErrors int64
}

// MarshalJSON gives the command's closing line: the keys of BlazeRules, then totals.
func (r Report) MarshalJSON() ([]byte, error) {
	type totals struct {
		Records     int64 `json:"records"`
		Decided     int64 `json:"decided"`
		Rejected    int64 `json:"rejected"`
		Duplicates  int64 `json:"duplicates,omitempty"`
		Skipped     int64 `json:"skipped"`
		Omitted     int64 `json:"omitted"`
		Undelivered int64 `json:"undelivered,omitempty"`
		*output.PatternTotals
	}
	return json.Marshal(struct {
		Batches        int64  `json:"batches"`
		Messages       int64  `json:"messages"`
		Matched        int64  `json:"matched"`
		Emitted        int64  `json:"emitted"`
		EvalMS         int64  `json:"eval_ms"`
		DeadLetters    int64  `json:"dlq_routed"`
		DeliveryErrors int64  `json:"delivery_errors"`
		Totals         totals `json:"totals"`
	}{
		r.Batches, r.Messages, r.Matched, r.Emitted, (r.Decode + r.Evaluate).Milliseconds(), r.DeadLetters, r.DeliveryErrors,
		totals{r.Records, r.Decided, r.Rejected, r.Duplicates, r.Skipped, r.Omitted, r.Undelivered, output.NewPatternTotals(nil, &r.Totals)},
	})
}

// Run decides on messages until ctx ends, a limit is reached or something fails.
// The end of ctx is a clean stop: Run finishes what it has read, commits and returns
// no error, unless that takes longer than Options.FlushTimeout. Once it has
// connected it returns a report, with an error too. It needs [kafka.Available].
func Run(ctx context.Context, options Options) (*Report, error) {
	p, err := options.plan()
	if err != nil {
		return nil, err
	}
	report, err := p.run(ctx)
	if report == nil && ctx.Err() != nil {
		return new(Report), nil
	}
	return report, p.kafka.Secrets.Error(err)
}

func (p *plan) run(ctx context.Context) (report *Report, err error) {
	if p.kafka.Format, err = input.MessageFormat(ctx, cmp.Or(p.Input, p.Format), p.Engine.Options); err != nil {
		return nil, err
	}
	p.kafka.Headers = new(kafka.Headers)
	var connected atomic.Pointer[kafka.Client]
	rules, err := p.loadRules(ctx, &connected)
	if err != nil {
		return nil, err
	}
	defer closing.Into(&err, rules)
	var to destination.Set
	defer closing.Into(&err, &to)
	if err := to.Open(p.destinations(nil)); err != nil {
		return nil, err
	}
	p.kafka.BeforeCommit = to.Sync
	p.warnOfIdleOptions()

	p.kafka.Windowed = func() bool { return len(rules.Current().Windows()) > 0 }
	p.kafka.Timed = func() bool { return rules.Current().HasTimers() }
	client, err := kafka.Connect(ctx, p.kafka)
	if err != nil {
		return nil, err
	}
	connected.Store(client)
	log, windows := &dataLog{plan: p, mentions: map[[2]string]mention{}}, p.newWindows(client, rules)
	out := p.newOutlet(client, log, windows.splits, to.DeadLetters)
	runner := pipeline.NewRunner(pipeline.Config{
		Rules: rules.Current, Workers: p.Workers, QueueDepth: p.QueueDepth, QueueBytes: queueBytes,
		// The logs come first, so that no output is ever ahead of them.
		Sinks: append(to.Logs, out), CountMatches: p.MetricsListen != "",
	})
	defer closing.Into(&err, runner)
	if p.MetricsListen != "" {
		read := func() *metrics.Reading {
			r := &metrics.Reading{Stats: runner.Stats(), Rules: rules.Status(), Kafka: client.Status(), Windows: windows.each()}
			r.OpenWaits = windows.openWaits()
			r.QueueBatches, r.QueueBytes = runner.Queue()
			r.WindowBytes, r.WindowLimit = p.kafka.Budget.Bytes()
			r.Split, r.Unkeyed = windows.splits.counts()
			return r
		}
		server, err := metrics.Serve(p.MetricsListen, read, func() bool { return client.Status().Ready })
		if err != nil {
			return nil, errors.Join(err, client.Close())
		}
		defer server.Close()
		p.Logger.Info("serving metrics", "address", server.Addr)
	}
	p.Logger.Info("streaming", "topics", p.kafka.Topics, "group", p.kafka.GroupID, "exactly_once", p.kafka.ExactlyOnce)

	// The runner outlives ctx, so that it can drain.
	running, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	var attending sync.WaitGroup
	attending.Go(func() {
		abandon(p.attend(ctx, running, client, rules, func() {
			windows.review()
			log.review(runner.Stats(), windows.splits.findings(), false)
		}))
	})
	err = runner.Run(running, out)
	abandon(nil)
	attending.Wait()
	windows.review()
	open := windows.openWaits()
	err = cmp.Or(err, client.Close())

	report = &Report{Stats: runner.Stats(), Emitted: out.emitted, DeadLetters: out.deadLetters, DeliveryErrors: client.Status().DeliveryErrors}
	report.OpenWaits = open
	log.review(report.Stats, windows.splits.findings(), true)
	if _, ok := errors.AsType[*pipeline.Fault](err); ok {
		err = fmt.Errorf("stopped at %w", err)
	}
	return report, err
}

// attend serves reloads and the log until the run is over. When ctx ends it starts
// the drain, and fails if the drain takes too long.
func (p *plan) attend(ctx, running context.Context, client *kafka.Client, rules *engine.Rules, review func()) error {
	tick := time.Tick(time.Second)
	var late <-chan time.Time
	for stop, reloads := ctx.Done(), p.Reload; ; {
		select {
		case <-running.Done():
			return nil
		case <-tick:
			review()
		case _, open := <-reloads:
			if open {
				rules.Reload()
			} else {
				reloads = nil
			}
		case <-stop:
			p.Logger.Info("draining", "timeout", p.FlushTimeout.String())
			client.Drain()
			// A quarter of the time is kept for committing what was confirmed.
			stop, late = nil, time.After(p.FlushTimeout/4*3)
		case <-late:
			return fmt.Errorf("could not drain within --flush-timeout-ms (%v); what is not committed will be read again", p.FlushTimeout)
		}
	}
}

// loadRules also sets the transport's routes, which later versions must fit.
func (p *plan) loadRules(ctx context.Context, connected *atomic.Pointer[kafka.Client]) (*engine.Rules, error) {
	var first atomic.Pointer[map[string]string]
	rules, err := engine.Start(ctx, engine.Options{
		Path: p.Rules, Host: p.host, Store: storage.New(p.AWS), Watch: p.Watch, Logger: p.Logger,
		Check: func(rules *host.Ruleset, files []string) error {
			if err := new(p.destinations(files)).RefuseOverlap(); err != nil {
				return err
			}
			if client := connected.Load(); client != nil && len(rules.Windows()) > 0 {
				if err := client.CheckScope(); err != nil {
					return fmt.Errorf("%w; restart with one of them", err)
				}
			}
			routes, err := p.outputOptions().Resolve(rules.Labels(), settings.Flags)
			if err == nil && !first.CompareAndSwap(nil, &routes) && !maps.Equal(routes, *first.Load()) {
				err = errors.New("--route: this version spells a routed decision in another case; restart to take it")
			}
			if err == nil && p.needsHeaders(rules) {
				err = p.kafka.Headers.Require(ctx)
			}
			return err
		},
	})
	if err == nil {
		p.kafka.Routes = *first.Load()
	}
	return rules, err
}

// needsHeaders reports whether anything reads the headers of messages. Confluent's framing may have a schema's id there.
func (p *plan) needsHeaders(rules *host.Ruleset) bool {
	paths := slices.Clone(p.messages.Keep())
	for _, view := range rules.Views().Fields() {
		paths = append(paths, view.Name)
	}
	return p.DLQTopic+p.SchemaRegistry+p.Framing != "" || slices.ContainsFunc(paths, func(path string) bool { return strings.HasPrefix(path, "__headers") })
}

// destinations lists what the run writes, and what it reads beside the topics.
func (p *plan) destinations(ruleFiles []string) destination.Plan {
	return destination.Plan{
		Reads:  destination.Settings(p.ConfigPath, ruleFiles, p.Schema, p.Descriptor),
		Stdout: p.Stdout, Silent: !p.PrintsDecisions(), DeadLetterLog: p.DeadLetterLog, DecisionLog: p.DecisionLog,
	}
}
