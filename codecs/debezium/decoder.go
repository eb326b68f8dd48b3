package debezium

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/confluent"
	"github.com/sluice-rules/sluice/codecs/internal/column"
	"github.com/sluice-rules/sluice/codecs/internal/columnar"
	"github.com/sluice-rules/sluice/codecs/json"
)

const codeMalformed = "MALFORMED_DEBEZIUM"

// signs are the paths that tell what a typed record is. One that has none of
// them is no message of Debezium's.
var signs = [...]string{"op", "after", "before", "source", "ts_ms", "status"}

// decoder works in two steps. The events' own decoder finds and validates the
// records. Then a typed record's values are picked from its columns, while any
// other row is printed as JSON and decoded again for the views.
type decoder struct {
	typed          bool
	events, images codecs.Decoder
	wanted         extras
	keep           []string
	builder        *column.Builder
	allowance      *codecs.Allowance
	views          []*view
	// sources has the columns of each view, by origin.
	sources [][fromText + 1]arrow.Array

	// records are the events of the chunk, and printed the rows made of text.
	records, printed *codecs.Batch
	metadata         []codecs.Metadata
	rows             []row
	record, text     []byte
	keyImage         []byte
	chunk            codecs.Chunk
	batch            codecs.Batch
	schemas
	renderer renderer
}

// row is a record that is not skipped.
type row struct {
	// record is its row in decoder.records, and index is its BadRecord.Index.
	record, index int
	origin        origin
	op            byte
	// end is where its JSON ends in decoder.text, and printed the row made of that.
	end, printed int
	shape        *shape
}

// NewDecoder returns a decoder for the chunks of a file and for messages.
func (f *Format) NewDecoder(req codecs.Request) (_ codecs.Decoder, err error) {
	d := &decoder{typed: f.typed, keep: req.Keep, builder: column.NewBuilder(req.Views, nil)}
	d.opField, d.renderer.opField = f.opField, f.opField
	d.batch = codecs.Batch{Views: req.Views, Rows: (*rows)(d)}
	var fields []arrow.Field
	if req.Views != nil {
		fields = req.Views.Fields()
	}
	d.views = viewsOf(&d.builder.Table)
	d.sources = make([][fromText + 1]arrow.Array, len(d.views))

	var (
		outer      = codecs.Request{KeepAll: !f.typed || req.KeepAll}
		outerViews []arrow.Field
		paths      = slices.Clone(req.Keep)
	)
	for _, field := range fields {
		paths = append(paths, field.Name)
	}
	for _, path := range paths {
		first, _, _ := strings.Cut(path, ".")
		d.wanted = extras{d.wanted.before || first == beforeField, d.wanted.source || first == sourceField}
	}
	if f.typed {
		outerViews, outer.Keep = typedRequest(fields, req.Keep)
	}
	outer.Views = arrow.NewSchema(outerViews, nil)
	if d.events, err = f.events.NewDecoder(outer); err != nil {
		return nil, err
	}
	if f.framing.Framed {
		read, _ := typedRequest(fields, nil)
		d.events = confluent.StripFor(d.events, f.framing.Registry, arrow.NewSchema(read, nil))
	}
	if d.images, err = (json.Format{Records: json.Whole}).NewDecoder(req); err != nil {
		return nil, err
	}
	return d, nil
}

// typedRequest asks for each view and kept path at every origin.
func typedRequest(fields []arrow.Field, keep []string) (views []arrow.Field, kept []string) {
	// A decoder gives a value whatever its view, and these are for no rule to read.
	for _, path := range signs {
		views = append(views, arrow.Field{Name: path, Type: arrow.Null})
	}
	for _, field := range fields {
		for _, path := range pathsOf(field.Name) {
			views = append(views, arrow.Field{Name: path, Type: field.Type}, arrow.Field{Name: path, Type: withElement(field.Type)})
		}
	}
	for _, field := range keep {
		paths := pathsOf(field)
		kept = append(kept, paths[:]...)
	}
	return views, kept
}

// Decode implements codecs.Decoder.
func (d *decoder) Decode(ctx context.Context, chunk *codecs.Chunk) (_ *codecs.Batch, err error) {
	if d.records, err = d.events.Decode(ctx, chunk); err != nil {
		return nil, err
	}
	d.metadata = chunk.Metadata
	d.builder.Start(ctx)
	d.allowance = codecs.AllowanceOf(ctx)
	d.sortRecords()
	if err := d.decodeText(ctx); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(d.rows, func(r row) bool { return r.origin != fromText || r.shape != nil }) {
		d.batch.Columns = d.printed.Columns
	} else if d.batch.Columns, err = d.merge(); err != nil {
		return nil, err
	}
	return &d.batch, nil
}

// sortRecords makes each record a row, a bad record or a skip.
func (d *decoder) sortRecords() {
	d.rows, d.text = d.rows[:0], d.text[:0]
	d.batch.Bad, d.batch.Skipped = d.batch.Bad[:0], d.records.Skipped
	var columns [len(signs)]arrow.Array
	if d.typed {
		for i, path := range signs {
			columns[i] = columnOf(d.records.Columns, path)
		}
	}
	bad, record := d.records.Bad, 0
	for i := range d.records.Records() {
		index := len(d.rows) + len(d.batch.Bad)
		if len(bad) > 0 && bad[0].Index == i {
			// Console consumers print a tombstone as null.
			if !d.typed && string(bytes.TrimSpace(bad[0].Bytes)) == "null" {
				d.batch.Skipped++
			} else {
				d.batch.Bad = append(d.batch.Bad, bad[0])
				d.batch.Bad[len(d.batch.Bad)-1].Index = index
			}
			bad = bad[1:]
			continue
		}
		r := row{record: record, index: index}
		record++
		if d.typed && r.locate(&columns) {
			d.rows = append(d.rows, r)
		} else if err := d.addAsText(r); err != nil {
			d.reject(r, err.Error())
		}
	}
}

