package syntax

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host/internal/timestamp"
)

var (
	rootKeys = []string{
		"schema_version", "include", "fields", "schema", "time", "lookups", "plugins", "values", "outputs", "decisions",
		"ruleset", "rules", "name", "version", "description", "tests", "fixtures", "instances",
	}
	rootOnlyKeys = []string{"time", "decisions"}
	ruleKeys     = []string{
		"id", "conditions", "action", "severity", "weight", "label", "priority", "score_cap",
		"reason_code", "shadow", "enabled", "name", "description", "tags", "version", "suppress",
	}
	hintKeys     = []string{"type", "nullable", "entity", "is_entity_field", "values", "closed_values", "unit", "format", "zone", "name"}
	rulesetKeys  = []string{"name", "version", "description", "rules"}
	timeKeys     = []string{"field", "zone", "lateness_seconds", "disorder"}
	decisionKeys = []string{"default", "precedence", "bands", "by_score"}
	bandKeys     = []string{"medium", "high"}

	actions    = []string{Approve: "approve", Score: "score", Flag: "flag", Review: "review", Block: "block"}
	severities = []string{"LOW", "MEDIUM", "HIGH", "CRITICAL"}

	hintTypes = []spelled[HintType]{
		{"float64", HintNumber}, {"f64", HintNumber}, {"double", HintNumber},
		{"int64", HintNumber}, {"i64", HintNumber}, {"long", HintNumber},
		{"int32", HintNumber}, {"i32", HintNumber}, {"integer", HintNumber},
		{"float32", HintFloat32}, {"f32", HintFloat32}, {"float", HintFloat32},
		{"timestamp_ms", HintTime}, {"timestamp", HintTime}, {"datetime", HintTime},
		{"bool", HintBool}, {"boolean", HintBool},
		{"string", HintText}, {"text", HintText}, {"json", hintJSON},
		{"categorical", HintText}, {"category", HintText}, {"enum", HintText},
		{"entity_key", HintText}, {"entity", HintText}, {"key", HintText},
	}
)

// sections reads the declarations of every file before the rules, wherever they stand.
func (p *parser) sections() {
	root := p.documents[len(p.documents)-1]
	for _, m := range p.documents {
		version := m.get("schema_version")
		if major, _, _ := strings.Cut(p.text(version, "schema_version", "2"), "."); major != "1" && major != "2" {
			p.expected(version, "schema_version", "1.x or 2.x")
		}
		for key := range m.entries {
			if m != root && slices.Contains(rootOnlyKeys, key.Value) {
				p.errorf(at(key), "an included file cannot set %s; move it to %s", key.Value, printable(at(root.node).File))
			}
		}
		p.fields(p.either(m, "fields", "schema"))
		p.optionalList(m.get("tests"), "tests")
	}
	p.time(root.get("time"))
	for key, value := range p.definitions("lookups", "lookup") {
		p.lookup(p.name(key, "a lookup's name"), value)
	}
	for key, value := range p.definitions("plugins", "plugin") {
		p.plugin(p.name(key, "a plugin's name"), value)
	}
	p.valueSections()
	p.resolveTimeField(root.get("time"))
	p.decisions(root.get("decisions"))

	var rules []*yaml.Node
	listed := false
	for _, m := range p.documents {
		list := p.ruleset(m, m == root)
		rules, listed = append(rules, p.list(list, "rules")...), listed || list != nil
	}
	if !listed && len(p.problems) == 0 {
		// A truncated file must not load as one that approves everything.
		p.errorf(at(root.node), "the file has no rules; if that is meant, write rules: []")
	}
	p.rules(rules)
	p.rank(root.get("decisions"))
	p.checkThresholds()
}

// ruleset returns a file's list of rules, or nil. The root names the rule set.
func (p *parser) ruleset(m mapping, root bool) *yaml.Node {
	set := m
	if n := m.get("ruleset"); n != nil {
		set = p.section(n, "ruleset", rulesetKeys...)
	}
	name, version := p.text(set.get("name"), "name", p.file.Name), p.text(set.get("version"), "version", p.file.Version)
	if root {
		p.file.Name, p.file.Version = name, version
	}
	p.text(set.get("description"), "description", "")
	key, outer := m.entry("rules")
	if outer != nil && set != m && set.get("rules") != nil {
		p.errorf(at(key), "give rules at the top or under ruleset, not both")
	}
	return cmp.Or(set.get("rules"), outer)
}

