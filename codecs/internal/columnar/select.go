// Package columnar holds what the formats that store Arrow columns share: the decoder,
// which fields a request reaches, and how a stored value reads as JSON.
package columnar

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
)

// Selection is the part of a value that a request needs. The zero Selection
// needs nothing.
type Selection struct {
	whole    bool
	members  []member
	elements []*arrow.StructType // the element views of each list view that ends here
}

// member is a path that has yet to be followed, with the view at its end. The
// view is nil for a kept path.
type member struct {
	path string
	view arrow.DataType
}

// Everything selects a value with all that it holds.
func Everything() Selection { return Selection{whole: true} }

// Select returns what the views and kept paths of req need of a record.
func Select(req codecs.Request) Selection {
	var s Selection
	if req.Views != nil {
		for _, view := range req.Views.Fields() {
			s.members = append(s.members, member{view.Name, view.Type})
		}
	}
	for _, path := range req.Keep {
		s.members = append(s.members, member{path: path})
	}
	return s
}

// Reaches says whether anything is needed of a field's value. A path that goes
// on past a value with no members finds nothing there.
func (s Selection) Reaches(f arrow.Field) bool {
	return s.whole || len(s.elements) > 0 || len(s.members) > 0 && (hasMembers(f.Type) || HoldsJSON(f.Metadata))
}

func hasMembers(t arrow.DataType) bool {
	if dict, ok := t.(*arrow.DictionaryType); ok {
		t = dict.ValueType
	}
	_, nested := t.(arrow.NestedType)
	return nested
}

// Field returns what is needed of the named field of a record or struct.
func (s Selection) Field(name string) Selection {
	out := Selection{whole: s.whole}
	for _, m := range s.members {
		if m.path == name {
			out.end(m.view)
		} else if rest, ok := below(m.path, name); ok {
			out.members = append(out.members, member{rest, m.view})
		}
	}
	return out
}

// Element returns what is needed of each element of a list.
func (s Selection) Element() Selection {
	out := Selection{whole: s.whole}
	for _, views := range s.elements {
		for _, view := range views.Fields() {
			if view.Name == "" {
				out.end(view.Type)
			} else {
				out.members = append(out.members, member{view.Name, view.Type})
			}
		}
	}
	return out
}

// end records a path that ends at the selected value.
func (s *Selection) end(view arrow.DataType) {
	if list, ok := view.(*arrow.ListType); ok {
		if views, ok := list.Elem().(*arrow.StructType); ok {
			s.elements = append(s.elements, views)
			return
		}
	}
	s.whole = true
}

// below returns the rest of a path that leads through the named member.
func below(path, name string) (string, bool) {
	if len(path) > len(name) && path[len(name)] == '.' && path[:len(name)] == name {
		return path[len(name)+1:], true
	}
	return "", false
}
