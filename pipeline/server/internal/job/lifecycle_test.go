package job

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestJobRunsFromStartToStop(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.add("a", w.revision(4, counting, w.destination(), "s"))
	s.push(20)
	pause()
	equal(w, "readers of a stream with no running job", len(s.opened()), 0)

	j.set(slowToOpen)
	j.Start()
	w.until("the sink to be opening", j.blocks)
	status := j.Status()
	equal(w, "status", status.Expected+" "+status.Runtime, "running starting")
	j.set(healthy)
	j.reaches(20)
	status = j.becomes(spec.Running)
	equal(w, "revision", j.number(), 4)
	equal(w, "records", status.Counters.Records, 20)
	equal(w, "entities", status.Windows[0].Entities, 3)

	j.set(stuck)
	s.push(30)
	w.until("all to be read", func() bool { return w.StreamStatus("s").Messages == 50 })
	j.Stop()
	status = j.Status()
	equal(w, "status", status.Expected+" "+status.Runtime, "stopped stopping")
	j.set(healthy)
	j.becomes(spec.Stopped)
	equal(w, "decisions at the stop", j.count(), 50)
	equal(w, "state", j.in().State, "detached")
	equal(w, "window bytes of a stopped job", w.windowBytes(), 0)
	equal(w, "wanted", s.demanded().Wanted, false)

	s.push(10)
	j.Start()
	j.receivesOnce(60)
}

func TestAJobThatIsStartedWhileItStopsFirstEmptiesItsInbox(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	j.set(stuck)
	s.push(10)
	w.until("the sink to stick", j.blocks)
	j.Stop()
	w.until("the job to take no more", func() bool { return j.in().State == "detached" })
	j.Start()
	equal(w, "status", j.Status().Runtime+" "+j.in().State, "starting detached")
	s.push(10)
	j.set(healthy)
	j.receivesOnce(20)
}

func TestStopEndsAnOpening(t *testing.T) {
	w, _ := begin(t, replaying)
	j := w.add("a", w.revision(1, plain, w.destination(), "s"))
	j.set(slowToOpen)
	j.Start()
	w.until("the sink to be opening", j.blocks)
	j.stop()
	equal(w, "last error", j.Status().LastError, "")
}

func TestFailureStopsOneJobWhichComesBack(t *testing.T) {
	for text, mode := range map[string]int{"sink out: disk on fire": refusing, "sink out: internal error: out of its mind": panicking} {
		t.Run(text, func(t *testing.T) {
			w, s := begin(t, replaying)
			bad, good := w.running("bad", counting), w.running("good", counting)
			s.push(25)
			bad.reaches(25)
			bad.set(mode)
			s.push(500)
			good.receivesOnce(525)
			w.until("restarts", func() bool { return bad.Status().Restarts >= 2 })
			equal(w, "last error", bad.Status().LastError, text)
			equal(w, "restarts of the other", good.Status().Restarts, 0)
			bad.set(healthy)
			bad.receivesOnce(525)
		})
	}
}

func TestThePausesAreThoseOfTheManual(t *testing.T) {
	w := newWorld(t)
	timing := New(w.options).timing
	equal(w, "after a failure", timing.backOff, sleep.Backoff{Least: time.Second / 2, Most: 30 * time.Second})
	equal(w, "while blocked", timing.rebuild, sleep.Backoff{Least: 5 * time.Second, Most: 10 * time.Minute})
}

func TestFailedJobWaitsUnlessStartedOrUpdated(t *testing.T) {
	w := newWorld(t)
	w.Flow.timing.backOff = sleep.Backoff{Least: time.Hour, Most: time.Hour}
	s := w.put(w.source("s", replaying))
	w.Begin()
	j := w.add("a", w.revision(1, plain, w.destination(), "s"))
	j.set(unreachable)
	j.Start()
	status := j.becomes(spec.Failed)
	if time.Until(status.RetryAt) < 50*time.Minute || status.LastError != "sink out: no route" {
		t.Errorf("status: %+v", status)
	}
	j.Retry(false)
	w.until("a second attempt", func() bool { return locked(j.destination, func() int { return len(j.opens) }) == 2 })
	j.becomes(spec.Failed)

	j.destination = w.destination()
	w.must(j.update(w.revision(2, plain, j.destination, "s")))
	s.push(5)
	j.receivesOnce(5)
}

