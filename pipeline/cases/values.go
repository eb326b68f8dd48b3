package cases

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/reasons"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

// maxText is the length at which an explanation cuts a text.
const maxText = 256

// valueChecks returns a check for each entry under values.
func (p *parser) valueChecks(n *yaml.Node) (checks []check) {
	if n.Kind != yaml.MappingNode || len(n.Content) == 0 {
		p.Errorf(n.Line, "values takes names and what they should be, as in: values: {usual: 30}")
		return nil
	}
	for _, e := range p.Entries(n, "values") {
		name, want := e.Key.Value, p.appendJSON(nil, e.Value, 0)
		switch {
		case !slices.Contains(p.values, name):
			p.Errorf(e.Key.Line, "%v", suggest.Unknown("or unused value", name, p.values))
		case e.Value.Kind != yaml.ScalarNode || len(e.Value.Value) > maxText:
			p.Errorf(e.Value.Line, "%s: expect a number, a boolean, a time, null or a text of up to %d bytes", name, maxText)
		}
		checks = append(checks, check{key: "values." + name, value: name, want: human.Clip(want, 2*maxText), test: func(x *host.Explanation) (bool, string, []string) {
			i := slices.IndexFunc(x.Values, func(v host.NamedValue) bool { return v.Name == name })
			if i < 0 {
				return false, "nothing, since no rule or output uses it", nil
			}
			return sameValue(want, x.Values[i].Value), reasons.Spell(x.Values[i].Value), nil
		}})
	}
	return checks
}

// sameValue compares a scalar of JSON with what was computed.
func sameValue(want []byte, got host.Value) bool {
	text := string(jsontext.Text(want))
	switch quoted := want[0] == '"'; {
	case got.Type == "null" || got.Type == "unknown":
		return string(want) == "null"
	case got.Type == "time":
		a, errWant := host.ParseTime(text)
		b, errGot := host.ParseTime(got.Value)
		return text == got.Value || errWant == nil && errGot == nil && a.Equal(b)
	case got.Type == "text":
		return string(want) != "null" && text == got.Value
	case got.Type == "number" && !quoted && strings.ContainsAny(text+got.Value, ".eE"):
		// Whole numbers are compared as text, since floats would round large ones.
		a, errWant := strconv.ParseFloat(text, 64)
		b, errGot := strconv.ParseFloat(got.Value, 64)
		return errWant == nil && errGot == nil && math.Abs(a-b) <= 1e-9*max(math.Abs(a), 1)
	default:
		return !quoted && text == got.Value
	}
}
