package host

import (
	"sync"

	"github.com/sluice-rules/sluice/host/internal/budget"
	"github.com/sluice-rules/sluice/host/internal/sandbox"
)

// Memory divides what a process may use. Rule sets are charged to [ProcessMemory]
// unless their [Limits] name another budget.
type Memory struct {
	// Limit is all that there is, and Heap is the part that Go's collector should keep within.
	Limit, Heap int64
	// State is for loaded rules and windows, Plugins for the plugins' own memory, and
	// Events for events from their arrival until their decisions are delivered.
	State, Plugins, Events *Budget
}

// NewMemory divides a limit. What it leaves over is for threads' stacks, C libraries
// and the garbage that waits for collection.
func NewMemory(limit int64) *Memory {
	usable := max(limit-128<<20, limit/2)
	events := min(usable*3/8, usable/8+192<<20)
	return &Memory{
		Limit: limit, Heap: usable * 3 / 4,
		State: NewBudget(usable*5/8 - events), Plugins: NewBudget(usable / 8), Events: NewBudget(events),
	}
}

// ProcessMemory divides the least of the machine's memory, RLIMIT_DATA and the limits of
// the process's cgroups, as they are at the first call. On systems other than Linux it assumes 16 GiB.
func ProcessMemory() *Memory { return processMemory() }

var processMemory = sync.OnceValue(func() *Memory { return NewMemory(budget.ProcessLimit()) })

// Budget is memory that is charged before it is used. It is safe for concurrent use.
//
// A record that needs more than the budget of its [State] has is rejected as
// WINDOW_STATE_FULL; one that brings a new entity is from seven eighths of the limit on.
type Budget struct {
	budget  *budget.Budget
	once    sync.Once
	plugins *sandbox.Quota
}

// NewBudget returns a budget of some bytes, with nothing above it.
func NewBudget(bytes int64) *Budget { return &Budget{budget: budget.New(bytes)} }

// Part returns a budget of some bytes whose use counts against b too.
func (b *Budget) Part(bytes int64) *Budget { return &Budget{budget: b.budget.Part(bytes)} }

// Share returns a part of b with a reserve that no other can take, such as for a tenant.
// Half of b is the reserves of its shares, in equal parts of at most a quarter. The other
// half goes to whichever asks first.
func (b *Budget) Share() *Budget { return &Budget{budget: b.budget.Share()} }

// Leave gives up the reserve of a budget that [Budget.Share] returned.
func (b *Budget) Leave() { b.budget.Leave() }

// SetLimit changes the limit of a budget that has no shares. A lower one frees nothing by itself.
func (b *Budget) SetLimit(bytes int64) { b.budget.SetLimit(bytes) }

// Bytes returns the memory in use and the limit, as far as the budgets above allow that.
func (b *Budget) Bytes() (used, limit int64) { return b.budget.Bytes() }

// Room returns how much more can be taken now.
func (b *Budget) Room() int64 {
	_, room := b.budget.Room()
	return max(room, 0)
}

// Take charges bytes if there is room for them.
func (b *Budget) Take(bytes int64) bool { return b.budget.Take(bytes) }

// Add charges bytes whatever the room, or gives them back if they are negative.
func (b *Budget) Add(bytes int64) { b.budget.Add(bytes) }
