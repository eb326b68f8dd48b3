package plan

import "time"

// Timer is a wait that has run out; see host.Timer.
type Timer struct {
	Rule, After   int
	Opened, Ended int64
	Payload       []byte
}

// Timers are those of one batch.
type Timers struct{ List []Timer }

// Fill makes out the outcome that has a row for each timer.
func (t *Timers) Fill(out *Outcome, p *Plan) { out.reset(p, len(t.List)) }

// Waits counts what a batch did to the waits; see host.Waits.
type Waits struct{ Open, LateExpects, Dropped int64 }

// Passage is how time passes without records; see host.Passage.
type Passage struct {
	Idle time.Duration
	To   time.Time
	End  bool
}

// Advance fills out with the timers that are due after a passage of time.
func (m *Machine) Advance(_ int64, _ Step, _ Passage, out *Outcome) error {
	out.reset(m.plan, 0)
	return nil
}
