package bind

import (
	"bytes"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
)

const jsonExtension = "arrow.json"

// holdsJSON reports whether a field's metadata says that its text is JSON. A field of
// the extension type itself is recognised by that.
func holdsJSON(f arrow.Field) bool {
	name, _ := f.Metadata.GetValue("ARROW:extension:name")
	return name == jsonExtension
}

// jsonPlace is a path in a table, which is known by its views.
type jsonPlace struct {
	views *[]arrow.Field
	path  string
}

// document is the decoding of one source of JSON, which serves every path below it.
type document struct {
	decoder *json.Values
	// block is the Binder's when the rest was set.
	block  uint64
	from   source
	values arrow.ArrayData
	broken bitmap.Bits
}

// isJSON reports whether the text of s is JSON, when rest is what is left of the path.
func (b *Binder) isJSON(s source, rest string) bool {
	return b.path != &noPath && (s.json || s.decoded != len(rest)+1 && slices.Contains(b.path.JSON, len(rest)))
}

// followJSON adds to c what the JSON in the text of s holds at path. It returns the rows
// that are left to be read as text: where the path ends, an object or invalid JSON stays text.
func (b *Binder) followJSON(c *Column, s source, typ arrow.DataType, path string) bitmap.Bits {
	texts := b.texts(s, typ, c.Len)
	d := b.decode(s, &texts, path, c.Len)
	values := source{data: d.values, rows: b.Arena.Copy(s.rows, c.Len).Remove(d.broken), decoded: len(path) + 1}
	if path != "" {
		c.NotJSON = b.union(c.NotJSON, d.broken, c.Len)
	} else if !b.path.Lone {
		for row := range s.rows.Rows() {
			if text := bytes.TrimSpace(texts.At(row)); len(text) == 0 || text[0] == '{' {
				values.rows.Clear(row)
			}
		}
	}
	left := b.Arena.Copy(s.rows, c.Len).Remove(values.rows)
	b.follow(c, values, path)
	return left
}

// decode returns the document of s, which lies where rest is left of the path.
func (b *Binder) decode(s source, texts *Texts, rest string, n int) *document {
	place := jsonPlace{b.path.Views, b.path.Name[:len(b.path.Name)-len(rest)]}
	if rest != "" && place.path != "" && place.path[len(place.path)-1] == '.' {
		place.path = place.path[:len(place.path)-1]
	}
	var d *document
	for _, d = range b.documents[place] {
		if d.block != b.block {
			break
		}
		if d.from.data == s.data && d.from.start == s.start && d.values.Len() == n && slices.Equal(d.from.index, s.index) && slices.Equal(d.from.rows, s.rows) {
			return d
		}
	}
	if d == nil || d.block == b.block {
		d = b.newDocument(place)
	}
	for row := range s.rows.Rows() {
		// The decoder copies the text, and may take a cell for each value in it.
		b.Arena.Count(2*len(texts.At(row)) + 32*bytes.Count(texts.At(row), []byte(",")))
	}
	d.decoder.Reset()
	d.broken = b.Arena.None(n)
	for row := range n {
		if !s.rows.Has(row) {
			d.decoder.Add(nil)
		} else if !d.decoder.Add(texts.At(row)) {
			d.broken.Set(row)
		}
	}
	values, err := d.decoder.Finish()
	if err != nil {
		panic(ErrTooLarge)
	}
	s.rows = arena.Clone(b.Arena, s.rows)
	d.block, d.from, d.values = b.block, s, values
	return d
}

func (b *Binder) newDocument(place jsonPlace) *document {
	var views []arrow.Field
	for _, view := range *place.views {
		if rest, ok := below(view.Name, place.path); ok || place.path == "" {
			if place.path != "" {
				view.Name = rest
			}
			views = append(views, view)
		}
	}
	if b.documents == nil {
		b.documents = map[jsonPlace][]*document{}
	}
	d := &document{decoder: json.NewValues(views)}
	b.documents[place] = append(b.documents[place], d)
	return d
}
