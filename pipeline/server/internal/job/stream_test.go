package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func buffer(bytes int64, drop bool) func(*Revision) {
	return func(r *Revision) { r.BufferBytes, r.Drop = bytes, drop }
}

func TestSharedStreamIsReadAndDecodedOnce(t *testing.T) {
	w, s := begin(t, replaying)
	jobs := []job{w.running("a", plain), w.running("b", counting), w.running("c", `{field: seen, op: gte, value: 0}`)}
	// The first delivery teaches the stream the union of their fields.
	for sent := 1; sent <= 21; sent++ {
		s.push(1)
		for _, j := range jobs {
			j.receivesOnce(sent)
		}
		if sent == 1 {
			w.format.decodes.Store(0)
		}
	}
	equal(w, "decodings of 20 deliveries", w.format.decodes.Load(), 20)
	equal(w, "readers", len(s.opened()), 1)
	if status := w.StreamStatus("s"); !status.Reading || status.Messages != 21 || !slices.Equal(status.Jobs, []string{"a", "b", "c"}) {
		t.Errorf("status: %+v", status)
	}
}

func TestUnsharedStreamHasAReaderForEachJob(t *testing.T) {
	w := newWorld(t)
	s := w.source("s", replaying)
	definition := w.definition(s)
	definition.Shared = false
	w.PutStream("s", definition)
	w.Begin()
	slow, fast := w.running("slow", counting, buffer(1, false)), w.running("fast", counting)
	slow.set(stuck)
	s.push(100)
	fast.receivesOnce(100)
	equal(w, "readers", fmt.Sprint(s.opened()), "[slow fast]")
	slow.set(healthy)
	slow.receivesOnce(100)
}

func TestJobsJoinAndLeaveARunningStream(t *testing.T) {
	w, s := begin(t, replaying)
	first := w.running("a", counting)
	s.push(10)
	first.reaches(10)
	second := w.running("b", plain)
	s.push(10)
	second.receivesOnce(10)
	w.must(second.Delete())
	s.push(10)
	first.receivesOnce(30)
	equal(w, "readers", len(s.opened()), 1)
	first.stop()
	w.until("the reader to close", func() bool { return locked(s, func() int { return s.readers[""] }) == 0 })
}

func TestFullBufferHoldsTheSourceBack(t *testing.T) {
	for _, limit := range []int64{1, 2000} {
		w, s := begin(t, replaying)
		slow, fast := w.running("slow", plain, buffer(limit, false)), w.running("fast", plain)
		slow.set(stuck)
		s.push(300)
		w.until("the sink to stick", slow.blocks)
		pause()
		// Ten events are about 600 bytes, and pass alone whatever the limit.
		if held := slow.in().BufferedBytes; held > max(limit, 700) || fast.count() > 40 {
			t.Errorf("%d bytes are held, and the other job has %d events", held, fast.count())
		}
		equal(w, "acknowledged", s.acknowledged(), 0)
		slow.set(healthy)
		slow.receivesOnce(300)
		fast.receivesOnce(300)
		w.until("the acknowledgement", func() bool { return s.acknowledged() == 300 })
	}
}

func TestDropCountsEveryDropAndStarvesNoOne(t *testing.T) {
	for name, limits := range map[string][2]int64{"its own buffer": {2000, 0}, "the tenant's": {1 << 20, 4000}} {
		t.Run(name, func(t *testing.T) {
			w, s := begin(t, replaying)
			w.SetBufferLimit(limits[1])
			lossy, other := w.running("lossy", plain, buffer(limits[0], true)), w.running("other", counting)
			lossy.set(stuck)
			s.push(1000)
			other.receivesOnce(1000)
			w.until("only the stuck job's bytes to be buffered", func() bool { return w.Buffered() <= 4000 })
			lossy.set(healthy)
			lossy.reaches(1000)
			dropped := lossy.Status().Counters.Dropped
			if dropped < 900 || dropped+int64(lossy.count()) != 1000 {
				t.Errorf("%d were dropped and %d delivered", dropped, lossy.count())
			}
			w.until("the acknowledgement", func() bool { return s.acknowledged() == 1000 })
		})
	}
}

func TestDeliveriesDoNotPileUpBehindAStuckJobThatDrops(t *testing.T) {
	w, s := begin(t, replaying)
	s.change(func() { s.batch = func() int { return 1 } })
	j := w.running("a", plain, buffer(1, true))
	j.set(stuck)
	const events = 5 * maxQueuedDropping
	s.push(events)
	w.until("all to be read", func() bool { return w.StreamStatus("s").Messages == events })
	if n := locked(&w.stream("s").mu, func() int { return len(w.streams["s"].feeds[""].unacknowledged) }); n > 2*maxQueuedDropping {
		t.Errorf("%d deliveries wait", n)
	}
	j.set(healthy)
	w.until("the acknowledgement", func() bool { return s.acknowledged() == events })
}

