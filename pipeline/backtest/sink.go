package backtest

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// defaultFields is how many of the rules' fields samples show, unless the user picks.
const defaultFields = 6

// sink sums the tallies that its encoders make of batches. It gets them in input
// order, so the samples are the same on any worker count. Encoders read all but
// total, which belongs to Write.
type sink struct {
	options *Options
	sides   [2]*side
	fields  []string
	// decisions are those of both sides, and decisionOf maps each side's labels to them.
	decisions  []string
	decisionOf [2][]int
	// pairs has, for each rule id, its index on each side or -1; pairOf is the reverse.
	pairs  [][2]int
	pairOf [2][]int

	// labels and warmUp are nil unless the options ask for them.
	labels *labelTable
	warmUp *warmUp

	total *batchCounts
	// troubles are those of B. The runner's own stats have A's.
	troubles pipeline.Ledger
}

func newSink(options *Options, sides [2]*side) *sink {
	s := &sink{options: options, sides: sides, decisions: orderDecisions(sides)}
	byID := map[string]int{}
	for i, side := range sides {
		for _, label := range side.rules.Labels() {
			s.decisionOf[i] = append(s.decisionOf[i], slices.Index(s.decisions, label))
		}
		for index, rule := range side.rules.Rules() {
			pair, known := byID[rule.ID]
			if !known {
				pair, s.pairs = len(s.pairs), append(s.pairs, [2]int{-1, -1})
				byID[rule.ID] = pair
			}
			s.pairs[pair][i], s.pairOf[i] = index, append(s.pairOf[i], pair)
		}
	}
	if options.Samples > 0 {
		s.fields = sampleFields(options.Keep, pipeline.JoinViews(sides[0].rules.Views(), sides[1].rules.Views()))
	}
	s.total = s.newCounts()
	return s
}

// orderDecisions puts the standard decisions first, from mild to strict.
func orderDecisions(sides [2]*side) (decisions []string) {
	named := slices.Concat(sides[0].rules.Labels(), sides[1].rules.Labels())
	for _, label := range slices.Concat([]string{"APPROVE", "SCORE", "FLAG", "REVIEW", "BLOCK"}, named) {
		if slices.Contains(named, label) && !slices.Contains(decisions, label) {
			decisions = append(decisions, label)
		}
	}
	return decisions
}

func sampleFields(keep []string, views *arrow.Schema) (fields []string) {
	limit := len(keep)
	if limit == 0 {
		limit = defaultFields
		for _, view := range views.Fields() {
			keep = append(keep, view.Name)
		}
	}
	for _, path := range keep {
		if len(fields) < limit && !slices.Contains(fields, path) {
			fields = append(fields, path)
		}
	}
	return fields
}

// Keep implements [pipeline.Sink].
func (s *sink) Keep() []string {
	label, weight, clock := s.ownFields()
	return slices.DeleteFunc(append(slices.Clone(s.fields), label, weight, clock), func(path string) bool { return path == "" })
}

// ownFields names those that hold a record's label or its key, its amount and its time. One that is not needed is "".
func (s *sink) ownFields() (label, weight, clock string) {
	label = s.options.LabelColumn
	if s.labels != nil {
		label, _ = s.options.keyFields()
	}
	if s.warmUp != nil {
		clock = s.warmUp.rules.TimeField()
	}
	return label, s.options.WeightColumn, clock
}

// NewEncoder implements [pipeline.Sink].
func (s *sink) NewEncoder(_ *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	label, weight, clock := s.ownFields()
	return &counter{sink: s, kept: kept, labelField: slices.Index(kept, label), weightField: slices.Index(kept, weight), timeField: slices.Index(kept, clock)}, nil
}

// Write implements [pipeline.Sink].
func (*sink) Write(ctx context.Context, out *pipeline.Output, confirm func(error)) {
	out.Deliver(ctx, confirm)
}
