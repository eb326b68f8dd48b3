package syntax

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// Identity says what a window means. Each text stands for one part of the resolved tree,
// whatever it is named and however it is written. Saved state is found by these texts,
// so they must stay the same in every release.
type Identity struct {
	// Entity stands for the entities, and Records for those with the time field and the where.
	Entity, Records string
	// Value and Divisor are empty where the function has none.
	Value, Divisor string
	// State stands for all that decides what the window holds, which min_count does not.
	State string
	// Windows are those that it reads, of which the first InEntity name its entity.
	Windows  []*Window
	InEntity int
}

// IdentityOf returns the identity of one of the file's windows.
func (f *File) IdentityOf(w *Window) Identity { return (&signer{file: f}).identity(w) }

// MeaningOf returns a digest of a condition. Unlike an identity, it covers what the lookups hold.
func (f *File) MeaningOf(c Cond) string { return (&signer{file: f, contents: true}).cond(c, false) }

func (s *signer) identity(w *Window) Identity {
	if w.Steps != nil {
		return s.patternIdentity(w)
	}
	id := Identity{Entity: s.entity(w.Entity)}
	id.InEntity = len(s.windows)
	id.Records = sign("records", s.file.TimeField, id.Entity, s.cond(w.Where, false))
	id.Value, id.Divisor = s.expr(w.Value), s.expr(w.Divisor)
	if w.Picks() {
		// What is kept as one type cannot be read as another.
		id.Value = sign("as", id.Value, w.Result.String())
	}
	id.State = sign("window", w.Function.Name, id.Records, id.Value, id.Divisor, fmt.Sprint(w.Seconds, w.IncludeCurrent))
	id.Windows = s.windows
	return id
}

// signer spells trees in one way, and collects the windows that it meets.
type signer struct {
	file    *File
	windows []*Window
	// contents says that a lookup stands for what it holds, and not for its name.
	contents bool
}

func (s *signer) lookup(l *Lookup) string {
	if !s.contents {
		return l.Name
	}
	return sign("contents", l.Digest, l.Column, l.Expires, fmt.Sprint(l.Kind, l.Match, l.Decimal))
}

// sign returns a digest, so that a part is no longer for being deep.
func sign(name string, parts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %x", name, parts))
	return string(sum[:])
}

// signSet is sign for parts whose order and repeats mean nothing.
func signSet(name string, parts ...string) string {
	slices.Sort(parts)
	return sign(name, slices.Compact(parts)...)
}

// cond moves a negation down to the tests.
func (s *signer) cond(c Cond, negated bool) string {
	c, negated = bare(c, negated)
	switch c := c.(type) {
	case nil:
		return ""
	case *Const:
		return sign("const", fmt.Sprint(c.Value != negated))
	case *And, *Or:
		_, all := c.(*And)
		terms := s.terms(nil, c, negated, all != negated)
		if len(terms) == 1 {
			return terms[0]
		}
		return signSet(pick(all != negated, "or", "and"), terms...)
	}
	if negated {
		return sign("not", s.test(c))
	}
	return s.test(c)
}

// bare returns a condition without the names and negations around it.
func bare(c Cond, negated bool) (Cond, bool) {
	switch c := c.(type) {
	case *Named:
		return bare(c.Value.Cond, negated)
	case *Not:
		return bare(c.Term, !negated)
	}
	return c, negated
}

// terms appends those of a conjunction or a disjunction, however they are grouped.
func (s *signer) terms(terms []string, c Cond, negated, conjunction bool) []string {
	c, negated = bare(c, negated)
	var inner []Cond
	if and, ok := c.(*And); ok && (conjunction != negated || len(and.Terms) == 1) {
		inner = and.Terms
	} else if or, ok := c.(*Or); ok && (conjunction == negated || len(or.Terms) == 1) {
		inner = or.Terms
	} else {
		return append(terms, s.cond(c, negated))
	}
	for _, term := range inner {
		terms = s.terms(terms, term, negated, conjunction)
	}
	return terms
}

