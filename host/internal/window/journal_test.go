package window_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

// golden is the stream whose first 120 events are in testdata/v1.journal: a snapshot after 80,
// and a change. Neither may be altered, as saved state must keep finding its windows.
func golden() *scenario {
	s := &scenario{clock: "field", ttl: 50, lateness: 86400, specs: []spec{
		{"count", large, []string{"card"}, 100, false},
		{"sum", "", []string{"card", "user"}, 100, true},
		{"avg", "", []string{"user"}, 100, false},
		{"min", "", []string{"card"}, 100, false},
		{"max", "", []string{"card"}, 100, false},
		{"ratio", "", []string{"card"}, 100, false},
		{"distinct_count", "", []string{"card"}, 100, false},
	}}
	for i := range int64(200) {
		s.events = append(s.events, event{
			"ts": i * 1000, "id": i - i%7/6*20, "card": strings.Repeat("c", int(1+i%3*20)), "user": i % 2,
			"amount": float64(i*37%101-20) / 4, "limit": float64(i % 5),
		})
	}
	s.solve()
	return s
}

func goldenJournal(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/v1.journal")
	must(t, err)
	return data
}

func TestAJournalOfVersion1Opens(t *testing.T) {
	s, step := golden(), fresh()
	must(t, step.State.Restore(goldenJournal(t)))
	e := s.start(t)
	e.expect("restored", e.run(s.events[120:], 80, step), s.want[120:])
}

func TestANewWindowTakesNothingFromAMigratedOne(t *testing.T) {
	s, step := golden(), fresh()
	s.specs = slices.Insert(s.specs, 0, spec{"stddev", "", []string{"user"}, 100, false})
	s.solve()
	must(t, step.State.Restore(goldenJournal(t)))
	got := s.start(t).run(s.events[120:121], 1, step)
	if want := "?" + s.want[120][1:]; got[0] != want {
		t.Errorf("got %s, want %s", got[0], want)
	}
}

func TestMigratedStateIsUnknownWhereVersion1KeptTooLittle(t *testing.T) {
	s, step := golden(), fresh()
	s.events = append(s.events[:120], event{"ts": int64(70_000), "id": int64(-1), "card": "c", "user": int64(0), "amount": 1.0, "limit": 1.0})
	s.solve()
	must(t, step.State.Restore(goldenJournal(t)))
	e := s.start(t)
	// The sums had let nothing go by second 79, and the others keep only what later windows need.
	e.expect("restored", e.run(s.events[120:], 1, step), []string{"===LL=L"})
}

// worn is the stream whose first 900 events are in testdata/v1-worn.journal and v2-worn.journal: a
// snapshot after 800, when cards have expired and buckets have left, and a change. None may be altered.
func worn() *scenario {
	s := golden()
	s.events, s.ttl, s.lateness = nil, 20, 10
	for i := range int64(1100) {
		s.events = append(s.events, event{
			"ts": i / 2 * 1000, "id": i - i%9/8*5, "card": fmt.Sprint("c", i/100+i%3), "user": i % 2,
			"amount": float64(i*37%101-60) / 10, "limit": float64(i%5) / 100,
		})
	}
	return s
}

func TestAWornJournalOfAnEarlierVersionIsExactOrLate(t *testing.T) {
	for _, version := range []string{"v1", "v2"} {
		t.Run(version, func(t *testing.T) { checkWorn(t, "testdata/"+version+"-worn.journal") })
	}
}

func checkWorn(t *testing.T, path string) {
	data, err := os.ReadFile(path)
	must(t, err)
	s, step := worn(), fresh()
	must(t, step.State.Restore(data))
	for i, e := range s.events[:900] {
		if i%7 == 0 {
			late := maps.Clone(e)
			delete(late, "id")
			s.events = append(s.events, late)
		}
	}
	s.solve()
	e := s.start(t)
	for _, status := range step.State.Status(e.set) {
		if status.Entities == 0 || status.Bytes == 0 || status.Warming != 0 {
			t.Errorf("before the first record, got %+v", status)
		}
	}
	e.expect("dry run", e.run(s.events[900:1100], 200, host.Step{State: step.State, DryRun: true}), s.want[900:1100])
	// A journal may go on in this version after entries of the last.
	step.Journal = true
	journal, _ := e.step(s.events[900:901], step).Journal()
	again := fresh()
	must(t, again.State.Restore(append(data, journal...)))
	for _, step := range []host.Step{step, again} {
		e.expect("in order", e.run(s.events[901:1100], 200, step), s.want[901:1100])
		if late := e.exactOrLate("sent again", e.run(s.events[1100:], 200, step), s.want[1100:]); late == 0 && data[0] == 1 {
			t.Error("no record was late, though version 1 kept nothing for them")
		}
	}
}

func TestABadJournalLeavesAnEmptyState(t *testing.T) {
	good := goldenJournal(t)
	for want, data := range map[string][]byte{"damaged": good[:len(good)-1], "version 4": append([]byte{4}, good[1:]...)} {
		budget := host.NewBudget(1 << 20)
		err := host.NewState(budget).Restore(data)
		if used, _ := budget.Bytes(); !strings.Contains(fmt.Sprint(err), want) || used != 0 {
			t.Errorf("got %v with %d bytes in use, want %q", err, used, want)
		}
	}
}

func FuzzRestore(f *testing.F) {
	s := golden()
	f.Add(goldenJournal(f))
	worn, err := os.ReadFile("testdata/v2-worn.journal")
	must(f, err)
	f.Add(worn)
	s.specs = append(s.specs, spec{function: "last", entity: []string{"card"}, seconds: 100})
	e := s.start(f)
	small := fresh()
	small.Journal = true
	var seed []byte
	for _, rows := range [][]event{s.events[:60], s.events[60:61]} {
		journal, _ := e.step(rows, small).Journal()
		seed = append(seed, journal...)
	}
	f.Add(seed)
	batch := e.decode(s.events[120:])
	f.Fuzz(func(t *testing.T, data []byte) {
		budget := host.NewBudget(1 << 30)
		state := host.NewState(budget)
		if state.Restore(data) == nil {
			_, err := e.shard.EvaluateStep(t.Context(), batch, host.Step{State: state, Journal: true})
			must(t, err)
			state.Clear()
		}
		if used, _ := budget.Bytes(); used != 0 {
			t.Errorf("%d bytes are still charged", used)
		}
	})
}
