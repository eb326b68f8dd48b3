package window_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/sluice-rules/sluice/host"
)

const day = 24 * 60 * 60

// counted is a stream that knows what its count by card over a minute should be.
type counted struct {
	events []event
	seen   map[string]map[int64]int
}

func (c *counted) add(card string, second int64) {
	if c.seen == nil {
		c.seen = map[string]map[int64]int{}
	}
	if c.seen[card] == nil {
		c.seen[card] = map[int64]int{}
	}
	want := 0
	for age := range int64(60) {
		want += c.seen[card][second-age]
	}
	c.seen[card][second]++
	c.events = append(c.events, visit(card, second, want))
}

// traffic adds n records of 40 cards, ten a second, and returns the second after them.
func (c *counted) traffic(n int, from int64) int64 {
	for i := range n {
		c.add(fmt.Sprint("c", i%40), from+int64(i/10))
	}
	return from + int64(n/10)
}

func TestAWrongClockDisturbsNoRecord(t *testing.T) {
	start := now.Unix()
	for name, wrong := range map[string]func(c *counted, at int64){
		"a burst from one card": func(c *counted, at int64) {
			for i := range int64(5000) {
				c.add("odd", at+3*day+i)
			}
		},
		"a burst from many cards": func(c *counted, at int64) {
			for i := range 200 {
				c.add(fmt.Sprint("odd", i), at+3*day)
			}
		},
		"a burst from a known card": func(c *counted, at int64) {
			for i := range int64(500) {
				c.add("c1", at+3*day+10*i)
			}
		},
		"most of the records": func(c *counted, at int64) {
			for i := range int64(3000) {
				if i%50 == 0 {
					c.add("c2", at)
				}
				c.add("odd", at+3*day+i)
			}
		},
		"a clock that was wrong for long, and is set right": func(c *counted, at int64) {
			for i := range int64(3000) {
				c.add("odd", at+400*day+i)
			}
			for range 20 {
				c.add("odd", at)
			}
		},
		"a clock that is far behind": func(c *counted, at int64) {
			for i := range int64(2000) {
				c.add("odd", at-400*day+i)
				c.add("c2", at)
			}
		},
		"the ends of time": func(c *counted, _ int64) {
			for range 20 {
				c.add("c1", 1e12-1)
				c.add("c2", -1e12+1)
			}
		},
	} {
		var c counted
		at := c.traffic(2000, start)
		wrong(&c, at)
		c.traffic(2000, at)
		byCard("count", 60, 300).start(t).allRight(name, fresh(), c.events...)
	}
}

func TestRecordsWithNoEntityDoNotSecondAWrongClock(t *testing.T) {
	var c counted
	at := c.traffic(1000, now.Unix())
	for i := range 2000 {
		c.add("odd", at+3*day)
		if i%10 == 0 || i > 1000 {
			c.events = append(c.events, visit(nil, at+3*day, 0))
		}
	}
	c.traffic(100, at)
	e := byCard("count", 60, 300).start(t)
	e.expect("after the burst", e.run(c.events, 1000, fresh())[len(c.events)-100:], slices.Repeat([]string{"="}, 100))
}

func TestAFewRecordsDoNotMoveAnEntityThatIsBehindTheStream(t *testing.T) {
	var c counted
	at := now.Unix()
	for i := range int64(300) {
		at = c.traffic(10, at)
		c.add("slow", at-5*3600)
		if i%20 == 0 {
			for k := range int64(5) {
				c.add("slow", at+k)
			}
		}
	}
	byCard("count", 60, day).start(t).allRight("five hours behind", fresh(), c.events...)
}

func TestOneDeviceWithManyCardsDoesNotMoveTheStream(t *testing.T) {
	s := byCard("count", 60, 300)
	s.ttl, s.specs = 60, append(s.specs, spec{function: "count", entity: []string{"device"}, seconds: 1})
	var c counted
	at := c.traffic(1000, now.Unix())
	for i := range 3000 {
		c.add(fmt.Sprint("odd", i), at+3*day)
	}
	c.traffic(100, at)
	for i, e := range c.events {
		e["id"], e["device"] = i, e["card"].(string)[:2]
	}
	for row, verdict := range s.start(t).run(c.events, 1000, fresh()) {
		if verdict[0] != '=' {
			t.Fatalf("row %d is %s", row, verdict)
		}
	}
}

