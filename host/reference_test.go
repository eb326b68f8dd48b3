package host_test

import (
	"cmp"
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/host/internal/function"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// interpreter is the reference for the rule language. It reads one record at a
// time, takes no short cut, and shares only the tree and the number type with
// the evaluator. A record holds nil, bool, int64, uint64, float64, float32,
// string, time.Time, []any and map[string]any.
type interpreter struct {
	file     *syntax.File
	mode     host.MismatchMode
	now      int64
	eventNow bool
	lookups  map[string][]string // the entries, by the lookup's name

	scopes     []any                // the record, then the element of each enclosing quantifier
	given      map[syntax.Field]any // the element that stands for a test's subject
	vacant     bool                 // whether some element among scopes is made up
	rule       int                  // the one being evaluated, or -1
	mismatches map[string]int       // a rule that met one, by path
	hung       failure              // what the operands of the test being evaluated hang on
	ambiguous  bool                 // whether a time was
}

// rowOutcome is all that is said of a record.
type rowOutcome struct {
	Rejected, Fatal bool
	Matched         bool
	Label, Band     string
	Score           float64
	Winner          int
	// Matches includes shadow rules; Counted does not.
	Matches, Counted, Failed []int
	Outputs                  []string
}

// expectation is an outcome with the facts behind it.
type expectation struct {
	rowOutcome
	codes      []string // the grounds for a rejection
	mismatches map[string]int
	plugins    []string // whose failure some rule depended on
}

func (in *interpreter) evaluate(record map[string]any) expectation {
	in.scopes, in.rule, in.mismatches, in.ambiguous = []any{record}, -1, map[string]int{}, false
	for _, h := range in.file.Hints {
		if f := (syntax.Field{Path: h.Path}); h.Required && in.value(f) == nil {
			in.mismatch(&f)
		}
	}
	e := expectation{mismatches: in.mismatches}
	reject := func(code string, fatal bool) {
		e.codes, e.Rejected, e.Fatal = append(e.codes, code), true, e.Fatal || fatal
	}
	failedPlugins := map[string]bool{}
	var undecided []int
	for i, r := range in.file.Rules {
		in.rule = i
		holds, answer := in.condition(r.Condition).isTrue, syntax.NoMatch
		for _, p := range holds.hangsOn {
			answer, failedPlugins[p.Name] = max(answer, p.OnError), true
		}
		switch {
		case holds.hangsOn == nil || r.Shadow:
		case answer == syntax.Fail:
			reject("PLUGIN_FAILED", true)
		case answer == syntax.DeadLetter:
			e.Failed, undecided = append(e.Failed, i), append(undecided, i)
		default:
			e.Failed, holds.certain = append(e.Failed, i), answer == syntax.Match
		}
		if holds.certain {
			e.Matches = append(e.Matches, i)
		}
	}
	if len(in.labels(e.Matches, undecided)) > 1 {
		reject("PLUGIN_FAILED", false)
	}
	for _, output := range in.file.Outputs {
		v := in.typed(output.Value, function.Any)
		failed, _ := v.(failure)
		for _, p := range failed {
			failedPlugins[p.Name] = true
			if p.OnError == syntax.Fail {
				reject("PLUGIN_FAILED", true)
			}
		}
		e.Outputs = append(e.Outputs, outputText(v, in.typeOf(output.Value)))
	}
	e.plugins = slices.Sorted(maps.Keys(failedPlugins))
	if in.ambiguous {
		e = expectation{mismatches: in.mismatches}
		reject("AMBIGUOUS_TIME", false)
	}
	if len(in.mismatches) > 0 && (in.mode == host.DeadLetterOnTypeError || in.mode == host.FailOnTypeError) {
		// No rule is asked about this record, so none depends on a plugin.
		e = expectation{mismatches: in.mismatches}
		reject("FIELD_TYPE_COERCION_FAILED", in.mode == host.FailOnTypeError)
	}
	if e.Rejected {
		e.rowOutcome = rowOutcome{Rejected: true, Fatal: e.Fatal}
	} else {
		in.decide(&e.rowOutcome)
	}
	return e
}

// labels returns the labels that a record can get when some rules match, and others
// may. It tries every choice among the first few of those, and the rest one by one.
func (in *interpreter) labels(matches, undecided []int) map[string]bool {
	const most = 4
	labels := map[string]bool{}
	try := func(more ...int) {
		o := rowOutcome{Matches: slices.Concat(matches, more)}
		in.decide(&o)
		labels[o.Label] = true
	}
	for choice := range 1 << min(len(undecided), most) {
		var chosen []int
		for i, rule := range undecided {
			if choice>>i&1 != 0 {
				chosen = append(chosen, rule)
			}
		}
		try(chosen...)
	}
	for _, rule := range undecided[min(len(undecided), most):] {
		try(rule)
	}
	return labels
}

// rank leaves room around each listed label for the actions that are not listed.
func (in *interpreter) rank(label string, action syntax.Action) int {
	const room = 10
	if i := slices.Index(in.file.Precedence, label); i >= 0 {
		return i * room
	}
	for milder := int(action); milder >= 0; milder-- {
		if i := slices.Index(in.file.Precedence, syntax.Action(milder).Label()); i >= 0 {
			return i*room + int(action) - milder
		}
	}
	for harsher := action; harsher <= syntax.Block; harsher++ {
		if i := slices.Index(in.file.Precedence, harsher.Label()); i >= 0 {
			return i*room - int(harsher-action)
		}
	}
	return len(in.file.Precedence)*room + int(action)
}

func (in *interpreter) decide(o *rowOutcome) {
	f := in.file
	var contenders, approvals []int
	rules := slices.Clone(f.Rules)
	match := func(i int) {
		r := rules[i]
		o.Matched, o.Counted = true, append(o.Counted, i)
		o.Score += r.Weight
		if r.ScoreCap > 0 {
			o.Score = min(o.Score, r.ScoreCap)
		}
		if in.rank(r.Label, r.Action) >= in.rank(f.Default, syntax.Approve) {
			contenders = append(contenders, i)
		} else if r.Action == syntax.Approve {
			approvals = append(approvals, i)
		}
	}
	for _, i := range o.Matches {
		if !rules[i].Shadow {
			match(i)
		}
	}
	// Each threshold that is reached is a rule of its own, and all are reported as one.
	counted := len(o.Counted)
	for _, t := range f.Thresholds {
		if o.Score > t.Score-1e-9 {
			rules = append(rules, &syntax.Rule{Action: t.Action, Label: t.Action.Label()})
			match(len(rules) - 1)
		}
	}
	if len(o.Counted) > counted {
		o.Counted, o.Matches = o.Counted[:counted+1], append(o.Matches, len(f.Rules))
	}
	if contenders == nil {
		contenders = approvals
	}
	o.Winner, o.Label = -1, f.Default
	action := f.Default
	if contenders != nil {
		o.Winner = slices.MaxFunc(contenders, func(i, j int) int {
			a, b := rules[i], rules[j]
			return cmp.Or(in.rank(a.Label, a.Action)-in.rank(b.Label, b.Action),
				cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Priority, b.Priority), j-i)
		})
		o.Label, action = rules[o.Winner].Label, rules[o.Winner].Action.Label()
		o.Winner = min(o.Winner, len(f.Rules))
	}
	switch {
	case action == "BLOCK" || o.Score >= f.High:
		o.Band = "HIGH"
	case action == "REVIEW" || o.Score >= f.Medium:
		o.Band = "MEDIUM"
	default:
		o.Band = "LOW"
	}
}

