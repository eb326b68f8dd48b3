package plan

// interrupted is the value of the panic that ends an evaluation whose context has ended.
type interrupted struct{ err error }

// spend counts the steps of work that come next, and pauses once they add up.
func (m *Machine) spend(steps int) { m.scratch.Spend(steps) }

// Pause lets other work run, and ends the evaluation if its context has ended.
func (m *Machine) Pause() {
	if m.step.Pacer != nil {
		m.step.Pacer.Yield()
	}
	if err := m.ctx.Err(); err != nil {
		panic(interrupted{err})
	}
}

// Interruption returns the context's error if that is why a Machine panicked with fault, and otherwise nil.
func Interruption(fault any) error {
	stop, _ := fault.(interrupted)
	return stop.err
}
