package plan

import (
	"fmt"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// nesting describes a text that functions within each other make of one other text and of literals.
//
// Their worst cases multiply: a dozen of replace could make gigabytes of an address, though they
// add a few letters. So once the product passes a limit, replace holds each row to that limit.
type nesting struct {
	// inner is that other text, or nil if the value is not of this kind.
	inner *value
	// factor is how many times longer the value can be, and literals adds up their bytes.
	factor   float64
	literals int
	limited  bool
}

const maxNestedGrowth = 64

var nestedTooLong = fmt.Sprintf("replace: its result would be more than %d times as long as the text and the literals that it is made from", maxNestedGrowth)

// nest returns the nesting of a function that makes its operands at most factor times longer.
func (op *application) nest(factor float64) (n nesting) {
	for _, operand := range op.operands {
		switch {
		case operand.typ != function.Text:
		case operand.isConstant():
			n.literals += len(operand.text)
		case n.inner != nil:
			return nesting{}
		default:
			n.inner, n.factor = operand, factor
		}
	}
	if n.inner == nil || n.inner.nesting.inner == nil {
		return n
	}
	before := n.inner.nesting
	n = nesting{inner: before.inner, factor: factor * before.factor, literals: n.literals + before.literals}
	if n.factor > maxNestedGrowth && op.entry == function.Replace && op.operands[2].isConstant() {
		n.factor, n.limited = maxNestedGrowth, true
	}
	return n
}

// size bounds the text of a limited value.
func (n *nesting) size() textSize {
	size := textSize{nil: float64(maxNestedGrowth * n.literals)}
	for source, bytes := range n.inner.textSize() {
		size[source] += maxNestedGrowth * bytes
	}
	return size
}

// bound returns the same for each row of the block, or nothing if the value is not limited.
func (n *nesting) bound(m *Machine) function.Bound {
	if !n.limited {
		return function.Bound{}
	}
	return function.Bound{Factor: maxNestedGrowth, Texts: m.values[n.inner.id].Texts.Column, Extra: n.literals}
}
