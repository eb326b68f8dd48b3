package watch

import (
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// Inline renders the batch of an inline call, with an entry for each record, numbered
// from 0. Unless the work is a dry run, it also samples it. Its runner counts
// into [Job.Ledger].
func (j *Job) Inline(revision int, b *pipeline.Batch) (_ []spec.Decision, err error) {
	decisions := make([]spec.Decision, b.Records)
	for index, row := range b.Decided {
		decisions[row-b.FirstRow], err = decisionAt(b, index, row-b.FirstRow)
		if err != nil {
			return nil, err
		}
	}
	for _, repeat := range b.Repeats {
		decisions[repeat.Row-b.FirstRow] = spec.Decision{Row: repeat.Row - b.FirstRow, Duplicate: true}
	}
	for i := range b.Faults {
		d := faultAt(&b.Faults[i])
		d.Row -= b.FirstRow
		decisions[d.Row] = d
	}
	if !b.Work.DryRun && b.Records > 0 {
		summary := j.summarize(revision, b)
		for i := range summary.samples {
			summary.samples[i].Origin = "evaluate"
		}
		j.record(summary)
	}
	return decisions, nil
}

func decisionAt(b *pipeline.Batch, index int, row int64) (_ spec.Decision, err error) {
	d, rules := b.Result.Decision(index), b.Rules.Rules()
	out := spec.Decision{Row: row, Matched: d.Matched, Decision: b.Rules.Labels()[d.Label], Score: d.Score, RiskBand: d.Band.String(), Timer: b.OfTimers()}
	if d.Rule >= 0 {
		out.WinningRuleID = rules[d.Rule].ID
	}
	var scratch [32]int
	if d.Matched {
		for _, rule := range b.Result.AppendMatchedRules(scratch[:0], index) {
			out.MatchedRules = append(out.MatchedRules, rules[rule].ID)
		}
	}
	for c, names := range caveatsOf(&out) {
		*names = b.Result.AppendCaveat(nil, host.Caveat(c), index)
	}
	if len(b.Rules.Outputs()) > 0 {
		out.Values, err = b.AppendValues(nil, index)
	}
	return out, err
}

func caveatsOf(d *spec.Decision) [host.Caveats]*[]string {
	return [...]*[]string{host.FailedRules: &d.FailedRules, host.LateRules: &d.LateRules, host.MismatchedFields: &d.MismatchedFields}
}

func faultAt(f *pipeline.Fault) spec.Decision {
	return spec.Decision{Row: f.Row, Error: &spec.Fault{Code: f.Code, Field: f.Field, Reason: human.Clip(f.Reason, maxLineBytes)}}
}
