package pipeline

import (
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
)

// nestedRows answers for the kept paths that lead through an array, or into text that
// is hinted as JSON. Decoders follow only keys, so they are asked for each such array
// or text too, and the rest of the path is followed in what they print.
type nestedRows struct {
	codecs.Rows
	// keep has the sinks' paths and then those that are added. routes is parallel to the former.
	keep   []string
	routes [][]route
	outer  []byte
}

// route is a field of nestedRows.keep, and the path that goes on from its value.
type route struct {
	field int
	rest  string
}

func newNestedRows(keep []string, rules *host.Ruleset) nestedRows {
	r := nestedRows{keep: slices.Clip(keep), routes: make([][]route, len(keep))}
	for i, path := range keep {
		for cut := len(path) - 1; cut > 0; cut-- {
			if path[cut] == '[' || path[cut] == '.' && rules != nil && rules.HoldsJSON(path[:cut]) {
				r.routes[i] = append(r.routes[i], route{len(r.keep), strings.TrimPrefix(path[cut:], ".")})
				r.keep = append(r.keep, path[:cut])
			}
		}
	}
	return r
}

// over returns what the sinks read of rows. It is valid until the next call.
func (r *nestedRows) over(rows codecs.Rows) codecs.Rows {
	if len(r.keep) == len(r.routes) {
		return rows
	}
	r.Rows = rows
	return r
}

func (r *nestedRows) AppendKept(dst []byte, row, field int) (_ []byte, err error) {
	start := len(dst)
	if dst, err = r.Rows.AppendKept(dst, row, field); err != nil {
		return dst, err
	}
	for _, via := range r.routes[field] {
		if string(dst[start:]) != "null" {
			break
		}
		if r.outer, err = r.Rows.AppendKept(r.outer[:0], row, via.field); err != nil {
			return dst[:start], err
		}
		dst = json.AppendPath(dst[:start], r.outer, via.rest)
	}
	return dst, nil
}
