package tenant

import (
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// limits is what holds a tenant to its quotas, and to its shares of the process.
type limits struct {
	disk                  disk
	ingest                ingest
	memory                memory
	windows, pluginMemory *host.Budget
	// trialMemory is for the plugins of the one explanation at a time, which so cannot starve a job's.
	trialMemory                                  *host.Budget
	compiling, evaluating, explaining, archiving *gate
}

// memory is a tenant's shares of the process's.
type memory struct {
	state, plugins, events *host.Budget
	// mostWindows and mostBuffered cap those quotas. Windows leave room for their snapshots
	// and for a change of rules, and buffers for the batches that empty them.
	mostWindows, mostBuffered int64
}

func (l *limits) openLimits(all *host.Memory, workers int) {
	_, state := all.State.Bytes()
	_, events := all.Events.Bytes()
	l.memory = memory{all.State.Share(), all.Plugins.Share(), all.Events.Share(), state * 3 / 8, events / 4}
	l.windows, l.pluginMemory, l.trialMemory = l.memory.state.Part(0), l.memory.plugins.Part(0), l.memory.plugins.Part(0)
	l.compiling, l.evaluating, l.explaining, l.archiving = newGate(1), newGate(max(workers, 2)), newGate(1), newGate(1)
}

func (l *limits) setQuotas(q spec.Quotas) {
	l.disk.quota.Store(q.DiskBytes)
	l.ingest.setRate(q.EventsPerSecond)
	l.windows.SetLimit(min(q.WindowBytes, l.memory.mostWindows))
	l.pluginMemory.SetLimit(q.PluginMemoryBytes)
	l.trialMemory.SetLimit(q.PluginMemoryBytes)
}

func (m memory) leave() {
	m.state.Leave()
	m.plugins.Leave()
	m.events.Leave()
}

// HoldMemory charges the bytes of a request until release is called, or asks the caller to try again.
func (l *limits) HoldMemory(bytes int64) (release func(), err error) {
	if !l.memory.events.Take(bytes) {
		return nil, apierror.Errorf(apierror.Full, "the server has no memory free for this request of the tenant; try again shortly, or send less at a time")
	}
	return func() { l.memory.events.Add(-bytes) }, nil
}

// holdState charges what reading a definition takes until release is called.
func (l *limits) holdState(bytes int64, what string) (release func(), err error) {
	if !l.memory.state.Take(bytes) {
		return nil, apierror.Errorf(apierror.OverQuota, "not enough memory for %s: it needs %d MiB, and %d MiB are free for the tenant",
			what, bytes>>20+1, l.memory.state.Room()>>20)
	}
	return func() { l.memory.state.Add(-bytes) }, nil
}
