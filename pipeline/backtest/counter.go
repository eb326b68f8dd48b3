package backtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// A sample shows at most maxValue bytes of a value, and a message at most maxQuoted.
const (
	maxValue  = 16 << 10
	maxQuoted = 80
)

// counter is the sink's encoder: it makes a tally of each batch.
type counter struct {
	sink *sink
	kept []string
	// These are the places in kept of the sink's own fields, or -1.
	labelField, weightField, timeField int
	// rows holds the compared rows of the batch, by label, as bitmaps.
	rows  [3][]uint64
	none  []uint64
	value []byte
}

// Encode implements [pipeline.Encoder].
func (c *counter) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	t := c.sink.newCounts()
	out.Deliver = func(_ context.Context, confirm func(error)) {
		c.sink.total.add(t, c.sink.options.Samples)
		confirm(t.stop)
	}
	_, t.untyped = b.Work.Format.(*csv.Format)
	words := (b.Result.Len() + 63) / 64
	for _, bitmap := range [...]*[]uint64{&c.rows[unlabelled], &c.rows[positive], &c.rows[negative], &c.none} {
		*bitmap = append((*bitmap)[:0], make([]uint64, words)...)
	}
	t.stop = c.countRows(b, t)
	if t.stop == nil {
		c.countRules(b, t)
		c.countTimers(b, t)
	}
	return nil
}

func (c *counter) countRows(b *pipeline.Batch, t *batchCounts) error {
	rejected := [2][]host.Rejection{b.Result.Rejected(), b.CandidateResult.Rejected()}
	stops := func(r *host.Rejection) bool { return refused(r) && (r.Fatal || c.sink.options.stopsAtFault()) }
	rows := b.Result.Len()
	// Only a fault that stops the run leaves the batch with fewer records than its rows need.
	for rows > 0 && b.RowOf(rows-1) >= b.FirstRow+int64(b.Records) {
		rows--
	}
	t.leftOut.Unreadable = int64(b.Records - rows)
	for row := range rows {
		var why [2]*host.Rejection
		for i, list := range rejected {
			if len(list) > 0 && list[0].Row == row {
				why[i], rejected[i] = &list[0], list[1:]
			}
		}
		if why[0] != nil || why[1] != nil {
			// The runner stops at A's faults.
			if r := why[1]; stops(r) && !stops(why[0]) {
				// A wrapped fault would be reported as the runner's own, without the side.
				fault := pipeline.Fault{Location: locate(b, row), Code: r.Code, Field: r.Field, Reason: r.Reason}
				return errors.New("rules B stopped at " + fault.Error())
			}
			t.leftOut.count(refused(why[0]), refused(why[1]))
			c.meetKey(b, row)
			continue
		}
		if c.isWarmingUp(b, row) {
			t.leftOut.WarmUp++
			c.meetKey(b, row)
			continue
		}
		label, err := c.label(b, t, row)
		amount, amountErr := c.amount(b, t, row)
		if err := cmp.Or(err, amountErr); err != nil {
			return fmt.Errorf("%s: %w", locate(b, row), err)
		}
		c.rows[label][row/64] |= 1 << (row % 64)
		if err := c.compare(b, t, row, label, amount); err != nil {
			return err
		}
	}
	return nil
}

func refused(r *host.Rejection) bool { return r != nil && r.Code != host.Duplicate }

func (l *LeftOut) count(refusedByA, refusedByB bool) {
	switch {
	case refusedByA && refusedByB:
		l.RejectedByBoth++
	case refusedByA:
		l.RejectedByA++
	case refusedByB:
		l.RejectedByB++
	default:
		l.Duplicates++
	}
}

// read returns the JSON of a kept field. It is valid until the next call.
func (c *counter) read(b *pipeline.Batch, row, field int) (_ []byte, err error) {
	if c.value, err = b.Rows.AppendKept(c.value[:0], row, field); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", c.kept[field], err)
	}
	return c.value, nil
}

// meetKey notes the key of a record that is not compared, so that its label does not count as unmatched.
func (c *counter) meetKey(b *pipeline.Batch, row int) {
	if c.sink.labels != nil {
		key, _ := c.read(b, row, c.labelField) // A key that cannot be read is none.
		c.sink.labels.find(key)
	}
}

// isWarmingUp is false for a record whose time cannot be read.
func (c *counter) isWarmingUp(b *pipeline.Batch, row int) bool {
	if c.timeField < 0 {
		return false
	}
	value, _ := c.read(b, row, c.timeField)
	at, ok := c.sink.warmUp.timeOf(value)
	return ok && at.Before(c.sink.warmUp.until)
}

func (c *counter) label(b *pipeline.Batch, t *batchCounts, row int) (label truth, err error) {
	if c.labelField < 0 {
		return unlabelled, nil
	}
	value, err := c.read(b, row, c.labelField)
	if err != nil {
		return unlabelled, err
	}
	if c.sink.labels != nil {
		var isKey bool
		label, isKey = c.sink.labels.find(value)
		if !isKey {
			return unlabelled, nil
		}
	} else if label, err = c.sink.options.label(value); err != nil {
		return unlabelled, err
	}
	if label == unlabelled {
		return c.sink.options.absentLabel(), nil
	}
	t.found++
	if t.label == "" {
		t.label = human.Clip(string(value), maxQuoted)
	}
	return label, nil
}