func TestTenantLimitsHoldTheSourceBack(t *testing.T) {
	w := newWorld(t)
	var paced atomic.Int64
	allowed := make(chan struct{})
	w.Flow.options.Pace = func(_ context.Context, messages int) error {
		<-allowed
		paced.Add(int64(messages))
		return nil
	}
	s := w.source("s", replaying)
	definition := w.definition(s)
	definition.Paced = true
	w.PutStream("s", definition)
	w.SetBufferLimit(3000)
	w.Begin()
	j := w.running("a", plain)
	j.set(stuck)
	s.push(500)
	pause()
	equal(w, "messages ahead of the pace", w.StreamStatus("s").Messages, 0)
	close(allowed)
	w.until("the buffer to fill", func() bool { return w.Buffered() >= 3000 })
	pause()
	if w.Buffered() > 3700 {
		t.Errorf("%d bytes are buffered", w.Buffered())
	}
	w.SetBufferLimit(1 << 20)
	w.until("all to be read", func() bool { return paced.Load() == 500 })
	j.set(healthy)
	j.receivesOnce(500)
}

func TestSourceThatCannotReplayWaitsForWindowsToBeDurable(t *testing.T) {
	w, s := begin(t, fleeting)
	stateless := w.running("a", plain)
	w.until("a durable start", func() bool { return s.demanded().Floor != nil })
	w.disk.hold(true)
	s.send(0, `{"id":"x","n":1}`)
	w.until("an acknowledgement without the disk", func() bool { return s.acknowledged() == 1 })
	w.disk.hold(false)

	stateful := w.running("b", counting)
	w.until("a durable start", func() bool { return s.demanded().Floor[0] == 1 })
	w.disk.hold(true)
	s.push(10)
	stateless.reaches(11)
	stateful.reaches(11)
	pause()
	equal(w, "acknowledged", s.acknowledged(), 1)
	w.disk.hold(false)
	w.until("the acknowledgement", func() bool { return s.acknowledged() == 11 })
}

func TestLastJobLeavesItsUnfinishedWorkWithTheSource(t *testing.T) {
	w, s := begin(t, fleeting)
	j := w.running("a", counting)
	s.push(10)
	j.reaches(10)
	j.set(refusing)
	s.push(50)
	w.until("restarts", func() bool { return j.Status().Restarts >= 2 })
	equal(w, "acknowledged", s.acknowledged(), 10)
	j.set(healthy)
	j.receivesOnce(60)
	equal(w, "gaps", len(j.in().Gaps), 0)
}

func TestStoppedJobCatchesUpAloneAndRejoins(t *testing.T) {
	w, s := begin(t, replaying)
	sizes := 0
	s.change(func() { s.batch = func() int { sizes++; return 1 + sizes*7%13 } })
	late, steady := w.running("late", counting, buffer(1, false)), w.running("steady", counting)
	s.push(25)
	late.reaches(25)
	late.stop()
	s.push(400)
	steady.receivesOnce(425)
	w.until("a stopped job to hold the floor", func() bool {
		demand := s.demanded()
		return demand.Floor[0] == 25 && demand.Slowest == "late" && demand.Wanted && demand.Windows
	})

	late.set(stuck)
	late.Start()
	w.until("the sink to stick", late.blocks)
	equal(w, "state", late.in().State, "catching_up")
	stop := s.traffic()
	w.until("the other job to go on", func() bool { return steady.count() > 500 })
	late.set(healthy)
	total := stop()
	w.until("the job to rejoin", func() bool {
		return late.in().State == "attached" && locked(s, func() int { return s.readers["late"] }) == 0
	})
	s.push(50)
	late.receivesOnce(total + 50)
	steady.receivesOnce(total + 50)
	equal(w, "readers", fmt.Sprintf("%q", s.opened()), `["" "late"]`)
}

func TestJobsAtDifferentPositionsShareOneReaderAfterARestart(t *testing.T) {
	w, s := begin(t, replaying)
	jobs := make([]job, 12)
	for i := range jobs {
		jobs[i] = w.running(fmt.Sprint("j", i), counting)
	}
	for i, j := range jobs {
		s.push(3)
		j.reaches(int64(3 * (i + 1)))
		j.stop()
	}
	w.reboot()
	s.push(64)
	w.put(s)
	for i, j := range slices.Backward(jobs) {
		jobs[i] = w.add(j.name, w.revision(1, counting, j.destination, "s"))
		jobs[i].Start()
	}
	w.Begin()
	for _, j := range jobs {
		j.receivesOnce(100)
	}
	equal(w, "readers in both lives", len(s.opened()), 2)
}