func TestSwapsAndRestartsLoseAndRepeatNothing(t *testing.T) {
	for _, replays := range []bool{replaying, fleeting} {
		w, s := begin(t, replays)
		j, other := w.running("a", counting), w.running("b", plain)
		stop := s.traffic()
		// The last of them restores the first.
		for _, number := range []int{2, 3, 4, 5, 1} {
			w.must(j.update(w.revision(number, counting, j.destination, "s")))
			equal(w, "revision", j.number(), number)
			for range 2 {
				seen := j.count()
				w.until("traffic", func() bool { return j.count() > seen })
				j.Retry(true)
			}
		}
		total := stop()
		j.receivesOnce(total)
		other.receivesOnce(total)
		var versions []string
		for _, l := range j.got() {
			versions = append(versions, l.Version)
		}
		versions = slices.Compact(versions)
		if !slices.Equal(versions[max(0, len(versions)-5):], []string{"2", "3", "4", "5", "1"}) {
			t.Errorf("versions: %v", versions)
		}
		equal(w, "gaps", len(j.in().Gaps), 0)
		equal(w, "readers", len(s.opened()), 1)
	}
}

func TestSwapDecidesNothingBeforeItsOutcomeIsTold(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", plain)
	order := make(chan int, 2)
	j.Update(w.revision(2, plain, j.destination, "s"), func(error) {
		s.push(5)
		pause()
		equal(w, "decisions", j.count(), 0)
		order <- 2
	})
	j.Update(w.revision(3, plain, j.destination, "s"), func(error) { order <- 3 })
	equal(w, "order", [2]int{<-order, <-order}, [2]int{2, 3})
	j.receivesOnce(5)
}

func TestRevisionThatCannotStartLeavesTheOldOneRunning(t *testing.T) {
	w, s := begin(t, replaying)
	down, up := w.put(w.source("down", replaying)), w.put(w.source("up", fleeting))
	down.openErr = errors.New("no such topic")
	down.opening = pause
	up.push(5)
	j, nowhere := w.running("a", counting), w.destination()
	nowhere.set(unreachable)
	stop := s.traffic()
	w.contains(fmt.Sprint(j.update(w.revision(2, plain, nowhere, "s", "other"))), "sink out: no route")
	w.contains(fmt.Sprint(j.update(w.revision(3, plain, j.destination, "s", "up", "down"))), "stream down: no such topic")
	w.contains(fmt.Sprint(j.update(w.revision(4, plain, j.destination, "missing"))), "stream missing: it has no source")
	equal(w, "jobs of a refused stream", len(w.StreamStatus("up").Jobs), 0)
	equal(w, "acknowledged of a refused stream", up.acknowledged(), 0)
	if status := j.Status(); j.number() != 1 || status.Runtime != spec.Running || len(status.Inputs) != 1 || status.LastError != "" {
		t.Errorf("status: %+v", status)
	}
	j.receivesOnce(stop())
}

func TestStopDoesNotWaitForATrial(t *testing.T) {
	w, _ := begin(t, replaying)
	j := w.running("a", plain)
	var trials atomic.Int64
	slow := &Update{Revision: w.revision(2, plain, nil, "s"), Settle: func(error) { t.Error("it was settled") }, Try: func(ctx context.Context) error {
		trials.Add(1)
		<-ctx.Done()
		return ctx.Err()
	}}
	j.edit(func() { j.pending = []*Update{slow} })
	w.until("the trial", func() bool { return trials.Load() == 1 })
	j.stop()
	w.until("another trial", func() bool { return trials.Load() == 2 })
}

func TestABlockedJobKeepsItsOwnPace(t *testing.T) {
	w := newWorld(t)
	w.Flow.timing.rebuild = sleep.Backoff{Least: time.Hour, Most: time.Hour}
	w.put(w.source("s", replaying))
	j := w.add("a", w.revision(1, plain, w.destination(), "s"))
	j.edit(func() {
		j.goal = Goal{Run: true, Fault: errors.New("the rules do not load"), Rebuild: func() { t.Error("it was built again") }}
	})
	w.until("the long pause", func() bool { return time.Until(j.Status().RetryAt) > 50*time.Minute })
}

