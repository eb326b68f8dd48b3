package plan

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/kernel"
	"github.com/sluice-rules/sluice/host/internal/match"
)

// workspace is the large part of a Machine's memory. A machine has one only while
// it runs, so there are as many as there are busy workers, however many rule sets.
type workspace struct {
	// arena lasts for a block; stack is rewound by whoever takes from it.
	arena, stack arena.Arena
	scratch      match.Scratch
	// user is the serial number of the plan that had it last.
	user uint64
}

var (
	serials atomic.Uint64
	// spare is no sync.Pool: idle machines still point into the workspace that they
	// had last, so one that the pool dropped would not be freed.
	spare struct {
		sync.Mutex
		idle []workspace
	}
	maxSpare = 2*runtime.GOMAXPROCS(0) + 2
)

func (m *Machine) borrow() {
	spare.Lock()
	if last := len(spare.idle) - 1; last >= 0 {
		m.workspace, spare.idle[last] = spare.idle[last], workspace{}
		spare.idle = spare.idle[:last]
	}
	spare.Unlock()
	if m.user != m.plan.serial && len(m.callers) > 0 {
		// The bytes under a null reach the guest, and must not be those of other rules' records.
		m.arena.Wipe()
		m.stack.Wipe()
	}
	m.user, m.scratch.Scalar = m.plan.serial, m.kernels == kernel.Scalar
}

func (m *Machine) giveBack() {
	m.scratch.Pauser = nil
	// The memory of one huge row is not kept for the next.
	usual := m.arena.Size()+m.stack.Size() <= 3*m.plan.blockBytes(maxBlockRows)
	spare.Lock()
	kept := usual && len(spare.idle) < maxSpare
	if kept {
		spare.idle = append(spare.idle, m.workspace)
	}
	spare.Unlock()
	m.workspace = (workspace{})
	if !kept {
		m.init(m.plan, m.callers)
	}
}
