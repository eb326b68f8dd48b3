package output

import (
	"slices"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// timersKey holds the timers in the modes that list rows by decision or by rule.
const timersKey = "timers"

// PatternTotals are the keys that a run's totals gain from rules with absent or suppress.
type PatternTotals struct {
	Timers      int64 `json:"timers"`
	OpenWaits   int64 `json:"open_waits"`
	LateExpects int64 `json:"late_expects"`
	Suppressed  int64 `json:"suppressed"`
}

// NewPatternTotals returns nil if there is nothing to count. rules may be nil.
func NewPatternTotals(rules *host.Ruleset, t *pipeline.Totals) *PatternTotals {
	totals := PatternTotals{t.Timers, t.OpenWaits, t.LateExpects, t.Suppressed}
	counts := func(w host.Window) bool { return w.Function == "absent" || w.Function == "suppress" }
	if totals == (PatternTotals{}) && (rules == nil || !slices.ContainsFunc(rules.Windows(), counts)) {
		return nil
	}
	return &totals
}

// encodeTimer renders the current decision as that of the record which opened the wait.
func (e *messageEncoder) encodeTimer(out *pipeline.Output) (err error) {
	if e.key >= 0 {
		if err := e.addKey(out); err != nil {
			return err
		}
	}
	dst := out.Data
	if e.Mode == Events {
		dst, err = e.appendEventWithValues(dst)
	} else {
		opener, own := e.opener(), e.log
		e.nameOrigin(opener.Log)
		dst = strconv.AppendInt(append(dst, `{"batch_row":`...), opener.BatchRow, 10)
		dst = appendOffset(append(append(dst, e.verdict()...), e.origin...), e.location())
		e.nameOrigin(own)
		if opener.Index >= 0 {
			dst = strconv.AppendInt(append(dst, `,"index":`...), opener.Index, 10)
		}
		dst, err = e.appendDetails(dst)
		dst = append(dst, '}')
	}
	out.Data = append(dst, '\n')
	out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: e.labels[e.decision.Label], Message: e.location().Message})
	return err
}

// encodeGroupsApart sums up the records, and then the timers.
func (e *messageEncoder) encodeGroupsApart(b *pipeline.Batch, out *pipeline.Output) error {
	if b.Timers == nil {
		return e.encodeGroups(b, out)
	}
	records := *b
	records.Timers = nil
	if err := e.encodeGroups(&records, out); err != nil {
		return err
	}
	return e.encodeGroups(b.Timers, out)
}

// appendTimerRows adds, for each rule with timers, the row numbers of the records that opened the waits.
func (e *bitmaskEncoder) appendTimerRows(dst []byte, timers *pipeline.Batch) []byte {
	if timers == nil {
		return dst
	}
	rows := make([][]byte, len(e.rules))
	for index, row := range timers.Decided {
		e.matched = timers.Result.AppendMatchedRules(e.matched[:0], index)
		for _, rule := range e.matched {
			rows[rule] = append(strconv.AppendInt(rows[rule], row, 10), ',')
		}
	}
	dst = append(dst, `,"`+timersKey+`":{`...)
	for rule, list := range rows {
		if list != nil {
			dst = append(jsontext.Close(append(append(appendKey(dst, e.rules[rule].ID), '['), list...), ']'), ',')
		}
	}
	return jsontext.Close(dst, '}')
}