func (s *signer) test(c Cond) string {
	switch c := c.(type) {
	case *Compare:
		left, right := s.number(c.Left), s.number(c.Right)
		switch c.Order {
		case Equal:
			return signSet("=", left, right)
		case Greater, GreaterEqual:
			left, right = right, left
		}
		return sign(pick(c.Order == Less || c.Order == Greater, "<=", "<"), left, right)
	case *Same:
		return signSet("same", s.expr(c.Left), s.expr(c.Right))
	case *In:
		var values []string
		for i := range c.Values {
			values = append(values, s.expr(&c.Values[i]))
		}
		return sign("in", s.expr(c.Value), signSet(pick(c.All, "any", "all"), values...))
	case *IsNull:
		return sign("null", s.expr(c.Value))
	case *IsEmpty:
		return sign("empty", s.expr(c.Value))
	case *Text:
		return sign([...]string{Contains: "contains", HasPrefix: "prefix", HasSuffix: "suffix", EqualFold: "fold"}[c.Op], s.expr(c.Value), c.Text)
	case *Regex:
		return sign("regex", s.expr(c.Value), c.Pattern.String())
	case *Flags:
		return sign("flags", s.expr(c.Value), fmt.Sprint(c.Mask, c.All))
	case *Subnet:
		return sign("subnet", s.expr(c.Value), c.Prefix.String())
	case *InLookup:
		return sign("lookup", s.expr(c.Value), s.lookup(c.Lookup))
	case *WithinLast:
		return sign("recent", s.expr(c.Value), fmt.Sprint(c.Millis))
	case *Quantifier:
		return sign(pick(c.All, "some", "every"), s.expr(&c.Field), s.cond(c.Where, false))
	case Expr:
		return s.expr(c)
	}
	panic(fmt.Sprintf("syntax: no identity for %T", c))
}

// number is expr for an operand that is read as a number, where a literal's spelling means nothing.
func (s *signer) number(e Expr) string {
	if l, ok := e.(*Literal); ok && l.IsNumber {
		return sign("number", l.Number.String())
	}
	return s.expr(e)
}

func (s *signer) exprs(all []Expr) (parts []string) {
	for _, e := range all {
		parts = append(parts, s.expr(e))
	}
	return parts
}

func (s *signer) expr(e Expr) string {
	switch e := Definition(e).(type) {
	case nil:
		return ""
	case *Field:
		return sign("field", e.Path, fmt.Sprint(e.Depth))
	case *Literal:
		return sign("literal", pick(e.IsBool, e.Text, strings.ToLower(e.Text)), fmt.Sprint(e.IsNumber, e.IsBool))
	case *Time:
		return sign("time", s.expr(e.Value))
	case *Apply:
		return s.apply(e)
	case *Choice:
		var parts []string
		for _, b := range e.Branches {
			parts = append(parts, s.cond(b.When, false), s.expr(b.Value))
		}
		return sign("choice", parts...)
	case *Truth:
		return s.cond(e.Cond, false)
	case *Call:
		return sign("call", append(s.exprs(e.Args), e.Plugin.Name, e.Function)...)
	case *Cell:
		return sign("cell", s.lookup(e.Lookup), s.expr(e.Key), strings.ToLower(e.Column))
	case *Vector:
		metric := [...]string{Cosine: "cosine", Euclidean: "l2", Dot: "dot"}[e.Metric]
		return sign("vector", append(s.exprs(e.Dims), s.expr(&e.Field), metric, fmt.Sprint(e.Reference))...)
	case *Model:
		return sign("model", append(s.exprs(e.Features), e.Name, e.Class, fmt.Sprint(e.Output))...)
	case *Window:
		s.windows = append(s.windows, e)
		inner := &signer{file: s.file, contents: s.contents}
		return sign("answer", inner.identity(e).State, fmt.Sprint(e.MinCount))
	}
	panic(fmt.Sprintf("syntax: no identity for %T", e))
}

func (s *signer) apply(a *Apply) string {
	parts := []string{a.Function.Name, fmt.Sprint(a.Single)}
	for i, arg := range a.Args {
		switch a.Function.Param(i).Type {
		case function.Number:
			parts = append(parts, s.number(arg))
		case function.Time:
			parts = append(parts, s.number(arg), s.file.Zone.String())
		default:
			parts = append(parts, s.expr(arg))
		}
	}
	return sign("apply", parts...)
}