// claim is a statement that is certain, ruled out, or hangs on failed plugin calls.
type claim struct {
	certain bool
	hangsOn []*syntax.Plugin
}

func anyClaim(a, b claim) claim {
	if a.certain || b.certain {
		return claim{certain: true}
	}
	return claim{hangsOn: slices.Concat(a.hangsOn, b.hangsOn)}
}

func bothClaims(a, b claim) claim {
	if !a.certain && a.hangsOn == nil || !b.certain && b.hangsOn == nil {
		return claim{}
	}
	return claim{a.certain && b.certain, slices.Concat(a.hangsOn, b.hangsOn)}
}

// truth is a condition's value. Its zero value is unknown.
type truth struct{ isTrue, isFalse claim }

func truthOf(holds, known bool) truth {
	return truth{claim{certain: known && holds}, claim{certain: known && !holds}}
}

func undecided(failed []*syntax.Plugin) truth {
	return truth{claim{hangsOn: failed}, claim{hangsOn: failed}}
}

func (t truth) not() truth { return truth{t.isFalse, t.isTrue} }

func (t truth) and(u truth) truth {
	return truth{bothClaims(t.isTrue, u.isTrue), anyClaim(t.isFalse, u.isFalse)}
}

func (t truth) or(u truth) truth { return t.not().and(u.not()).not() }

// orFalse turns unknown into false.
func (t truth) orFalse() truth {
	return truth{t.isTrue, claim{!t.isTrue.certain && t.isTrue.hangsOn == nil, t.isTrue.hangsOn}}
}