func TestAFaultStopsTheJobUntilItIsRebuilt(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	s.push(10)
	j.reaches(10)
	active := j.goal.Active
	var rebuilds atomic.Int64
	j.edit(func() {
		j.goal.Active, j.goal.Fault, j.goal.Rebuild = nil, errors.New("no grant"), func() { rebuilds.Add(1) }
	})
	status := j.Status()
	equal(w, "status", status.Runtime+": "+status.LastError, "failed: no grant")
	equal(w, "wanted", s.demanded().Wanted, false)
	w.until("rebuilds", func() bool { return rebuilds.Load() > 1 })
	s.push(10)
	pause()
	equal(w, "decisions", j.count(), 10)
	mended := time.Now()
	j.edit(func() { j.goal.Active, j.goal.Fault = active, nil })
	equal(w, "its status dates from before the repair", j.Status().Since.Before(mended), false)
	j.receivesOnce(20)
	equal(w, "restarts", j.Status().Restarts, 0)
}

func TestUpdateChangesStreams(t *testing.T) {
	w, s := begin(t, replaying)
	u := w.put(w.source("u", fleeting))
	j := w.running("a", counting)
	s.push(10)
	u.push(15)
	w.must(j.update(w.revision(2, counting, j.destination, "s", "u")))
	j.receivesOnce(25)
	w.must(j.update(w.revision(3, counting, j.destination, "u")))
	w.must(w.DeleteStream("s"))
	equal(w, "closes that forget", slices.Equal(s.closes, []bool{true}), true)
	u.push(5)
	j.receivesOnce(30)
}

func TestAnAddedStreamIsOpenBeforeItsRevisionIsInForce(t *testing.T) {
	w, s := begin(t, replaying)
	u, gate := w.put(w.source("u", replaying)), make(chan struct{})
	u.opening = func() { <-gate }
	j := w.running("a", counting)
	reading := make(chan bool, 1)
	j.Update(w.revision(2, counting, j.destination, "s", "u"), func(err error) { reading <- err == nil && w.StreamStatus("u").Reading })
	w.until("the job to join", func() bool { return len(w.StreamStatus("u").Jobs) == 1 })
	s.push(10)
	j.receivesOnce(10)
	equal(w, "revision while the reader opens", j.number(), 1)
	u.push(5)
	close(gate)
	equal(w, "in force with its reader open", <-reading, true)
	j.receivesOnce(15)
	equal(w, "version that decides the added stream", j.got()[14].Version, "2")
}

func TestStuckSinkHangsNothing(t *testing.T) {
	actions := map[string]func(*world, job){
		"stop":   func(_ *world, j job) { j.stop() },
		"delete": func(w *world, j job) { w.must(j.Delete()) },
		"close":  func(w *world, _ job) { w.must(w.Close(context.Background())) },
		"update": func(w *world, j job) {
			j.destination = w.destination()
			w.must(j.update(w.revision(2, counting, j.destination, "s")))
			j.receivesOnce(40)
		},
	}
	for name, action := range actions {
		for _, mode := range []int{stuck, deaf} {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t)
				w.impatient()
				s := w.put(w.source("s", fleeting))
				w.Begin()
				j := w.running("a", counting)
				s.push(10)
				w.until("the acknowledgement", func() bool { return s.acknowledged() == 10 })
				j.set(mode)
				s.push(40)
				w.until("the sink to stick", j.blocks)
				action(w, j)
				if name != "update" {
					pause()
					equal(w, "acknowledged", s.acknowledged(), 10)
				}
			})
		}
	}
}

func TestShadowCountsDisagreements(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", plain)
	j.Shadow(w.revision(2, `{field: n, op: lt, value: 30}`, nil, "s"))
	s.push(50)
	j.reaches(50)
	if shadow := j.Status().Shadow; shadow == nil || shadow.Revision != 2 || shadow.Compared != 50 || shadow.Disagreements != 20 {
		t.Errorf("shadow: %+v", shadow)
	}
	j.set(stuck)
	s.push(1)
	w.until("the sink to stick", j.blocks)
	j.Shadow(nil)
	j.set(healthy)
	s.push(9)
	j.reaches(60)

	promoted := w.revision(3, plain, j.destination, "s")
	j.Shadow(promoted)
	s.push(10)
	j.reaches(70)
	w.must(j.update(promoted))
	j.Shadow(nil)
	s.push(10)
	j.receivesOnce(80)
}

func TestPositionAndWindowsSurviveACrash(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	s.push(40)
	w.until("a durable position", func() bool { return s.demanded().Floor[0] == 40 })
	w.disk.hold(true)
	s.push(20)
	j.reaches(60)
	pause()
	equal(w, "floor", s.demanded().Floor[0], 40)

	w.crash()
	w.put(s)
	j = w.add("a", w.revision(1, counting, w.destination(), "s"))
	equal(w, "position", j.in().Position[0], 40)
	j.Start()
	pause()
	equal(w, "decisions before Begin", j.count(), 0)
	w.Begin()
	j.receivesOnce(20)
}

