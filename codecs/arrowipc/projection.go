package arrowipc

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/columnar"
)

// projection is the part of a schema that a decoder loads. Its columns are
// copies of the stored fields, less the children that nothing reaches.
type projection struct {
	columns []*field
	row     *arrow.StructType
}

func project(s *schema, want columnar.Selection) *projection {
	columns := pruneFields(s.record.columns, want)
	return &projection{columns, arrow.StructOf(arrowFields(columns)...)}
}

func pruneFields(fields []*field, want columnar.Selection) []*field {
	var kept []*field
	for _, f := range fields {
		if below := want.Field(f.Name); below.Reaches(f.Field) {
			kept = append(kept, prune(f, below))
		}
	}
	return kept
}

// prune narrows structs, in lists too. Any other type is loaded whole.
func prune(f *field, want columnar.Selection) *field {
	out := *f
	switch id := f.Type.ID(); id {
	case arrow.STRUCT:
		out.children = pruneFields(f.children, want)
		out.Type = arrow.StructOf(arrowFields(out.children)...)
	case arrow.LIST, arrow.LARGE_LIST, arrow.LIST_VIEW, arrow.LARGE_LIST_VIEW, arrow.FIXED_SIZE_LIST:
		var size int32
		if fixed, ok := f.Type.(*arrow.FixedSizeListType); ok {
			size = fixed.Len()
		}
		out.children = []*field{prune(f.children[0], want.Element())}
		out.Type = listOf(id, size, out.children[0].Field)
	}
	return &out
}
