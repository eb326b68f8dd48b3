package job

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// relay runs stream s through some senders in a row, into a job that counts. The first
// sender also writes to side, which keeps it from finishing while that is stuck.
func (w *world) relay(s *source, senders int, side, to *destination) (first, last job) {
	topics := new(fanout.Topics)
	w.put(s)
	stream, prefix := "s", ""
	for i := range senders {
		topic := fmt.Sprint("m", i)
		input, err := topics.Input(topic)
		w.must(err)
		sink, err := topics.Output("memory", connect.SinkDefinition{Topic: topic, Options: output.Options{Keep: []string{prefix + "id", prefix + "k", prefix + "seen"}}})
		w.must(err)
		w.PutStream(topic, Stream{Input: input, Format: fanout.Decisions, Identity: topic, Shared: true, InMemory: true})
		r := w.revision(1, plain, nil, stream)
		r.Sinks = []Sink{{Name: "memory", Output: sink}}
		if i == 0 {
			r.Sinks = append(r.Sinks, Sink{Name: "side", Output: side})
		}
		j := w.add(topic, r)
		j.Start()
		if i == 0 {
			first = j
		}
		stream, prefix = topic, prefix+"event."
	}
	text := fmt.Sprintf(`{window: {entity_field: %sk, function: count, duration_seconds: 3600, op: eq_field, other_field: %[1]sseen}}`, prefix)
	r := w.revision(1, text, to, stream)
	r.Sinks[0].Options.Keep = nil
	last = w.add("last", r)
	last.Start()
	w.Begin()
	return first, last
}

// flags waits for the sender to finish, and wants that many decisions, each with the right window.
func (w *world) flags(first, last job, end connect.Position, events int) {
	w.Helper()
	w.until("the sender to finish", func() bool { return fmt.Sprint(first.in().Position) == fmt.Sprint(end) })
	equal(w, "decisions", last.count(), events)
	equal(w, "a wrong window", slices.IndexFunc(last.got(), func(l line) bool { return l.Decision != flagged }), -1)
}

func TestSubscriberPassesOverWhatItsSenderRepeats(t *testing.T) {
	for senders := 1; senders <= 2; senders++ {
		w := newWorld(t)
		s, side, to := w.source("s", replaying), w.destination(), w.destination()
		sizes := rand.New(rand.NewPCG(1, 2))
		s.partitions, s.batch = make([][][]byte, 2), func() int { return 1 + sizes.IntN(9) }
		first, last := w.relay(s, senders, side, to)
		for round := range 4 {
			side.set(stuck)
			s.push(40)
			// What the subscriber has finished, it has saved.
			w.until("the subscriber to get ahead", func() bool {
				return to.count() > 40*round && side.blocks() && !w.stream(last.in().Stream).hasUnfinished()
			})
			last.saving.Lock()
			w.disk.commit()
			last.saving.Unlock()
			if round%2 == 0 {
				w.crash()
				side.set(healthy)
				first, last = w.relay(s, senders, side, to)
			} else {
				side.set(refusing)
				w.until("the sender to fail", func() bool { return first.Status().Restarts > 1 })
				side.set(healthy)
			}
			half := int64(20 * (round + 1))
			w.flags(first, last, connect.Position{0: half, 1: half}, 40*(round+1))
		}
		equal(w, "warnings", len(last.Status().Warnings), 0)
	}
}

func TestSubscriberTakesAllFromASenderThatStartsAfresh(t *testing.T) {
	w := newWorld(t)
	s, side, to := w.source("s", replaying), w.destination(), w.destination()
	first, _ := w.relay(s, 1, side, to)
	s.push(10)
	first.reaches(10)

	other := w.source("s2", replaying)
	w.PutStream("s", w.definition(other))
	other.push(5)
	w.until("the other source's events", func() bool { return to.count() == 15 })

	// The log is made anew, as a topic can be, and its offsets with it.
	first.reaches(5)
	other.change(func() { other.partitions[0], other.lost, other.rewound = nil, "the topic is new", true })
	other.push(3)
	w.until("the new log's events", func() bool { return to.count() == 18 })
}

func TestSenderRanksAreBoundedAndSaved(t *testing.T) {
	var all, read senderRanks
	ranks := func(sender uint64) []fanout.SentRank {
		return []fanout.SentRank{{Sender: sender, Rank: fanout.Rank{Offset: 7}}, {Sender: sender, Rank: fanout.Rank{Offset: 7, Record: 1}}}
	}
	for sender := range uint64(maxSenders + 1) {
		all, _ = all.extend(ranks(sender))
	}
	text, err := json.Marshal(all)
	if err == nil {
		err = json.Unmarshal(text, &read)
	}
	_, fresh := read.extend(slices.Concat(ranks(1), ranks(0), ranks(2)))
	if err != nil || len(read) != maxSenders || !slices.Equal(fresh, []int{2, 3}) {
		t.Errorf("%d senders were read back: %v", len(read), err)
	}
}
