package fanout

import (
	"cmp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
)

// listKeys are the keys of a decision that hold lists. As in JSON, a caveat is
// missing unless it has an entry.
var listKeys = func() []string {
	keys := []string{matchedRulesKey}
	for c := range host.Caveats {
		keys = append(keys, c.String())
	}
	return keys
}()

// caveatEntry is one name in a list of a row of the source.
type caveatEntry struct {
	row    int32
	caveat host.Caveat
	name   string
}

// addCaveats takes rows in order.
func (d *decided) addCaveats(result *host.Result, row int) {
	var names [8]string
	for c := range host.Caveats {
		for _, name := range result.AppendCaveat(names[:0], c, row) {
			d.caveats = append(d.caveats, caveatEntry{int32(row), c, name})
		}
	}
}

// list returns a row's entries under one of listKeys, in the memory of names.
func (d *decided) list(names []string, key string, row int) (_ []string, present bool) {
	names = names[:0]
	if key == matchedRulesKey {
		if !d.sink.definition.MatchedRules {
			return names, false
		}
		for _, rule := range d.matches[row] {
			names = append(names, d.ids[rule])
		}
		return names, true
	}
	i, _ := slices.BinarySearchFunc(d.caveats, d.rows[row], func(e caveatEntry, row int32) int { return cmp.Compare(e.row, row) })
	for ; i < len(d.caveats) && d.caveats[i].row == d.rows[row]; i++ {
		if d.caveats[i].caveat.String() == key {
			names = append(names, d.caveats[i].name)
		}
	}
	return names, len(names) > 0
}

func (d *decided) listColumn(key string) arrow.Array {
	b := array.NewListBuilder(memory.DefaultAllocator, arrow.BinaryTypes.String)
	var names []string
	var present bool
	for row := range d.rows {
		names, present = d.list(names, key, row)
		b.Append(present)
		for _, name := range names {
			b.ValueBuilder().(*array.StringBuilder).Append(name)
		}
	}
	return b.NewArray()
}

// missingList reports whether key names a list that a row does not have.
func (r *receiver) missingList(key string, row int) bool {
	if !slices.Contains(listKeys, key) {
		return false
	}
	var present bool
	r.names, present = r.list(r.names, key, row)
	return !present
}

func (r *receiver) appendList(dst []byte, key string, row int) []byte {
	if r.missingList(key, row) {
		return append(dst, "null"...)
	}
	dst = append(dst, '[')
	for i, name := range r.names {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = jsontext.AppendString(dst, name)
	}
	return append(dst, ']')
}
