package pipeline

import (
	"slices"
	"testing"
	"time"
)

const tick = 100 * time.Microsecond

// tenant keeps its runners full from start on, with batches of one length.
type tenant struct {
	runners, depth int
	batch, start   time.Duration
	yields         bool

	account
	got   time.Duration
	most  int
	first time.Duration // from start to its first batch
}

// simulate runs a schedule on a fake clock, and counts the time from since on.
func simulate(t *testing.T, workers int, since, until time.Duration, tenants ...*tenant) {
	t.Helper()
	s := &schedule{workers: workers}
	owner, left := map[*workerClaim]*tenant{}, map[*workerClaim]time.Duration{}
	var running []*workerClaim
	for now := time.Duration(0); now < until; now += tick {
		submit := func(b *workerClaim) { left[b] = owner[b].batch; s.submit(b, now) }
		for _, tn := range tenants {
			for i := 0; now == tn.start && i < tn.runners; i++ {
				l := new(runnerQueue)
				for range tn.depth {
					b := &workerClaim{account: &tn.account, queue: l}
					owner[b], tn.first = tn, until
					submit(b)
				}
			}
		}
		running = slices.DeleteFunc(running, func(b *workerClaim) bool {
			switch {
			case left[b] <= 0:
				s.finish(b, now)
				submit(b)
			case owner[b].yields && now-b.since >= timeSlice:
				s.stop(b, now)
				s.resume(b, now)
			default:
				return false
			}
			return true
		})
		for b := s.next(now); b != nil; b = s.next(now) {
			b.since, running = now, append(running, b)
			owner[b].first = min(owner[b].first, now-owner[b].start)
		}
		if len(running) > 2*workers {
			t.Fatalf("%d batches run at once", len(running))
		}
		for _, b := range running {
			left[b] -= tick
			if now >= since {
				owner[b].got += tick
				owner[b].most = max(owner[b].most, owner[b].running)
			}
		}
	}
}

func expectEqualTime(t *testing.T, least time.Duration, tenants ...*tenant) {
	t.Helper()
	for i, tn := range tenants {
		if tn.got < least || (tn.got-tenants[0].got).Abs() > tenants[0].got/10 {
			t.Errorf("share %d got %v, and share 0 %v; want the same, and at least %v", i, tn.got, tenants[0].got, least)
		}
	}
}

func TestSharesGetEqualTime(t *testing.T) {
	for _, workers := range []int{1, 2, 3, 8} {
		tenants := []*tenant{
			{runners: 1, depth: 20, batch: 200 * time.Microsecond},
			{runners: 100, depth: 4, batch: 5 * time.Millisecond},
			{runners: 3, depth: 8, batch: 3 * time.Second, yields: true},
			{runners: 2, depth: 8, batch: 50 * time.Millisecond},
		}
		simulate(t, workers, 0, 5*time.Second, tenants...)
		expectEqualTime(t, time.Duration(workers)*1150*time.Millisecond, tenants...)
	}
}

func TestAShareAloneUsesEveryWorker(t *testing.T) {
	alone := &tenant{runners: 1, depth: 10, batch: 7 * time.Millisecond, yields: true}
	simulate(t, 4, 0, time.Second, alone)
	if alone.got != 4*time.Second {
		t.Errorf("it got %v", alone.got)
	}
}

func TestAnIdleShareBanksNothing(t *testing.T) {
	early := &tenant{runners: 1, depth: 10, batch: time.Millisecond}
	late := &tenant{runners: 1, depth: 10, batch: time.Millisecond, start: 2 * time.Second}
	simulate(t, 4, late.start, 3*time.Second, early, late)
	expectEqualTime(t, 1900*time.Millisecond, early, late)
}

func TestANewcomerStartsAtOnceAndTheBusyShareGivesUpAWorker(t *testing.T) {
	for _, yields := range []bool{false, true} {
		busy := &tenant{runners: 4, depth: 4, batch: 1500 * time.Millisecond, yields: yields}
		quiet := &tenant{runners: 1, depth: 1, batch: time.Millisecond, start: time.Second + 3*tick}
		simulate(t, 2, 1600*time.Millisecond, 4*time.Second, busy, quiet)
		if quiet.first > 0 || busy.most != 1 || quiet.got != 2400*time.Millisecond {
			t.Errorf("the newcomer waited %v and got %v, beside %d batches", quiet.first, quiet.got, busy.most)
		}
	}
}

func TestAWorkerStaysFreeForAShareThatLatelyHadWork(t *testing.T) {
	s, busy, l := &schedule{workers: 2}, new(account), new(runnerQueue)
	once := &workerClaim{account: new(account), queue: new(runnerQueue)}
	s.submit(once, 0)
	s.finish(s.next(0), tick)
	s.submit(&workerClaim{account: busy, queue: l}, tick)
	s.submit(&workerClaim{account: busy, queue: l}, tick)
	if s.next(tick) == nil || s.next(idleGrace) != nil || s.next(idleGrace+tick) == nil {
		t.Error("the second worker was not held back for just that long")
	}
}
