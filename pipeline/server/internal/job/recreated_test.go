package job

import (
	"errors"
	"testing"
)

func (r *reader) TopicID() string { return r.topicID }

// recreate empties the log under a new id, and ends the open reader if there is one.
func (s *source) recreate(id string) {
	s.change(func() {
		s.id, s.partitions[0] = id, nil
		clear(s.floor)
		if s.readers[""] > 0 {
			s.broken = errors.New("the topic was replaced")
		}
	})
}

func TestARecreatedTopicIsReadFromItsStart(t *testing.T) {
	w, s := begin(t, replaying)
	// These positions are saved without an id, as for a broker that has none.
	live, stopped := w.running("live", plain), w.running("stopped", plain)
	s.push(20)
	live.reaches(20)
	stopped.reaches(20)
	s.change(func() { s.id, s.broken = "first", errors.New("the broker is upgraded") })
	s.push(10)
	live.reaches(30)
	stopped.reaches(30)
	equal(w, "gaps", len(live.in().Gaps), 0)

	stopped.stop()
	w.reboot()
	s.recreate("second")
	s.push(35)
	w.put(s)
	live, stopped = w.add("live", w.revision(1, plain, live.destination, "s")), w.add("stopped", w.revision(1, plain, stopped.destination, "s"))
	w.Begin()
	live.Start()
	live.receivesOnce(65)

	// The stopped job's old offset is past the shared reader's new one.
	s.recreate("third")
	s.push(8)
	live.receivesOnce(73)
	stopped.Start()
	stopped.receivesOnce(38)
	equal(w, "gaps", [2]int{len(live.in().Gaps), len(stopped.in().Gaps)}, [2]int{2, 1})
	s.change(func() { s.breaches = nil }) // The floors of an old topic say nothing of a new one.
}
