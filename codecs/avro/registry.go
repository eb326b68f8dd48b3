package avro

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/confluent"
)

// prepare is [confluent.Cache.Prepare] for a decoder of the views.
func (f *Format) prepare(source *confluent.Schema, views *arrow.Schema) (s *schema, fault, err error) {
	s, fault = f.parse(schemaKey{registered: source}, source)
	if fault != nil {
		return nil, fault, nil
	}
	return s, nil, confluent.CheckViews(&source.Encryption, views, s.root, membersOf)
}

func membersOf(s *shape, name string) (members []confluent.Field[*shape]) {
	for _, branch := range s.branches {
		members = append(members, membersOf(branch, name)...)
	}
	for _, f := range s.fields {
		if f.name == name {
			members = append(members, confluent.Field[*shape]{FullName: s.name + "." + f.declared, Tags: f.tags, Text: holdsText(f.shape), Type: f.shape})
		}
	}
	switch s.kind {
	case kindArray:
		return membersOf(s.item, name)
	case kindMap:
		// A key may hold dots, and so go on in the next name.
		return []confluent.Field[*shape]{{Type: s.item}, {Type: s}}
	}
	return members
}

func holdsText(s *shape) bool {
	for _, branch := range s.branches {
		if holdsText(branch) {
			return true
		}
	}
	return s.kind == kindString || s.kind == kindBytes || s.item != nil && holdsText(s.item)
}
