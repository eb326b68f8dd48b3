package job

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"
)

// TestChaos checks that every job decides every event, each time with the window that a clean run gives.
func TestChaos(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { chaos(t, seed) })
	}
}

func chaos(t *testing.T, seed uint64) {
	random, sizes := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
	w := newWorld(t)
	w.impatient()
	s, u := w.source("s", replaying), w.source("u", replaying)
	s.partitions = make([][][]byte, 2)
	s.batch = func() int { return 1 + sizes.IntN(20) }
	jobs := make([]job, 4)
	for i := range jobs {
		jobs[i].destination = w.destination()
	}
	revision := func(i int) *Revision {
		r := w.revision(1+random.IntN(3), counting, jobs[i].destination, []string{"s", "u"}[:1+i%2]...)
		r.BufferBytes = 1 << (8 + random.IntN(8))
		return r
	}
	putU := func() {
		definition := w.definition(u)
		definition.Shared = seed%2 == 0
		w.PutStream("u", definition)
	}
	boot := func(all bool) {
		w.put(s)
		putU()
		w.SetBufferLimit(1 << (10 + random.IntN(8)))
		for i := range jobs {
			jobs[i] = w.add(fmt.Sprint("j", i), revision(i))
			if all || random.IntN(4) > 0 {
				jobs[i].Start()
			}
		}
		w.Begin()
	}
	boot(true)
	w.until("durable starts", func() bool { return s.demanded().Floor != nil && u.demanded().Floor != nil })

	for range 250 {
		s.push(random.IntN(30))
		u.push(random.IntN(10))
		i := random.IntN(len(jobs))
		switch j, roll := jobs[i], random.IntN(40); {
		case roll < 4:
			j.Stop()
		case roll < 12:
			j.Start()
		case roll < 14:
			j.Retry(true)
		case roll < 19:
			j.Update(revision(i), func(error) {})
		case roll < 21:
			j.Shadow(revision(i))
		case roll < 25:
			j.set([]int{refusing, stuck, panicking, unreachable}[random.IntN(4)])
		case roll < 36:
			j.set(healthy)
		case roll == 36:
			s.change(func() { s.broken = errors.New("connection reset") })
		case roll == 37:
			putU()
		case roll == 38:
			w.crash()
			boot(false)
		}
		time.Sleep(time.Duration(random.IntN(1500)) * time.Microsecond)
	}
	for _, j := range jobs {
		j.set(healthy)
		j.Start()
	}
	for i, j := range jobs {
		j.receives(s.events + i%2*u.events)
	}
}
