package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
)

// caveat returns one of the current decision's lists. It is valid until the next call.
func (s *selection) caveat(c host.Caveat) []string {
	s.names = s.batch.Result.AppendCaveat(s.names[:0], c, s.index)
	return s.names
}

// appendCaveatWords adds the current decision's lists as a table shows them: " (late: a,b)".
func (s *selection) appendCaveatWords(dst []byte) []byte {
	for c := range host.Caveats {
		names := s.caveat(c)
		if len(names) == 0 {
			continue
		}
		word, _, _ := strings.Cut(c.String(), "_")
		dst = fmt.Appendf(dst, " (%s: %s)", word, strings.Join(names, ","))
	}
	return dst
}

// byCaveat holds a value for each rule or field that the lists of a group of decisions name.
type byCaveat[V any] [host.Caveats]map[string]V

// update replaces the value of each name in the current decision's lists with what next makes of it.
func (g *byCaveat[V]) update(s *selection, next func(V) V) {
	for c := range host.Caveats {
		for _, name := range s.caveat(c) {
			if g[c] == nil {
				g[c] = map[string]V{}
			}
			g[c][name] = next(g[c][name])
		}
	}
}

// appendObjects adds a key for each list that names anything, with an object from
// the names to their values.
func (g *byCaveat[V]) appendObjects(dst []byte, appendValue func([]byte, V) []byte) []byte {
	for c := range host.Caveats {
		if len(g[c]) == 0 {
			continue
		}
		dst = append(appendKey(append(dst, ','), c.String()), '{')
		for i, name := range slices.Sorted(maps.Keys(g[c])) {
			dst = appendValue(appendKey(appendComma(dst, i), name), g[c][name])
		}
		dst = append(dst, '}')
	}
	return dst
}

func appendKey(dst []byte, key string) []byte { return append(jsontext.AppendString(dst, key), ':') }

func appendStrings(dst []byte, items []string) []byte {
	dst = append(dst, '[')
	for i, item := range items {
		dst = jsontext.AppendString(appendComma(dst, i), item)
	}
	return append(dst, ']')
}