// locate settles the origin of a typed record in the common cases.
func (r *row) locate(columns *[len(signs)]arrow.Array) bool {
	ops, at := columnar.Resolve(columns[0], r.record)
	if op, ok := ops.(*array.String); ok {
		switch op.Value(at) {
		case "c", "r", "u":
			r.origin = fromAfter
		case "d":
			r.origin = fromBefore
		default:
			return false
		}
		r.op = op.Value(at)[0]
		// The images are at the indexes of their origins.
		image, _ := columnar.Resolve(columns[r.origin], r.record)
		_, ok = image.(*array.Struct)
		return ok
	}
	return !slices.ContainsFunc(columns[:], func(a arrow.Array) bool {
		value, _ := columnar.Resolve(a, r.record)
		return value != nil
	})
}

// eventOf parses a record. The event is valid until the next call.
func (d *decoder) eventOf(record int) (_ event, err error) {
	if d.record, err = d.records.Rows.AppendJSON(d.record[:0], record); err != nil {
		return event{}, err
	}
	if !isObject(d.record) {
		return event{}, errors.New("the event is not a record")
	}
	e, err := d.parse(d.record)
	if e.keyed {
		var key []byte
		if message := d.records.Rows.Place(record).Message; message < len(d.metadata) {
			key = d.metadata[message].Key
		}
		d.keyImage = appendKeyImage(d.keyImage[:0], key)
		e.image = d.keyImage
	}
	return e, err
}

func (d *decoder) addAsText(r row) error {
	e, err := d.eventOf(r.record)
	switch {
	case err != nil:
		return err
	case e.image == nil:
		d.batch.Skipped++
		return nil
	case d.typed && e.op == 0 && len(e.image) == len(d.record):
		r.origin = fromRecord
	default:
		text, err := d.renderer.appendRow(d.text, e, d.wanted)
		if err != nil {
			return err
		}
		d.allowance.Spend(3 * (len(text) - len(d.text)))
		d.text, r.origin, r.end, r.shape = text, fromText, len(text), e.shape
	}
	d.rows = append(d.rows, r)
	return nil
}

func (d *decoder) reject(r row, reason string) {
	d.builder.ChargeBad()
	d.batch.Bad = append(d.batch.Bad, codecs.BadRecord{
		Index: r.index, Place: d.records.Rows.Place(r.record), Code: codeMalformed, Reason: reason, Bytes: d.records.Rows.Raw(r.record),
	})
}

// decodeText decodes the rows that were printed. They are valid JSON, but may
// have grown past a limit.
func (d *decoder) decodeText(ctx context.Context) (err error) {
	d.chunk.Messages = d.chunk.Messages[:0]
	start := 0
	for i := range d.rows {
		if r := &d.rows[i]; r.origin == fromText {
			r.printed = len(d.chunk.Messages)
			d.chunk.Messages, start = append(d.chunk.Messages, d.text[start:r.end]), r.end
		}
	}
	d.printed, err = d.images.Decode(ctx, &d.chunk)
	if err != nil || len(d.printed.Bad) == 0 {
		return err
	}
	good, bad, printed := d.rows[:0], d.printed.Bad, 0
	for _, r := range d.rows {
		if r.origin == fromText {
			if at := slices.IndexFunc(bad, func(b codecs.BadRecord) bool { return b.Place.Message == r.printed }); at >= 0 {
				d.reject(r, "the event's row cannot be read: "+bad[at].Reason)
				bad = bad[at+1:]
				continue
			}
			r.printed = printed
			printed++
		}
		good = append(good, r)
	}
	d.rows = good
	slices.SortFunc(d.batch.Bad, func(a, b codecs.BadRecord) int { return a.Index - b.Index })
	return nil
}

// merge builds the columns from the rows' origins.
func (d *decoder) merge() (arrow.RecordBatch, error) {
	for i, v := range d.views {
		d.sources[i][fromText] = columnOf(d.printed.Columns, v.path)
		if d.typed {
			for from, path := range pathsOf(v.path) {
				d.sources[i][from] = columnOf(d.records.Columns, path)
			}
		}
	}
	for _, r := range d.rows {
		to, from := d.builder.AddRow(), r.record
		if r.origin == fromText {
			from = r.printed
		}
		for i, v := range d.views {
			switch values := d.sources[i][r.origin]; {
			case r.hasOp() && v.path == d.opField:
				v.col.SetText(to, []byte{r.op})
			case r.origin == fromText || !d.isUnavailableAt(&r, v.path, values):
				d.renderer.copyValue(v, to, values, from, r.shape)
			}
		}
	}
	return d.builder.Finish()
}

// hasOp reports whether the row's operation is in none of its columns.
func (r *row) hasOp() bool { return r.origin == fromAfter || r.origin == fromBefore }
