package sandbox

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/host/internal/budget"
)

// quotaHeadroom is what a module under a quota may grow by, unless it asks for more.
const quotaHeadroom = 16 << 20

// maxQuotaModules keeps the modules under one quota from using up the process's memory
// mappings, of which each takes a few and Linux allows 65,530.
const maxQuotaModules = 10_000

// Quota is the memory that some modules share. An instance counts as its whole
// limit, so no guest is ever refused memory because of another. Its invariants:
//
//   - Each module has room reserved for one instance, from Compile to Close. Only
//     reservations can keep a module from loading.
//   - Further instances borrow what is not reserved, and end when a reservation needs
//     it: at once if they are idle, and otherwise with their call.
//   - A Caller holds an instance for one Call, in which it waits for nothing else.
type Quota struct {
	// Budget is for this Quota alone. A limit of zero is none.
	Budget *budget.Budget

	mu       sync.Mutex
	reserved int64
	stocks   map[*stock]bool
}

// stock is the instances of a module under a quota, whose mutex guards it. A nil
// instance stands for the room to start one.
type stock struct {
	quota   *Quota
	size    int64 // of each
	count   int
	idle    []*instance
	waiters []chan *instance
}

// defaultMemory is the limit of a module that names none and starts with some bytes.
// It leaves room for the next revision to load beside it.
func (q *Quota) defaultMemory(start int64) int64 {
	if q == nil {
		return defaultMemory
	}
	_, limit := q.Budget.Bytes()
	if limit <= 0 {
		return defaultMemory
	}
	return min(defaultMemory, start+quotaHeadroom, max(limit/2, start, 64<<10))
}

// room returns how much more the modules can take, and how much they can have in all.
func (q *Quota) room() (room, limit int64) {
	if _, most := q.Budget.Bytes(); most <= 0 {
		return budget.Unlimited, budget.Unlimited
	}
	used, room := q.Budget.Room()
	return room, used + room
}

func (q *Quota) fits(more int64) bool {
	room, _ := q.room()
	return more <= room
}

func (q *Quota) reserve(size int64) (*stock, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.stocks) == maxQuotaModules {
		return nil, fmt.Errorf("%d plugins are loaded, which is the limit; unload others", maxQuotaModules)
	}
	if _, limit := q.room(); q.reserved+size > limit {
		return nil, fmt.Errorf("its memory limit of %s does not fit the quota of %s for plugin memory, of which loaded plugins hold %s; "+
			"lower memory under its limits, or unload others", byteSize(size), byteSize(limit), byteSize(q.reserved))
	}
	q.reserved += size
	q.Budget.Add(size)
	for s := range q.stocks {
		for len(s.idle) > 0 && s.surplus() {
			s.drop(s.pop(0))
		}
	}
	s := &stock{quota: q, size: size, count: 1, idle: []*instance{nil}}
	if q.stocks == nil {
		q.stocks = map[*stock]bool{}
	}
	q.stocks[s] = true
	return s, nil
}

func (s *stock) surplus() bool {
	return !s.quota.stocks[s] || s.count > 1 && !s.quota.fits(0)
}

func (s *stock) pop(i int) *instance {
	in := s.idle[i]
	s.idle = slices.Delete(s.idle, i, i+1)
	return in
}

func (s *stock) drop(in *instance) {
	if in != nil {
		_ = in.close() // Nobody is left to hear of it.
	}
	s.count--
	s.quota.Budget.Add(-s.size)
}

// take returns an instance, the one preferred if that is idle. It is false if ctx ends first.
func (s *stock) take(ctx context.Context, clock *clock, preferred *instance) (*instance, bool) {
	q := s.quota
	q.mu.Lock()
	switch {
	case len(s.idle) > 0:
		defer q.mu.Unlock()
		return s.pop(max(slices.Index(s.idle, preferred), 0)), true
	case s.count < runtime.GOMAXPROCS(0) && q.fits(s.size):
		defer q.mu.Unlock()
		s.count++
		q.Budget.Add(s.size)
		return nil, true
	}
	handed := make(chan *instance, 1)
	s.waiters = append(s.waiters, handed)
	q.mu.Unlock()
	return s.await(ctx, clock, handed)
}

func (s *stock) await(ctx context.Context, clock *clock, handed chan *instance) (in *instance, ok bool) {
	clock.idle(func() {
		select {
		case in, ok = <-handed:
		case <-ctx.Done():
			s.quota.mu.Lock()
			defer s.quota.mu.Unlock()
			if i := slices.Index(s.waiters, handed); i >= 0 {
				s.waiters = slices.Delete(s.waiters, i, i+1)
			} else {
				in, ok = <-handed
			}
		}
	})
	return in, ok
}

func (s *stock) put(in *instance) {
	s.quota.mu.Lock()
	defer s.quota.mu.Unlock()
	switch {
	case s.surplus():
		s.drop(in)
	case len(s.waiters) > 0:
		s.waiters[0] <- in
		s.waiters = slices.Delete(s.waiters, 0, 1)
	default:
		s.idle = append(s.idle, in)
	}
}

func (s *stock) close() {
	q := s.quota
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stocks[s] {
		delete(q.stocks, s)
		q.reserved -= s.size
	}
	for len(s.idle) > 0 {
		s.drop(s.pop(0))
	}
}

// borrow gets an instance from the module's stock. What the Caller has placed in
// the window counts only if nobody else has had that instance since.
func (c *Caller) borrow(ctx context.Context) (ok bool) {
	c.in, ok = c.module.stock.take(ctx, c.clock, c.last)
	if c.in == nil || c.in != c.last || c.in.clock != c.clock {
		c.window.memory = nil
		c.window.forget()
	}
	if c.in != nil {
		c.in.clock = c.clock
	}
	return ok
}

// giveBack leaves the instance with no more memory than the quota counts for it.
func (c *Caller) giveBack() {
	if c.in != nil {
		c.in.dropStack()
	}
	c.last, c.in = c.in, nil
	c.module.stock.put(c.last)
}
