package pipeline

import (
	"slices"

	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
)

// keepPassedOn adds to keep the fields that outputs pass on and that may hold an object, which
// only the record can print. fields is parallel to the outputs, or nil if none is added.
func keepPassedOn(keep []string, rules *host.Ruleset) (all []string, fields []int) {
	if rules == nil {
		return keep, nil
	}
	all = slices.Clip(keep)
	for i, output := range rules.Outputs() {
		if output.Field == "" || output.Type != host.AnyType && output.Type != host.ArrayType {
			continue
		}
		if fields == nil {
			fields = slices.Repeat([]int{-1}, len(rules.Outputs()))
		}
		if !slices.Contains(all, output.Field) {
			all = append(all, output.Field)
		}
		fields[i] = slices.Index(all, output.Field)
	}
	return all, fields
}

// AppendValue appends, as JSON, one of the rules' outputs for an index into Result.
func (b *Batch) AppendValue(dst []byte, output, index int) ([]byte, error) {
	if b.passedOn != nil && b.passedOn[output] >= 0 && b.Result.Output(output, index).Type == host.NestedType {
		return b.Rows.AppendKept(dst, index, b.passedOn[output])
	}
	return b.Result.AppendOutputJSON(dst, output, index), nil
}

// AppendValues appends the JSON object that a decision has under values.
func (b *Batch) AppendValues(dst []byte, index int) (_ []byte, err error) {
	if b.passedOn == nil {
		return b.Result.AppendOutputsJSON(dst, index), nil
	}
	dst = append(dst, '{')
	for i, output := range b.Rules.Outputs() {
		dst, err = b.AppendValue(append(jsontext.AppendString(dst, output.Name), ':'), i, index)
		if err != nil {
			return dst, err
		}
		dst = append(dst, ',')
	}
	return jsontext.Close(dst, '}'), nil
}