func TestGapIsReportedAndSurvivesARestart(t *testing.T) {
	w, s := begin(t, fleeting)
	absent, steady := w.running("absent", plain), w.running("steady", plain)
	s.push(10)
	absent.reaches(10)
	before := time.Now()
	absent.stop()
	s.push(35)
	steady.reaches(45)
	if gaps := absent.in().Gaps; len(gaps) != 1 || gaps[0].Messages != 35 || gaps[0].From.Before(before) || !gaps[0].To.IsZero() {
		t.Fatalf("gaps while stopped: %+v", gaps)
	}
	for range 2 {
		w.reboot()
		w.put(s)
		absent, steady = w.add("absent", w.revision(1, plain, absent.destination, "s")), w.add("steady", w.revision(1, plain, steady.destination, "s"))
		absent.Start()
		steady.Start()
		w.Begin()
		absent.becomes(spec.Running)
		if gaps := absent.in().Gaps; len(gaps) != 1 || gaps[0].Messages != 35 || !gaps[0].To.After(gaps[0].From) {
			t.Fatalf("gaps: %+v", gaps)
		}
		equal(w, "gaps of the other", len(steady.in().Gaps), 0)
	}
	s.change(func() { s.lost = "they expired" })
	s.push(1)
	absent.receivesOnce(11)
	if gaps := absent.in().Gaps; len(gaps) != 2 || gaps[1].Messages != 7 || gaps[1].Reason != "they expired" {
		t.Errorf("gaps after a loss at the source: %+v", gaps)
	}
}

func TestReaderFailuresAreReportedAndRetried(t *testing.T) {
	for _, replays := range []bool{replaying, fleeting} {
		w, s := begin(t, replays)
		j := w.running("a", counting)
		s.push(30)
		j.reaches(30)
		s.change(func() { s.broken, s.openErr = errors.New("connection reset"), errors.New("broker down") })
		w.until("retries", func() bool { return len(s.opened()) > 3 })
		status := j.Status()
		equal(w, "job", status.Runtime+": "+status.LastError, "failed: stream s: broker down")
		if status := w.StreamStatus("s"); status.Reading || status.LastError != "stream s: broker down" {
			t.Errorf("stream: %+v", status)
		}
		s.push(30)
		s.change(func() { s.openErr = nil })
		j.receivesOnce(60)
		equal(w, "runtime", j.Status().Runtime, spec.Running)
		equal(w, "the stream's error", w.StreamStatus("s").LastError, "")
	}
}

func TestReplacedStreamKeepsPositionsOfTheSameIdentity(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	stop := s.traffic()
	for i := range 3 {
		w.until("traffic", func() bool { return j.count() > 30*(i+1) })
		w.put(s)
	}
	total := stop()
	j.receivesOnce(total)
	w.until("the old inputs to close", func() bool { return locked(s, func() int { return len(s.closes) }) == 3 })

	other := w.source("other", replaying)
	other.push(5)
	definition := w.definition(other)
	w.PutStream("s", definition)
	j.receivesOnce(total + 5)
	j.reaches(5)
	w.PutStream("s", definition)
	other.push(5)
	j.receivesOnce(total + 10)
	equal(w, "closes of an input that stays", locked(other, func() int { return len(other.closes) }), 0)
}

func TestManyJobsGetLargeBatches(t *testing.T) {
	w, s := begin(t, replaying)
	s.change(func() { s.batch = func() int { return 4096 } })
	jobs := make([]job, 200)
	for i := range jobs {
		jobs[i] = w.add(fmt.Sprint("j", i), w.revision(1, plain, w.destination(), "s"))
		jobs[i].Start()
	}
	started := time.Now()
	stop := s.traffic()
	w.until("traffic", func() bool { return jobs[0].count() > 200 })
	total := stop()
	for _, j := range jobs {
		j.receivesOnce(total)
	}
	// A slow machine only makes the batches fewer.
	if writes, most := locked(jobs[0].destination, func() int { return jobs[0].writes }), 2+int(time.Since(started)/(200*pausePerJob-minPause)); writes > most {
		t.Errorf("%d batches, where at most %d have room", writes, most)
	}
}

func TestNewJobsOfASharedStreamCanStartAtTheSource(t *testing.T) {
	w := newWorld(t)
	s := w.source("s", replaying)
	definition := w.definition(s)
	definition.StartsAtSource = true
	w.PutStream("s", definition)
	w.Begin()
	s.push(200)
	var jobs []job
	for _, name := range []string{"a", "b", "c"} {
		jobs = append(jobs, w.running(name, counting))
	}
	stopped := w.add("d", w.revision(1, counting, w.destination(), "s"))
	jobs[0].reaches(200)
	stopped.Start()
	s.push(100)
	for _, j := range append(jobs, stopped) {
		j.receivesOnce(300)
		w.until("the job to join the others", func() bool { return j.in().State == "attached" })
	}
}
