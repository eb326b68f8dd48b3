package output

import (
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// selection is a printer's options, resolved against one rule set for one encoder.
type selection struct {
	Options
	writer  writer // the printer's, for an encoder that sets Output.Deliver
	rules   []host.Rule
	labels  []string
	outputs []host.Output
	timers  bool
	wanted  []bool // by label
	fields  []int  // parallel to Keep: the decoder's field number

	// details has the keys after the verdict, as layout gives them, and plain those that a
	// decision without caveats may have.
	layout         layout
	details, plain []key

	current
	// at and matched are worked out on first use, as current says.
	at      pipeline.Location
	matched []int
	// names is the list that was given last.
	names    []string
	unquoted []byte
	// codeOf numbers the reason code of each rule, and listed marks the numbers that are in names.
	codeOf []int
	listed []bool
}

// current is the decision that is being rendered.
type current struct {
	batch *pipeline.Batch
	// index is into the batch's result, and row is the row number.
	index              int
	row                int64
	decision           host.Decision
	located, explained bool
}

func newSelection(rules *host.Ruleset, kept []string, options Options) *selection {
	s := &selection{Options: options, rules: rules.Rules(), labels: rules.Labels(), outputs: rules.Outputs(), timers: rules.HasTimers()}
	for _, label := range s.labels {
		s.wanted = append(s.wanted, options.Passes(label))
	}
	for _, path := range s.Keep {
		s.fields = append(s.fields, slices.Index(kept, path))
	}
	return s
}

// each makes every decision that passes the filter the current one and calls emit, and counts the others.
func (s *selection) each(b *pipeline.Batch, out *pipeline.Output, emit func() error) error {
	for of, span := range b.InOrder {
		s.batch = of
		for index := span.Start; index < span.End; index++ {
			s.decision = of.Result.Decision(index)
			if !s.wanted[s.decision.Label] {
				out.Omitted++
				continue
			}
			s.index, s.row, s.located, s.explained = index, span.Row+int64(index-span.Start), false, false
			if err := emit(); err != nil {
				return err
			}
			if len(out.Data) > out.Limit && out.Limit > 0 {
				return pipeline.ErrOutputTooLarge
			}
		}
	}
	return nil
}

// prepare comes before a batch's first decision, and reports whether the keys have changed.
func (s *selection) prepare(offsets bool, form form) bool {
	if s.details != nil && s.layout.offsets == offsets {
		return false
	}
	s.layout = layout{s.Options, s.outputs, s.timers, offsets, form}
	s.details = s.layout.details()
	s.plain = slices.DeleteFunc(slices.Clone(s.details), func(k key) bool { return k.caveat })
	return true
}

func (s *selection) hasCaveats() bool { return s.batch.Result.HasCaveats(s.index) }

// winner is the id of the winning rule, or "".
func (s *selection) winner() string {
	if s.decision.Rule < 0 {
		return ""
	}
	return s.rules[s.decision.Rule].ID
}

func (s *selection) location() *pipeline.Location {
	if !s.located {
		s.at, s.located = s.batch.Locate(s.index, s.row), true
	}
	return &s.at
}

// opener returns the record behind the current decision, which is a timer's.
func (s *selection) opener() pipeline.Opener {
	opener, _ := s.batch.Work.Opener(s.location().Message)
	return opener
}

func (s *selection) batchRow() int64 {
	if s.batch.OfTimers() {
		return s.opener().BatchRow
	}
	return s.row - s.batch.FirstRow
}

func (s *selection) offset() (int64, bool) {
	at := s.location()
	return at.MessageOffset, at.InLog
}

// line is unknown in a log, where lines count within a message and not the file.
func (s *selection) line() (int64, bool) {
	at := s.location()
	return at.Line, at.Line > 0 && !at.InLog
}

func (s *selection) matchedRules() []int {
	if !s.explained {
		s.matched, s.explained = s.batch.Result.AppendMatchedRules(s.matched[:0], s.index), true
	}
	return s.matched
}

func (s *selection) matchedIDs() []string {
	s.names = s.names[:0]
	for _, rule := range s.matchedRules() {
		s.names = append(s.names, s.rules[rule].ID)
	}
	return s.names
}

// reasonCodes lists the distinct codes of the matching rules.
func (s *selection) reasonCodes() []string {
	if s.codeOf == nil {
		s.numberCodes()
	}
	s.names = s.names[:0]
	for _, rule := range s.matchedRules() {
		if code := s.rules[rule].ReasonCode; code != "" && !s.listed[s.codeOf[rule]] {
			s.names, s.listed[s.codeOf[rule]] = append(s.names, code), true
		}
	}
	for _, rule := range s.matched {
		s.listed[s.codeOf[rule]] = false
	}
	return s.names
}

func (s *selection) numberCodes() {
	s.codeOf, s.listed = make([]int, len(s.rules)), make([]bool, len(s.rules))
	numbers := map[string]int{}
	for i, rule := range s.rules {
		if _, ok := numbers[rule.ReasonCode]; !ok {
			numbers[rule.ReasonCode] = i
		}
		s.codeOf[i] = numbers[rule.ReasonCode]
	}
}

// appendEvent appends the kept fields as an object, or the whole record.
func (s *selection) appendEvent(dst []byte) (_ []byte, err error) {
	if s.Keep[0] == pipeline.KeepAll {
		return s.appendKept(dst, 0)
	}
	dst = append(dst, '{')
	for i, path := range s.Keep {
		if dst, err = s.appendKept(appendKey(appendComma(dst, i), path), i); err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}

// appendKept appends the value of Keep[i] as JSON.
func (s *selection) appendKept(dst []byte, i int) ([]byte, error) {
	if s.Keep[i] == pipeline.KeepAll {
		return s.batch.Rows.AppendJSON(dst, s.index)
	}
	return s.batch.Rows.AppendKept(dst, s.index, s.fields[i])
}
