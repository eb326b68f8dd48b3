package output

import (
	"encoding/hex"
	"encoding/json"
	"maps"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
)

// mismatchCode is the error code of a value of the wrong type.
const mismatchCode = "FIELD_TYPE_COERCION_FAILED"

// reportWriter prints nothing until the end, and then one JSON value.
type reportWriter struct {
	printer *Printer
	start   time.Time
	report  func(rules *host.Ruleset, stats *pipeline.Stats, elapsed time.Duration) any
}

func closingLine(report func(*host.Ruleset, *pipeline.Stats, time.Duration) any) func(*Printer) writer {
	return func(p *Printer) writer { return reportWriter{p, time.Now(), report} }
}

func (reportWriter) write(*pipeline.Output) error { return nil }

func (w reportWriter) finish(stats *pipeline.Stats) error {
	encoder := json.NewEncoder(w.printer.to)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(w.report(w.printer.rules, stats, time.Since(w.start)))
}

func ruleCounts(rules *host.Ruleset, stats *pipeline.Stats, _ time.Duration) any {
	counts := map[string]int64{}
	for _, rule := range rules.Rules() {
		counts[rule.ID] = 0
	}
	maps.Copy(counts, stats.RuleMatches)
	return counts
}

// summary has BlazeRules' keys with their meanings there, and then Totals.
type summary struct {
	Batches   int64 `json:"batches"`
	Decided   int64 `json:"records"`
	Matched   int64 `json:"matched_records"`
	Processed int64 `json:"messages_processed"`
	Rejected  int64 `json:"messages_skipped"`
	Rules     int   `json:"rule_match_count_entries"`
	// The stages that are never set have no counterpart here.
	Timing struct {
		Decode       float64 `json:"transpose"`
		DictEncode   float64 `json:"dict_encode"`
		WindowRead   float64 `json:"window_read"`
		WindowInject float64 `json:"window_inject"`
		WindowWrite  float64 `json:"window_write"`
		ModelScore   float64 `json:"model_score"`
		KernelBind   float64 `json:"kernel_bind"`
		Evaluate     float64 `json:"evaluation"`
		Encode       float64 `json:"result_assemble"`
		Total        float64 `json:"total"`
	} `json:"timing_ms"`
	Errors map[string]int64 `json:"error_counts"`
	Totals struct {
		Records    int64 `json:"records"`
		Decided    int64 `json:"decided"`
		Rejected   int64 `json:"rejected"`
		Skipped    int64 `json:"skipped"`
		Duplicates int64 `json:"duplicates,omitempty"`
		*PatternTotals
	} `json:"totals"`
}

func summarize(rules *host.Ruleset, stats *pipeline.Stats, elapsed time.Duration) any {
	s := summary{
		Batches: stats.Batches, Decided: stats.Decided, Matched: stats.Matched,
		Processed: stats.Records, Rejected: stats.Rejected, Rules: len(rules.Rules()),
		Errors: map[string]int64{},
	}
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	s.Timing.Decode, s.Timing.Evaluate = ms(stats.Decode), ms(stats.Evaluate-stats.Windows-stats.Models)
	s.Timing.WindowWrite, s.Timing.ModelScore = ms(stats.Windows), ms(stats.Models)
	s.Timing.Encode, s.Timing.Total = ms(stats.Encode), ms(elapsed)
	s.Totals.Records, s.Totals.Decided = stats.Records, stats.Decided
	s.Totals.Rejected, s.Totals.Skipped, s.Totals.Duplicates = stats.Rejected, stats.Skipped, stats.Duplicates
	s.Totals.PatternTotals = NewPatternTotals(rules, &stats.Totals)
	maps.Copy(s.Errors, stats.Faults)
	// A mismatch counts once a value, whether or not its record was rejected.
	var mismatches int64
	for _, m := range stats.Mismatches {
		mismatches += m.Count
	}
	if mismatches > 0 {
		s.Errors[mismatchCode] = mismatches
	}
	return s
}

// bitmaskEncoder renders a line for each batch. Bit i stands for the batch's
// record i, so a rejected record holds its place with a zero.
type bitmaskEncoder struct {
	*selection
	mask []byte
}

func newBitmaskEncoder(s *selection) pipeline.Encoder { return &bitmaskEncoder{selection: s} }

func (e *bitmaskEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if b.Records == 0 && b.Timers == nil {
		return nil
	}
	dst := strconv.AppendInt(append(out.Data, `{"batch":`...), b.Number, 10)
	dst = strconv.AppendInt(append(dst, `,"records":`...), int64(b.Records), 10)
	dst = append(dst, `,"bitmasks":{`...)
	for i, rule := range e.rules {
		dst = append(jsontext.AppendString(appendComma(dst, i), rule.ID), `:"`...)
		dst = append(hex.AppendEncode(dst, e.spread(b, b.Result.Matches(i))), '"')
	}
	var caveats byCaveat[[]byte]
	for index, row := range b.Decided {
		if b.Result.HasCaveats(index) {
			e.current = current{batch: b, index: index, row: row}
			caveats.update(e.selection, e.markRecord)
		}
	}
	dst = caveats.appendObjects(append(dst, '}'), func(dst, mask []byte) []byte {
		return append(hex.AppendEncode(append(dst, '"'), mask), '"')
	})
	out.Data = append(e.appendTimerRows(dst, b.Timers), '}', '\n')
	return nil
}

// markRecord sets the current record's bit in a mask, which may be nil.
func (e *bitmaskEncoder) markRecord(mask []byte) []byte {
	if mask == nil {
		mask = make([]byte, (e.batch.Records+7)/8)
	}
	record := e.row - e.batch.FirstRow
	mask[record/8] |= 1 << (record % 8)
	return mask
}

// spread moves bits from their indexes in the result to those of their records.
func (e *bitmaskEncoder) spread(b *pipeline.Batch, words []uint64) []byte {
	e.mask = append(e.mask[:0], make([]byte, (b.Records+7)/8)...)
	if len(b.Faults) == 0 {
		for i := range e.mask {
			e.mask[i] = byte(words[i/8] >> (i % 8 * 8))
		}
		return e.mask
	}
	for i, row := range b.Decided {
		record := row - b.FirstRow
		e.mask[record/8] |= byte(words[i/64]>>(i%64)&1) << (record % 8)
	}
	return e.mask
}
