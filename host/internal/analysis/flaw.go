package analysis

import (
	"reflect"
	"slices"

	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Defect is the kind of a Flaw.
type Defect uint8

// The defects.
const (
	// Never says that no record matches the rule.
	Never Defect = iota
	// Negative is Never, because the rule needs a count, length or distance below 0.
	Negative
	// Itself is Never, because the rule needs a value to differ from itself.
	Itself
	// OnlyArrays says that a record matches only if some field is an array.
	OnlyArrays
	// Duplicate says that Other, an earlier rule, has the same condition.
	Duplicate
	// Beaten says that Other outranks the rule, and matches every record that it does.
	Beaten
	// Unchecked says that the work ran out at this rule.
	Unchecked
)

// Flaw is a proven fault of a rule. A rule has at most one.
type Flaw struct {
	Defect Defect
	// Rule and Other index File.Rules. Other is -1 where no other rule has a part.
	Rule, Other int
	// Field is one whose tests cannot be passed, or "".
	Field string
}

// The limits on the prover's steps, of some nanoseconds each.
const (
	stepsPerRule = 2_000_000
	stepsPerFile = 1_000_000_000
)

// Prove returns the flaws that it can prove, in file order. Contenders are the
// rules that can win, the strongest first.
func Prove(f *syntax.File, contenders []int) (flaws []Flaw) {
	b := newBuilder()
	formulas, places := make([]*formula, len(f.Rules)), make([]int, len(f.Rules))
	for i, rule := range f.Rules {
		formulas[i] = b.formula(rule.Condition, false)
	}
	var rivals []rival
	for _, i := range contenders {
		places[i] = len(rivals)
		if !settledBy(f.Rules[i], syntax.NoMatch) && f.Rules[i].Suppress == nil {
			r := rival{needs: formulas[i].needs, condition: formulas[i], demands: formulas[i].conjuncts(), rule: i}
			for _, term := range r.demands {
				r.ids = append(r.ids, term.id)
			}
			rivals = append(rivals, r)
		}
	}
	refused := make([]*formula, len(b.formulas))
	first, left := map[*formula]int{}, stepsPerFile
	for i, own := range formulas {
		if left <= 0 {
			return append(flaws, Flaw{Unchecked, i, -1, ""})
		}
		p := &prover{steps: stepsPerRule}
		// A rule that has suppress alerts beside one that decides, which may have the same condition.
		alerts := f.Rules[i].Suppress != nil
		earlier, repeated := first[own]
		if !repeated && !alerts {
			first[own] = i
		}
		// on_error: match makes a rule match where its condition does not.
		exact := !settledBy(f.Rules[i], syntax.Match)
		if defect, dead := p.dead(own); exact && dead {
			flaws = append(flaws, Flaw{defect, i, -1, p.field()})
		} else if repeated && !alerts {
			flaws = append(flaws, Flaw{Duplicate, i, earlier, ""})
		} else if other := p.beater(own, rivals[:places[i]], refused); exact && other >= 0 && !alerts && !f.Rules[i].IsAbsent() {
			flaws = append(flaws, Flaw{Beaten, i, other, ""})
		}
		left -= stepsPerRule - p.steps
	}
	return flaws
}

// rival is a rule that can win, and that matches wherever its condition is true.
type rival struct {
	needs     uint64
	condition *formula
	demands   []*formula
	// ids are those of demands. Most rivals are refused by them, without a look at the formulas.
	ids  []int
	rule int
}

func (f *formula) conjuncts() []*formula {
	if f.atom == nil && !f.or {
		return f.terms
	}
	return []*formula{f}
}

func (p *prover) dead(f *formula) (Defect, bool) {
	if p.never(f) {
		if p.clash != nil {
			return p.clash.defect, true
		}
		return Never, true
	}
	p.scalars, p.clash = true, nil
	defer func() { p.scalars = false }()
	return OnlyArrays, p.never(f)
}

func (p *prover) field() string {
	if p.clash == nil {
		return ""
	}
	return p.clash.name
}

// beater returns the first rival that matches wherever f is true, or -1. It leaves
// out those with the same condition, which are reported as duplicates. Rivals
// share many terms, so refused holds, by id, the last f that did not imply each.
func (p *prover) beater(f *formula, rivals []rival, refused []*formula) int {
	isRefused := func(id int) bool { return refused[id] == f }
	follows := func(term *formula) bool {
		if !p.implies(f, term) {
			refused[term.id] = f
		}
		return !isRefused(term.id)
	}
	p.step(len(rivals) / 8)
	for i := range rivals {
		if r := &rivals[i]; r.needs&^f.mentions == 0 && r.condition != f && !slices.ContainsFunc(r.ids, isRefused) && every(r.demands, follows) {
			return r.rule
		}
	}
	return -1
}

// settledBy reports whether a failed plugin call can give the rule this answer.
func settledBy(rule *syntax.Rule, answer syntax.OnError) (found bool) {
	visit(reflect.ValueOf(rule.Condition), nil, func(node any, _ []string) {
		if plugin, ok := node.(*syntax.Plugin); ok && plugin.OnError == answer {
			found = true
		}
	})
	return found
}

// Readers returns the rules that read each field, in file order. A field inside
// the elements of an array is written items[].price.
func Readers(f *syntax.File) map[string][]int {
	readers := map[string][]int{}
	for i, rule := range f.Rules {
		visit(reflect.ValueOf([]any{rule.Condition, rule.Suppress}), nil, func(node any, arrays []string) {
			if field, ok := node.(syntax.Field); ok {
				name := syntax.ArrayName(fullName(field, arrays))
				if rules := readers[name]; name != "" && (rules == nil || rules[len(rules)-1] != i) {
					readers[name] = append(rules, i)
				}
			}
		})
	}
	return readers
}

func fullName(f syntax.Field, arrays []string) string {
	if f.Depth == 0 {
		return f.Path
	}
	return syntax.Join(arrays[f.Depth-1]+syntax.Each, f.Path)
}

// visit calls see with each Field, *Plugin and *Window under v, and with the names of the
// arrays of the quantifiers around it.
func visit(v reflect.Value, arrays []string, see func(node any, arrays []string)) {
	if !v.IsValid() || !v.CanInterface() {
		return
	}
	switch node := v.Interface().(type) {
	case syntax.Field, *syntax.Plugin:
		see(node, arrays)
		return
	case *syntax.Window:
		// A member of an interface type is met twice, as that and as what it holds.
		if node != nil && v.Kind() == reflect.Pointer {
			see(node, arrays)
		}
	case *syntax.Quantifier:
		see(node.Field, arrays)
		visit(reflect.ValueOf(node.Where), append(slices.Clip(arrays), fullName(node.Field, arrays)), see)
		return
	case *syntax.Named:
		visit(reflect.ValueOf(node.Value.Expr), nil, see)
		return
	case syntax.Pos, []syntax.Literal, []float64, *function.Entry:
		return
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		visit(v.Elem(), arrays, see)
	case reflect.Slice:
		for i := range v.Len() {
			visit(v.Index(i), arrays, see)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			visit(v.Field(i), arrays, see)
		}
	}
}