func (c *counter) amount(b *pipeline.Batch, t *batchCounts, row int) (float64, error) {
	if c.weightField < 0 {
		return 0, nil
	}
	value, err := c.read(b, row, c.weightField)
	if err != nil {
		return 0, err
	}
	amount, present, err := readAmount(value)
	if err != nil {
		return 0, fmt.Errorf("the weight %s %w", c.kept[c.weightField], err)
	}
	t.noAmount += bit(!present)
	return amount, nil
}

func (c *counter) compare(b *pipeline.Batch, t *batchCounts, row int, label truth, amount float64) error {
	s := c.sink
	decisions := [2]host.Decision{b.Result.Decision(row), b.CandidateResult.Decision(row)}
	before, after := &decisions[0], &decisions[1]
	winners := [2]int{-1, -1}
	for i, d := range decisions {
		if d.Rule >= 0 {
			winners[i] = s.pairOf[i][d.Rule]
			t.rules[winners[i]].wins[i]++
		}
	}
	key := groupKey{same, s.decisionOf[0][before.Label], s.decisionOf[1][after.Label]}
	switch {
	case key.from != key.to:
		key.kind = otherDecision
		for _, winner := range slices.Compact(winners[:]) {
			if winner >= 0 {
				t.rules[winner].changed++
			}
		}
	case after.Matched && !before.Matched:
		key.kind = newPositive
	case before.Matched && !after.Matched:
		key.kind = lostPositive
	case winners[0] != winners[1]:
		key.kind = otherWinner
	case before.Score != after.Score || before.Band != after.Band:
		key.kind = otherScore
	}
	one, g := Count{Records: 1, Positive: bit(label == positive), Negative: bit(label == negative), Amount: amount}, t.group(key)
	one.sums[unlabelled] = exactSumOf(amount)
	one.sums[label] = one.sums[unlabelled]
	t.matched[bit(before.Matched)][bit(after.Matched)].add(one)
	for i, d := range decisions {
		if d.Matched && !s.sides[i].approves(d) {
			t.caught[i].add(one)
		}
	}
	g.add(one)
	if key.kind == same || len(g.samples) == s.options.Samples {
		return nil
	}
	sample, err := c.sample(b, row, label)
	g.samples = append(g.samples, sample)
	return err
}

func (c *counter) sample(b *pipeline.Batch, row int, label truth) (_ Sample, err error) {
	at := locate(b, row)
	sample := Sample{
		Row: at.Row, Source: at.Origin, Line: at.Line, Fields: map[string]json.RawMessage{},
		A: outcome(b.Rules, b.Result, row), B: outcome(b.Candidate, b.CandidateResult, row),
	}
	if label != unlabelled {
		sample.Positive = new(label == positive)
	}
	for _, path := range c.sink.fields {
		if path == pipeline.KeepAll {
			c.value, err = b.Rows.AppendJSON(c.value[:0], row)
		} else {
			c.value, err = b.Rows.AppendKept(c.value[:0], row, slices.Index(c.kept, path))
		}
		if err != nil {
			return sample, fmt.Errorf("%s: cannot copy %s into a sample: %w", at, path, err)
		}
		if len(c.value) > maxValue {
			sample.Fields[path], _ = json.Marshal(human.Clip(string(jsontext.Text(c.value)), maxValue-1))
		} else {
			sample.Fields[path] = slices.Clone(c.value)
		}
	}
	return sample, nil
}

func outcome(rules *host.Ruleset, result *host.Result, row int) Outcome {
	d := result.Decision(row)
	o := Outcome{
		Decision: rules.Labels()[d.Label], Score: d.Score, Band: d.Band.String(),
		FailedRules: result.AppendCaveat(nil, host.FailedRules, row), LateRules: result.AppendCaveat(nil, host.LateRules, row),
		MismatchedFields: result.AppendCaveat(nil, host.MismatchedFields, row),
	}
	if d.Rule >= 0 {
		o.Rule = rules.Rules()[d.Rule].ID
	}
	if len(rules.Outputs()) > 0 {
		o.Values = map[string]json.RawMessage{}
	}
	for i, output := range rules.Outputs() {
		if v := result.Output(i, row); v.Type != host.NestedType && len(v.Text) <= maxValue {
			o.Values[output.Name] = result.AppendOutputJSON(nil, i, row)
		}
	}
	return o
}

// countRules works on the rules' bitmaps, masked to the compared rows.
func (c *counter) countRules(b *pipeline.Batch, t *batchCounts) {
	for i, pair := range c.sink.pairs {
		matches := [2][]uint64{c.none, c.none}
		for side, result := range [...]*host.Result{b.Result, b.CandidateResult} {
			if pair[side] >= 0 {
				matches[side] = result.Matches(pair[side])
			}
		}
		rule := &t.rules[i]
		for w := range c.none {
			before, after := matches[0][w], matches[1][w]
			if before|after == 0 {
				continue
			}
			yes, no := c.rows[positive][w], c.rows[negative][w]
			compared := yes | no | c.rows[unlabelled][w]
			rule.matches[0].add(Count{Records: ones(before & compared), Positive: ones(before & yes), Negative: ones(before & no)})
			rule.matches[1].add(Count{Records: ones(after & compared), Positive: ones(after & yes), Negative: ones(after & no)})
			rule.gained += ones(after &^ before & compared)
			rule.lost += ones(before &^ after & compared)
		}
	}
}

func ones(word uint64) int64 { return int64(bits.OnesCount64(word)) }

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func locate(b *pipeline.Batch, index int) pipeline.Location { return b.Locate(index, b.RowOf(index)) }