func TestNewJobSavesItsStartBeforeItDecides(t *testing.T) {
	w, s := begin(t, replaying)
	first := w.running("a", plain)
	s.push(10)
	first.reaches(10)
	w.disk.hold(true)
	j := w.running("b", plain)
	s.push(10)
	first.reaches(20)
	pause()
	equal(w, "decisions", j.count(), 0)
	if demand := s.demanded(); demand.Floor != nil || demand.Slowest != "b" {
		t.Errorf("demand: %+v", demand)
	}
	w.disk.hold(false)
	j.receivesOnce(10)
}

func TestCloseDrainsAndSaves(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	stop := s.traffic()
	w.until("traffic", func() bool { return j.count() > 50 })
	w.reboot()
	equal(w, "acknowledged", s.acknowledged(), int64(j.count()))
	equal(w, "closes that keep", slices.Equal(locked(s, func() []bool { return s.closes }), []bool{false}), true)
	var refusal *apierror.Error
	if _, err := j.Evaluate(t.Context(), json.Format{}, []byte("{}"), false); !errors.As(err, &refusal) || refusal.Code != apierror.Unavailable {
		t.Errorf("a call after Close: %v", err)
	}

	w.put(s)
	j = w.add("a", w.revision(1, counting, j.destination, "s"))
	j.Start()
	w.Begin()
	j.receivesOnce(stop())
	equal(w, "gaps", len(j.in().Gaps), 0)
}

func TestFailedSaveFailsTheJobAndLosesNothing(t *testing.T) {
	for _, replays := range []bool{replaying, fleeting} {
		w, s := begin(t, replays)
		j := w.running("a", counting)
		s.push(20)
		w.until("a durable position", func() bool { return s.demanded().Floor[0] == 20 })
		w.disk.refuse(errors.New("disk full"))
		s.push(20)
		w.until("a restart", func() bool { return j.Status().Restarts > 0 })
		w.contains(j.Status().LastError, "disk full")
		j.stop()
		w.disk.refuse(nil)
		s.push(20)
		j.Start()
		j.receives(60)
	}
}

func TestUnreadableCheckpointFailsTheJobAndIsKept(t *testing.T) {
	w, _ := begin(t, replaying)
	const future = `{"version":2}`
	w.disk.durable[streamsKey("a")] = storedCheckpoint{mark: []byte(future)}
	j := w.add("a", w.revision(1, plain, nil, "s"))
	j.Start()
	w.contains(j.becomes(spec.Failed).LastError, "it has version 2")
	j.stop()
	mark, _, _ := w.disk.Load(streamsKey("a"))
	equal(w, "mark", string(mark), future)
}

func TestDeleteForgets(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	s.push(10)
	j.reaches(10)
	_, err := j.Evaluate(t.Context(), json.Format{}, []byte(inlineEvent(0)), false)
	w.must(err)
	w.must(j.Delete())
	w.disk.commit()
	equal(w, "checkpoints", locked(w.disk, func() int { return len(w.disk.durable) }), 0)
	equal(w, "jobs", len(w.StreamStatus("s").Jobs), 0)
	w.running("a", counting).receivesOnce(10)
}

func TestPanicInACallbackHurtsNothing(t *testing.T) {
	w, s := begin(t, replaying)
	j := w.running("a", counting)
	var called atomic.Bool
	j.Update(w.revision(2, counting, j.destination, "s"), func(error) { called.Store(true); panic("no") })
	w.until("the update", called.Load)
	s.push(10)
	j.receivesOnce(10)
}

func TestSinksFilterAndTakeDeadLetters(t *testing.T) {
	w, s := begin(t, replaying)
	blocks, letters := w.destination(), w.destination()
	s.push(2)
	s.send(0, `{"n":`)
	s.push(1)
	s.send(0, "not json")
	j := w.running("a", plain, func(r *Revision) {
		r.Sinks = append(r.Sinks, Sink{Name: "blocks", Output: blocks, Options: output.Options{Only: []string{"block"}}}, Sink{Name: "dead", Output: letters, DeadLetters: true})
	})
	j.reaches(5)
	j.receivesOnce(3)
	equal(w, "writes of nothing", locked(blocks, func() int { return blocks.writes }), 0)
	if got := letters.got(); len(got) != 2 || got[0].Record != `{"n":` || got[1].Record != "not json" || got[1].Code == "" {
		t.Errorf("dead letters: %+v", got)
	}
}
