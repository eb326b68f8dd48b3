package fanout

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/output"
)

// Outputs outlive the sender's result and have no columns to share, so they travel as
// JSON. A subscriber decodes those that it reads, as it would from Kafka.
const valuesPrefix = `{"` + output.ValuesKey + `":`

// noValues is what a subscriber decodes for a sender that has no outputs.
var noValues = []byte("{}")

func inValues(path string) bool {
	return path == output.ValuesKey || strings.HasPrefix(path, output.ValuesKey+".")
}

// addValues renders the outputs of d.rows, in at most limit bytes unless that is 0.
func (d *decided) addValues(b *pipeline.Batch, limit int) (err error) {
	if len(b.Rules.Outputs()) == 0 {
		return nil
	}
	d.valueEnds = make([]int, d.total+1)
	for _, row := range d.rows {
		d.valueEnds[row] = len(d.values)
		d.values, err = b.AppendValues(append(d.values, valuesPrefix...), int(row))
		if err != nil {
			return err
		}
		d.values = append(d.values, '}')
		d.valueEnds[row+1] = len(d.values)
		if limit > 0 && len(d.values) > limit {
			return pipeline.ErrOutputTooLarge
		}
	}
	return nil
}

// valuesOf returns an object that holds the outputs of one of d.rows under their key.
func (d *decided) valuesOf(row int) []byte {
	if d.values == nil {
		return noValues
	}
	return d.values[d.valueEnds[d.rows[row]]:d.valueEnds[d.rows[row]+1]]
}

// valueReader decodes the outputs that a subscriber reads or keeps.
type valueReader struct {
	// decoder is nil if there are none.
	decoder codecs.Decoder
	keep    []string
	chunk   codecs.Chunk
	batch   *codecs.Batch
}

func newValueReader(request codecs.Request) (r valueReader, err error) {
	views := slices.DeleteFunc(request.Views.Fields(), func(view arrow.Field) bool { return !inValues(view.Name) })
	r.keep = slices.DeleteFunc(slices.Clone(request.Keep), func(path string) bool { return !inValues(path) })
	if len(views)+len(r.keep) > 0 {
		r.decoder, err = json.Format{Records: json.Whole}.NewDecoder(codecs.Request{Views: arrow.NewSchema(views, nil), Keep: r.keep})
	}
	return r, err
}

// decode passes each column to add.
func (r *valueReader) decode(ctx context.Context, d *decided, add func(arrow.Field, arrow.Array)) (err error) {
	if r.decoder == nil {
		return nil
	}
	r.chunk = codecs.Chunk{Messages: r.chunk.Messages[:0]}
	for row := range d.rows {
		r.chunk.Messages = append(r.chunk.Messages, d.valuesOf(row))
		r.chunk.Bytes += len(r.chunk.Messages[row])
	}
	r.batch, err = r.decoder.Decode(ctx, &r.chunk)
	if err != nil {
		return err
	}
	if len(r.batch.Bad) > 0 {
		return fmt.Errorf("the sender's values cannot be read: %s", r.batch.Bad[0].Reason)
	}
	for i, column := range r.batch.Columns.Columns() {
		add(r.batch.Columns.Schema().Field(i), column)
	}
	return nil
}
