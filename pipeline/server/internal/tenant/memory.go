package tenant

import (
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
)

// memory is a tenant's shares of the process's.
type memory struct {
	state, plugins, events *host.Budget
	// mostWindows and mostBuffered cap those quotas. Windows leave room for their snapshots
	// and for a change of rules, and buffers for the batches that empty them.
	mostWindows, mostBuffered int64
}

func shareOf(all *host.Memory) memory {
	_, state := all.State.Bytes()
	_, events := all.Events.Bytes()
	return memory{all.State.Share(), all.Plugins.Share(), all.Events.Share(), state * 3 / 8, events / 4}
}

func (m memory) leave() {
	m.state.Leave()
	m.plugins.Leave()
	m.events.Leave()
}

// HoldMemory charges the bytes of a request until release is called, or asks the caller to try again.
func (t *Tenant) HoldMemory(bytes int64) (release func(), err error) {
	if !t.memory.events.Take(bytes) {
		return nil, apierror.Errorf(apierror.Full, "the server has no memory free for this request of the tenant; try again shortly, or send less at a time")
	}
	return func() { t.memory.events.Add(-bytes) }, nil
}

// holdState charges what reading a definition takes until release is called.
func (t *Tenant) holdState(bytes int64, what string) (release func(), err error) {
	if !t.memory.state.Take(bytes) {
		return nil, apierror.Errorf(apierror.OverQuota, "not enough memory for %s: it needs %d MiB, and %d MiB are free for the tenant",
			what, bytes>>20+1, t.memory.state.Room()>>20)
	}
	return func() { t.memory.state.Add(-bytes) }, nil
}