func (p *parser) fields(n *yaml.Node) {
	if n == nil || n.Kind != yaml.SequenceNode {
		for key, value := range p.section(n, "fields").entries {
			if value.Kind == yaml.ScalarNode && !isNull(value) {
				p.expected(value, "a hint", "a map such as {type: float64}")
				continue
			}
			p.hint(key, p.section(value, "a hint", hintKeys[:len(hintKeys)-1]...))
		}
		return
	}
	for _, item := range n.Content {
		m := p.mapping(item, "a hint")
		p.only(m, hintKeys)
		name := p.need(m, "name")
		if name == nil {
			continue
		}
		if first, ok := p.hintPlaces[name.Value]; ok && first.File == at(name).File {
			p.errorf(at(name), "field %s has a hint already", quote(name.Value))
		}
		p.hint(name, m)
	}
}

func (p *parser) hint(name *yaml.Node, m mapping) {
	h := Hint{Pos: at(name), Path: p.name(name, "a field's name"), Required: !p.boolean(m.get("nullable"), "nullable", true)}
	h.Type, _ = choose(p, m.get("type"), "field type", hintTypes)
	values := p.texts(p.either(m, "values", "closed_values"), "values")
	if p.boolean(p.either(m, "entity", "is_entity_field"), "entity", false) || h.Type == HintNone && len(values) > 0 {
		h.Type = HintText
	}
	times := p.timeHint(&h, m, strings.EqualFold(p.text(m.get("type"), "field type", ""), "timestamp_ms"))
	if h.Type == hintJSON {
		if p.file.JSONFields == nil {
			p.file.JSONFields = map[string]bool{}
		}
		h.Type, p.file.JSONFields[h.Path] = HintNone, true
	}
	key := ArrayName(h.Path)
	first, hinted := p.hintPlaces[key]
	if hinted && first.File != h.File {
		p.errorf(h.Pos, "field %s has a hint already, %s", quote(h.Path), first.From(h.Pos))
	}
	if !hinted && h.Path != "" {
		p.hintPlaces[key] = h.Pos
		p.hints[key], p.file.timeHints[key] = h.Type, times
		p.file.Hints = append(p.file.Hints, h)
	}
}

func (p *parser) texts(n *yaml.Node, what string) (texts []string) {
	for _, item := range p.optionalList(n, what) {
		texts = append(texts, p.text(item, "each of "+what, ""))
	}
	return texts
}

func (p *parser) time(n *yaml.Node) {
	m := p.section(n, "time", timeKeys...)
	p.file.TimeField = p.name(m.get("field"), "field")
	p.file.Lateness = defaultLateness
	if n := m.get("lateness_seconds"); n != nil {
		p.file.Lateness = p.integer(n, "lateness_seconds", 0, MaxWindowSeconds)
	}
	if n := m.get("disorder"); n != nil {
		p.file.Disorder = new(p.duration(n, "disorder", 0))
	}
	if zone := p.zone(m.get("zone")); zone != nil {
		p.file.Zone, p.file.zoned = zone, !timestamp.IsUTC(zone)
	}
}

// resolveTimeField lets time.field name a value that passes on a field. Readers take the
// time from a record without the rules, so it cannot be computed.
func (p *parser) resolveTimeField(section *yaml.Node) {
	switch e, v := resolve(Pos{}, p.file.TimeField, p.values, nil); {
	case v == nil:
	case isField(e):
		p.file.TimeField, p.file.used = e.(*Field).Path, append(p.file.used, v)
	default:
		p.errorf(at(mapping{section}.get("field")), "time.field must be a field of the record, and %s is a computed value; give the field a timestamp hint, and the value another name", quote(v.Name))
	}
}