func TestStateStaysBounded(t *testing.T) {
	start := now.Unix()
	for name, fill := range map[string]func(c *counted){
		"one entity": func(c *counted) {
			for i := range int64(6000) {
				c.add("only", start+i)
			}
		},
		"one entity after the others have gone": func(c *counted) {
			at := c.traffic(1000, start)
			for i := range int64(23_000) {
				c.add("only", at+i)
			}
		},
		"after a start that was dated ahead": func(c *counted) {
			c.traffic(600, start+400*day)
			for i := range int64(6000) {
				c.add(fmt.Sprint("new", i), start+i)
			}
		},
		"beside a clock that stands in 1970": func(c *counted) {
			for i := range int64(6000) {
				c.add(fmt.Sprint("new", i), start+i)
				c.add("odd", 0)
				c.add("odd", 0)
			}
		},
	} {
		var c counted
		fill(&c)
		s, budget := byCard("count", 60, 10), host.NewBudget(math.MaxInt32)
		s.ttl = 60
		for i, e := range c.events {
			if e["card"] != "odd" {
				e["id"] = i
			}
		}
		s.start(t).allRight(name, host.Step{State: host.NewState(budget)}, c.events...)
		if used, _ := budget.Bytes(); used > 400_000 {
			t.Errorf("%s: %d bytes are held", name, used)
		}
	}
}

func TestKeysExpireThoughNoRecordHasAWindowsEntity(t *testing.T) {
	s, step := byCard("count", 60, 10), fresh()
	s.ttl = 60
	var events []event
	for i := range 3000 {
		events = append(events, event{"id": i, "ts": i * 100})
	}
	e := s.start(t)
	e.run(events, 1000, step)
	if keys := step.State.Status(e.set)[0].Entities; keys > 2000 {
		t.Errorf("%d keys are held", keys)
	}
}

func TestOnlyHistoryThatWasLetGoMakesARecordLate(t *testing.T) {
	var c counted
	start := now.Unix()
	c.traffic(1000, start)
	c.add("gone", start+100)
	c.traffic(2000, start+3*day)
	e, step := byCard("count", 60, 300).start(t), fresh()
	e.allRight("in order", step, c.events...)
	late := []event{visit("gone", start+101, 1), visit("never seen", start+101, 0), visit("c1", start+50, 0), visit("c1", start+day, 0), visit("c1", start-day, 0)}
	for _, dry := range []bool{true, false} {
		step.DryRun = dry
		e.expect("days late", e.run(late, 5, step), []string{"L", "=", "L", "=", "="})
	}
}

func TestAnEarlierFileAfterALaterOneIsExact(t *testing.T) {
	var c counted
	c.traffic(8000, now.Unix())
	c.traffic(8000, now.Unix()-365*day)
	e := byCard("count", 60, 100).start(t)
	e.expect("both", e.run(c.events, 1000, fresh()), slices.Repeat([]string{"="}, len(c.events)))
}

func TestDailyFilesOfOneEntityInReverseAreExact(t *testing.T) {
	var c counted
	for file := range int64(4) {
		for i := range int64(1000) {
			c.add("only", now.Unix()-file*day+20*i)
		}
	}
	byCard("count", 60, day).start(t).allRight("four files", fresh(), c.events...)
}

func TestARecordJustBeforeItsExpiredKeyIsLate(t *testing.T) {
	s, step := byCard("count", 1, 0), fresh()
	s.ttl = 10
	e := s.start(t)
	keyed := func(second int64) event { return event{"id": 1, "card": "a", "ts": second * 1000, "want0": 0} }
	e.step(append([]event{keyed(100)}, crowd("x", 1024, 1000)...), step)
	if got := fmt.Sprint(e.step([]event{keyed(95)}, step).WindowNotes()); got != "[{late 1 0}]" {
		t.Errorf("got the notes %s", got)
	}
}
