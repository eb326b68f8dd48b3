package backtest

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/codecs/human"
)

// readAmount reads the size of an amount from its JSON. A refund weighs as much as a payment.
func readAmount(value []byte) (amount float64, present bool, err error) {
	text := textOf(value)
	if len(text) == 0 {
		return 0, false, nil
	}
	// The bound keeps every sum finite, and refuses NaN.
	if amount, err = strconv.ParseFloat(string(text), 64); err != nil || !(math.Abs(amount) <= 1e100) {
		return 0, false, fmt.Errorf("is %s, which is no amount", human.Clip(string(value), maxQuoted))
	}
	return math.Abs(amount), true, nil
}

// exactSum adds amounts of six decimals without rounding, so that it does not depend on how
// they are cut into batches. Past 2^53 whole units it does round.
type exactSum struct {
	whole      float64
	millionths int64
}

func exactSumOf(amount float64) exactSum {
	whole, fraction := math.Modf(amount)
	return exactSum{whole, int64(math.Round(fraction * 1e6))}
}

// add returns the new sum.
func (s *exactSum) add(t exactSum) float64 {
	millionths := s.millionths + t.millionths
	s.whole, s.millionths = s.whole+t.whole+float64(millionths/1e6), millionths%1e6
	if s.whole < 1<<53/1e6-1 {
		// One division gives the number that is nearest to the decimal.
		return (s.whole*1e6 + float64(s.millionths)) / 1e6
	}
	return s.whole + float64(s.millionths)/1e6
}

// weigh works out the figures by amount.
func (s *sink) weigh(r *Result, all Count) *Weighted {
	w := &Weighted{Column: s.options.WeightColumn, Missing: s.total.noAmount, All: all, CaughtA: s.total.caught[0], CaughtB: s.total.caught[1]}
	for _, cell := range r.Matrix {
		if cell.From != cell.To {
			w.Changed.add(cell.Count)
		}
	}
	ratio := func(part, whole float64) *float64 {
		if whole == 0 {
			return nil
		}
		return new(part / whole)
	}
	a, b := w.CaughtA, w.CaughtB
	w.PrecisionA, w.RecallA = ratio(a.PositiveAmount, a.PositiveAmount+a.NegativeAmount), ratio(a.PositiveAmount, all.PositiveAmount)
	w.PrecisionB, w.RecallB = ratio(b.PositiveAmount, b.PositiveAmount+b.NegativeAmount), ratio(b.PositiveAmount, all.PositiveAmount)
	return w
}

// amount gives a sum to two decimals, with its digits grouped.
func amount(sum float64) string {
	whole, cents, _ := strings.Cut(strconv.FormatFloat(sum, 'f', 2, 64), ".")
	return grouped(whole) + "." + cents
}

// amountRows gives the figures by amount, each as its name, A, B and the change.
func (r *Result) amountRows() [][4]string {
	w := r.Weighted
	if w == nil {
		return nil
	}
	sums := func(name string, a, b float64) [4]string {
		return [4]string{name, amount(a), amount(b), [...]string{"−", "", "+"}[1+cmp.Compare(b, a)] + amount(math.Abs(b-a))}
	}
	shares := func(name string, a, b *float64) [4]string {
		return [4]string{name, maybePercent(a), maybePercent(b), points(a, b)}
	}
	a, b := w.CaughtA, w.CaughtB
	rows := [][4]string{sums(w.Column+" caught", a.Amount, b.Amount)}
	if r.Labels != nil {
		rows = append(rows,
			sums(w.Column+" rightly caught", a.PositiveAmount, b.PositiveAmount), sums(w.Column+" in false alarms", a.NegativeAmount, b.NegativeAmount),
			shares("precision by "+w.Column, w.PrecisionA, w.PrecisionB), shares("recall by "+w.Column, w.RecallA, w.RecallB))
	}
	return rows
}
