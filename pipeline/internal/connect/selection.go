package connect

import (
	"github.com/sluice-rules/sluice/pipeline"
)

// selection is an output that stands for some of another's parts.
type selection struct {
	pipeline.Output
	of *pipeline.Output
	// indexes runs parallel to Parts, and points into those of the other.
	indexes []int
}

func (s *selection) add(index int, label string, key, data []byte) {
	s.Data = append(s.Data, data...)
	s.Parts = append(s.Parts, pipeline.Part{End: len(s.Data), Label: label, Message: s.of.Parts[index].Message})
	s.Keys, s.indexes = append(s.Keys, key), append(s.indexes, index)
}

// passRefusalsBack adds the selection's refusals to those of the other output, in no order.
func (s *selection) passRefusalsBack() {
	for _, r := range s.Refused {
		s.of.Refused = append(s.of.Refused, pipeline.Refusal{Part: s.indexes[r.Part], Reason: r.Reason})
	}
}

// WriteEach calls write for the parts of each destination of a [VaryingOutput] in turn, until that fails.
func WriteEach(out *pipeline.Output, write func(destination string, parts *pipeline.Output) error) error {
	var selections []*selection
	byLabel := map[string]*selection{}
	for i, part := range out.Parts {
		s := byLabel[part.Label]
		if s == nil {
			s = &selection{Output: pipeline.Output{Work: out.Work}, of: out}
			byLabel[part.Label], selections = s, append(selections, s)
		}
		s.add(i, part.Label, nil, out.PartData(i))
	}
	for _, s := range selections {
		if err := write(s.Parts[0].Label, &s.Output); err != nil {
			return err
		}
		s.passRefusalsBack()
	}
	return nil
}