func (p *parser) decisions(n *yaml.Node) {
	m, f := p.section(n, "decisions", decisionKeys...), p.file
	f.Default = p.label(m.get("default"), "default", Approve.Label())
	listed := map[string]bool{}
	for _, item := range p.optionalList(m.get("precedence"), "precedence") {
		switch label := p.label(item, "a label", ""); {
		case listed[label]:
			p.errorf(at(item), "precedence lists %s twice", quote(label))
		case label != "":
			f.Precedence, listed[label] = append(f.Precedence, label), true
		}
	}
	if len(f.Precedence) == 0 {
		for a := range Block + 1 {
			f.Precedence = append(f.Precedence, a.Label())
		}
	}
	if !slices.Contains(f.Precedence, f.Default) {
		f.Precedence = slices.Insert(f.Precedence, 0, f.Default)
	}

	p.byScore(m.get("by_score"))
	bands := p.section(m.get("bands"), "bands", bandKeys...)
	f.Medium, f.High = p.finite(bands.get("medium"), "medium", f.Medium), p.finite(bands.get("high"), "high", f.High)
	if f.Medium > f.High {
		p.errorf(at(bands.node), "the medium band starts at %g, above the high band at %g", f.Medium, f.High)
	}
}

// label reads a decision's name: upper case, with _ for each byte that is not a
// letter, digit, hyphen or dot.
func (p *parser) label(n *yaml.Node, what, fallback string) string {
	if n != nil && isNull(n) {
		p.expected(n, what, "text")
		return fallback
	}
	label := []byte(p.name(n, what))
	for i, c := range label {
		switch {
		case c >= 'a' && c <= 'z':
			label[i] = c - 'a' + 'A'
		case (c < 'A' || c > 'Z') && !isDigit(c) && c != '-' && c != '.':
			label[i] = '_'
		}
	}
	if len(label) == 0 {
		return fallback
	}
	return string(label)
}

func (p *parser) rules(items []*yaml.Node) {
	if len(items) > maxRules {
		p.errorf(at(items[maxRules]), "the file has more than %d rules", maxRules)
		return
	}
	places := make(map[string]Pos, len(items))
	for _, item := range items {
		r, enabled := p.rule(item)
		p.keepUses(enabled)
		switch first, seen := places[r.ID]; {
		case !enabled || r.ID == "":
		case seen:
			p.errorf(at(mapping{item}.get("id")), "duplicate rule id %s; the first is %s", quote(r.ID), first.From(r.Pos))
		default:
			places[r.ID] = r.Pos
			p.file.Rules = append(p.file.Rules, r)
		}
		p.ruleID = ""
	}
}

func (p *parser) rule(n *yaml.Node) (r *Rule, enabled bool) {
	if n.Kind == yaml.MappingNode {
		id := mapping{n}.get("id")
		if name := p.name(id, "id"); strings.ContainsFunc(name, unicode.IsControl) {
			p.expected(id, "id", "free of control characters")
		} else {
			p.ruleID = name
		}
	}
	m := p.mapping(n, "a rule")
	p.only(m, ruleKeys)
	p.need(m, "id")
	p.text(m.get("version"), "version", "")
	r = &Rule{
		Pos:         at(n),
		ID:          p.ruleID,
		Name:        p.text(m.get("name"), "name", p.ruleID),
		Description: p.text(m.get("description"), "description", ""),
		Tags:        p.texts(m.get("tags"), "tags"),
		ReasonCode:  p.text(m.get("reason_code"), "reason_code", p.ruleID),
		Action:      Action(p.word(m.get("action"), "action", actions, int(Flag))),
		Severity:    Severity(p.word(m.get("severity"), "severity", severities, 0)),
		Priority:    p.integer(m.get("priority"), "priority", math.MinInt64, math.MaxInt64),
		ScoreCap:    p.finite(m.get("score_cap"), "score_cap", 0),
		Shadow:      p.boolean(m.get("shadow"), "shadow", false),
		Condition:   p.condition(p.need(m, "conditions")),
	}
	r.Label = p.label(m.get("label"), "label", r.Action.Label())
	if r.Action != Approve {
		r.Weight = 10 * float64(r.Severity+1)
	}
	// Bounded weights keep every score finite, which JSON output needs.
	const heaviest = 1e300
	r.Weight = p.finite(m.get("weight"), "weight", r.Weight)
	if math.Abs(r.Weight) > heaviest {
		p.expected(m.get("weight"), "weight", "from -1e300 to 1e300")
	}
	p.suppress(r, m)
	return r, p.boolean(m.get("enabled"), "enabled", true)
}
