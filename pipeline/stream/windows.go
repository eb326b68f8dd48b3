package stream

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/output"
)

func (p *plan) planWindows() error {
	p.kafka.Budget, p.kafka.Scope = p.Budget(), p.WindowScope
	if p.kafka.Scope == kafka.ProcessScope && p.messages.Mode() == output.Grouped {
		return errors.New("--output-mode grouped sums up a batch of one partition, so it cannot go with --window-scope process")
	}
	return nil
}

// windows tells the log and the metrics how the windows are doing.
type windows struct {
	client *kafka.Client
	rules  *engine.Rules
	logger *slog.Logger
	splits *splits
	// warming is what the log last said of each window. review owns it.
	warming map[string]bool
}

func (p *plan) newWindows(client *kafka.Client, rules *engine.Rules) *windows {
	w := &windows{client: client, rules: rules, logger: p.Logger}
	if p.kafka.Scope == kafka.PartitionScope {
		w.splits = newSplits()
	}
	return w
}

// each sums the states of the partitions. A window is as cold as in the coldest
// partition in which it holds anything.
func (w *windows) each() map[string]host.WindowStatus {
	rules := w.rules.Current()
	if len(rules.Windows()) == 0 {
		return nil
	}
	sums := host.NewState(nil).Status(rules)
	for _, state := range w.client.States() {
		for i, status := range state.Status(rules) {
			if status.Entities == 0 {
				continue
			}
			if sums[i].Entities > 0 {
				status.Warming = max(status.Warming, sums[i].Warming)
			}
			status.Entities, status.Bytes = status.Entities+sums[i].Entities, status.Bytes+sums[i].Bytes
			sums[i] = status
		}
	}
	named := map[string]host.WindowStatus{}
	for _, sum := range sums {
		base := fmt.Sprintf("%s by %s over %ds", strings.TrimSpace(sum.Rule+" "+sum.Function), entityName(sum.Window), int64(sum.Duration.Seconds()))
		name := base
		for n := 2; named[name].Function != ""; n++ {
			name = fmt.Sprintf("%s (%d)", base, n)
		}
		named[name] = sum
	}
	return named
}

func (w *windows) openWaits() (open int64) {
	for _, state := range w.client.States() {
		open += state.OpenWaits()
	}
	return open
}

func entityName(w host.Window) string { return strings.Join(w.Entity, ",") }

// review logs the windows that have begun or ceased to warm up.
func (w *windows) review() {
	if status := w.client.Status(); status.Restoring > 0 || len(status.Lag) == 0 {
		return
	}
	warming := map[string]bool{}
	for name, status := range w.each() {
		warming[name] = status.Warming > 0
		switch was, known := w.warming[name]; {
		case known && was == warming[name]:
		case warming[name]:
			w.logger.Warn("window is warming up, and may count too little", "window", name, "missing", status.Warming.String())
		default:
			w.logger.Info("window is warm", "window", name)
		}
	}
	w.warming = warming
}
