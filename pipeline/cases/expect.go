package cases

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/reasons"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
)

// vocabulary is what an expectation may name.
type vocabulary struct {
	rules                  []host.Rule
	labels, fields, values []string
}

// check is one key of an expect.
type check struct {
	key, want string
	// value names the value that it is about, if any.
	value string
	// test returns what the event gave, and the rules that best show why.
	test func(x *host.Explanation) (ok bool, got string, rules []string)
}

var (
	expectKeys = []string{
		"decision", "matched_rules", "not_matched", "shadow_rules", "winning_rule_id", "score", "risk_band", "matched",
		"failed_rules", "late_rules", "mismatched_fields", "values", "rejected", "duplicate", "suppressed", timersKey,
	}
	// A test may expect any action, so that it fails when no rule has that one any more.
	actions = []string{"APPROVE", "SCORE", "FLAG", "REVIEW", "BLOCK"}
	bands   = []string{host.Low.String(), host.Medium.String(), host.High.String()}
)

const noWinner = "null"

func (p *parser) expect(n *yaml.Node) (checks []check) {
	if n == nil {
		return nil
	} else if yamlfile.IsNull(n) || n.Kind == yaml.MappingNode && len(n.Content) == 0 {
		p.Errorf(n.Line, "expect is empty, so it could never fail; give one of %s", strings.Join(expectKeys, ", "))
		return nil
	}
	m := p.Fields(n, "expect", expectKeys...)
	for _, key := range expectKeys {
		if key == "values" && m[key] != nil {
			checks = append(checks, p.valueChecks(m[key])...)
		} else if m[key] != nil {
			c := p.check(key, m[key])
			c.key = key
			checks = append(checks, c)
		}
	}
	if len(checks) > 1 && slices.ContainsFunc(checks, check.wantsNoDecision) && slices.ContainsFunc(checks, check.needsDecision) {
		p.Errorf(n.Line, "an event that is rejected or a duplicate has no decision to expect")
	}
	return checks
}

func (c check) needsDecision() bool {
	return c.key != "rejected" && c.key != "duplicate" && c.key != timersKey
}
func (c check) wantsNoDecision() bool {
	return !c.needsDecision() && c.key != timersKey && c.want != "false"
}

func (p *parser) check(key string, n *yaml.Node) check {
	equal := func(want string, read func(*host.Explanation) (got string, rules []string)) check {
		return check{want: want, test: func(x *host.Explanation) (bool, string, []string) {
			got, rules := read(x)
			return got == want, got, rules
		}}
	}
	switch key {
	case "decision":
		want := p.choice(n, key, slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.labels, actions)))))
		return equal(want, func(x *host.Explanation) (string, []string) {
			return x.Decision, append([]string{x.Winner}, ids(x, func(r host.RuleExplanation) bool { return r.Label == want && !r.Shadow })...)
		})
	case "matched_rules", "shadow_rules":
		shadow := key == "shadow_rules"
		want := p.ruleList(n, key, &shadow)
		return equal(spell(want), func(x *host.Explanation) (string, []string) {
			got := ids(x, func(r host.RuleExplanation) bool { return r.Matched && r.Shadow == shadow })
			return spell(got), ids(x, func(r host.RuleExplanation) bool {
				return r.Shadow == shadow && r.Matched != slices.Contains(want, r.ID)
			})
		})
	case timersKey:
		return p.timers(n)
	case "suppressed":
		want := p.ruleList(n, key, nil)
		return equal(spell(want), func(x *host.Explanation) (string, []string) {
			got := ids(x, func(r host.RuleExplanation) bool { return r.SuppressedBy != nil })
			return spell(got), slices.Concat(want, got)
		})
	case "not_matched":
		want := p.ruleList(n, key, nil)
		if n.Kind == yaml.SequenceNode && len(n.Content) == 0 {
			p.Errorf(n.Line, "not_matched is empty, so it could never fail")
		}
		return check{want: "none of " + spell(want) + " to match", test: func(x *host.Explanation) (bool, string, []string) {
			got := ids(x, func(r host.RuleExplanation) bool { return r.Matched && slices.Contains(want, r.ID) })
			return len(got) == 0, spell(got), got
		}}
	case "failed_rules", "late_rules":
		want := p.ruleList(n, key, nil)
		return equal(spell(want), func(x *host.Explanation) (string, []string) {
			got := x.FailedRules
			if key == "late_rules" {
				got = x.LateRules
			}
			return spell(got), slices.Concat(want, got)
		})
	case "mismatched_fields":
		return equal(spell(p.fieldList(n, key)), func(x *host.Explanation) (string, []string) { return spell(x.MismatchedFields), nil })
	case "winning_rule_id":
		want := noWinner
		if !yamlfile.IsNull(n) {
			want = p.rule(n, key, new(false))
		}
		return equal(want, func(x *host.Explanation) (string, []string) {
			return cmp.Or(x.Winner, noWinner), []string{want, x.Winner}
		})
	case "score":
		return p.score(n)
	case "risk_band":
		return equal(p.choice(n, "risk band", bands), func(x *host.Explanation) (string, []string) { return x.Band, x.MatchedRules })
	case "matched":
		return equal(p.choice(n, "boolean", booleans), func(x *host.Explanation) (string, []string) {
			if x.Matched {
				return "true", x.MatchedRules
			}
			return "false", ids(x, func(r host.RuleExplanation) bool { return !r.Shadow })
		})
	case "duplicate":
		return equal(p.choice(n, "boolean", booleans), func(x *host.Explanation) (string, []string) {
			return strconv.FormatBool(isDuplicate(x)), nil
		})
	}
	return p.rejected(n)
}

var booleans = []string{"true", "false"}

func (p *parser) score(n *yaml.Node) check {
	text, given := p.Text(n, "score")
	want, err := strconv.ParseFloat(text, 64)
	if given && (err != nil || math.IsNaN(want) || math.IsInf(want, 0)) {
		p.Errorf(n.Line, "score must be a number, not %q", text)
	}
	return check{want: text, test: func(x *host.Explanation) (bool, string, []string) {
		// Weights of 0.1 and 0.2 make 0.3 to the one who writes the case.
		return math.Abs(x.Score-want) <= 1e-9, fmt.Sprint(x.Score), x.MatchedRules
	}}
}

func (p *parser) rejected(n *yaml.Node) check {
	want, _ := p.Text(n, "rejected")
	want = strings.ToUpper(want)
	if want == "TRUE" || want == "FALSE" {
		want = strings.ToLower(want)
	} else if want != "" && !strings.Contains(want, "_") {
		p.Errorf(n.Line, "rejected is %q; it takes true, false or a code such as PLUGIN_FAILED", n.Value)
	}
	return check{want: want, test: func(x *host.Explanation) (bool, string, []string) {
		if x.Rejected == nil || isDuplicate(x) {
			return want == "false", "false", nil
		}
		return want == "true" || want == x.Rejected.Code, reasons.Refusal(x.Rejected), failedRules(x)
	}}
}

func (p *parser) choice(n *yaml.Node, kind string, valid []string) string {
	text, ok := p.Text(n, kind)
	i, err := suggest.Choose(kind, text, valid)
	if ok && err != nil {
		p.Errorf(n.Line, "%v", err)
	}
	return valid[i]
}

// rule reads the id of a rule which, if shadow is set, must be a shadow rule or not.
func (p *parser) rule(n *yaml.Node, key string, shadow *bool) string {
	id, ok := p.Text(n, "a rule's id")
	switch i := slices.IndexFunc(p.rules, func(r host.Rule) bool { return r.ID == id }); {
	case !ok || p.Full():
	case i < 0:
		var known []string
		for _, rule := range p.rules {
			known = append(known, rule.ID)
		}
		p.Errorf(n.Line, "%v", suggest.Unknown("or disabled rule", id, known))
	case shadow == nil || p.rules[i].Shadow == *shadow:
	case *shadow:
		p.Errorf(n.Line, "%q is no shadow rule; expect it under matched_rules", id)
	default:
		p.Errorf(n.Line, "%q is a shadow rule, which is never in %s; expect it under shadow_rules", id, key)
	}
	return id
}

func (p *parser) ruleList(n *yaml.Node, key string, shadow *bool) (list []string) {
	for _, item := range p.List(n, key) {
		list = append(list, p.rule(item, key, shadow))
	}
	return list
}

func (p *parser) fieldList(n *yaml.Node, key string) (list []string) {
	for _, item := range p.List(n, key) {
		name, ok := p.Text(item, "a field's name")
		if ok && !p.Full() && !slices.Contains(p.fields, name) {
			p.Errorf(item.Line, "%v", suggest.Unknown("or unread field", name, p.fields))
		}
		list = append(list, name)
	}
	return list
}

// spell gives a set of ids in one order.
func spell(ids []string) string {
	return "[" + strings.Join(slices.Compact(slices.Sorted(slices.Values(ids))), ", ") + "]"
}

func ids(x *host.Explanation, keep func(host.RuleExplanation) bool) (ids []string) {
	for _, rule := range x.Rules {
		if keep(rule) {
			ids = append(ids, rule.ID)
		}
	}
	return ids
}

func failedRules(x *host.Explanation) []string {
	return ids(x, func(r host.RuleExplanation) bool { return r.Condition.Result == host.Failed })
}

func isDuplicate(x *host.Explanation) bool {
	return x.Rejected != nil && x.Rejected.Code == host.Duplicate
}

// maxShown is the most rules that a failure explains.
const maxShown = 5

// judge returns what is wrong with an event's fate: a line for each check that
// fails, and the rules that show why. An event that is rejected fails unless that is
// expected, and so does a duplicate of which anything else is.
func judge(checks []check, x *host.Explanation) (wrong []string, detail string) {
	var blamed []string
	for _, c := range checks {
		if x.Rejected != nil && c.needsDecision() || c.key == timersKey {
			continue
		}
		if ok, got, rules := c.test(x); !ok {
			wrong, blamed = append(wrong, fmt.Sprintf("%s: expected %s, got %s", c.key, c.want, got)), append(blamed, rules...)
			if i := slices.IndexFunc(x.Values, func(v host.NamedValue) bool { return v.Name == c.value }); i >= 0 {
				detail += reasons.NamedValue(x.Values[i])
			}
		}
	}
	excused := slices.ContainsFunc(checks, check.wantsNoDecision) || isDuplicate(x) && !slices.ContainsFunc(checks, check.needsDecision)
	if x.Rejected != nil && !excused && len(wrong) == 0 {
		wrong, blamed = []string{"expected a decision, got " + reasons.Refusal(x.Rejected)}, failedRules(x)
	}
	if len(wrong) == 0 {
		return nil, ""
	}
	shown := 0
	for _, rule := range x.Rules {
		if !slices.Contains(blamed, rule.ID) {
			continue
		}
		shown++
		if shown <= maxShown {
			detail += reasons.Rule(rule)
		}
	}
	if shown > maxShown {
		detail += fmt.Sprintf("and %d more rules; sluice explain shows any of them\n", shown-maxShown)
	}
	return wrong, detail
}
