package output

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/jsontext"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

// The modes of [Messages], beside [None].
const (
	Rows    = "rows"
	Grouped = "grouped"
	// Events gives each decided record itself, as JSON, with the outputs added.
	Events = "events"
)

// A dead letter's reason travels in headers, so its size is bounded.
const (
	maxNamedRecords = 1000
	maxReasonBytes  = 1024
)

// DeadParts says what [Messages] makes of a message with bad records.
type DeadParts uint8

const (
	// WithDeadParts gives it one part with a Fault, ahead of its decisions.
	WithDeadParts DeadParts = iota
	// UntilDeadPart ends the batch at that part, with nothing else of that message or later ones.
	UntilDeadPart
	// NoDeadParts gives only its decisions, for a caller that keeps dead letters in another sink.
	NoDeadParts
)

// Messages renders batches for a broker: each [pipeline.Part] is one line of JSON.
type Messages struct {
	options Options
	dead    DeadParts
}

// NewMessages takes options whose Mode is [Rows] (the default), [Grouped], [Events] or [None].
func NewMessages(options Options, dead DeadParts) (*Messages, error) {
	names := []string{Rows, Grouped, Events, None}
	i, err := suggest.Choose("output mode", cmp.Or(options.Mode, Rows), names)
	if err != nil {
		return nil, err
	}
	options.Mode, options.WithSource = names[i], false
	if options.Keep, err = pathsToKeep(options.Keep, options.Mode == Rows); err != nil {
		return nil, err
	}
	if options.Mode == Events {
		options.Keep = []string{pipeline.KeepAll}
	}
	return &Messages{options: options, dead: dead}, nil
}

// Mode returns the name of the mode.
func (m *Messages) Mode() string { return m.options.Mode }

// Keep is that of [pipeline.Sink].
func (m *Messages) Keep() []string {
	if m.options.OutputKey != "" {
		return append(slices.Clip(m.options.Keep), m.options.OutputKey)
	}
	return m.options.Keep
}

// NewEncoder is that of [pipeline.Sink].
func (m *Messages) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	e := &messageEncoder{dead: m.dead, key: slices.Index(kept, m.options.OutputKey)}
	e.selection, e.terse = newSelection(rules, kept, m.options), true
	e.prepare(false, nested) // A message has its offset beside its topic.
	e.ruleset = jsontext.AppendString([]byte(`,"ruleset_version":`), rules.Version())
	e.ruleset = jsontext.AppendString(append(e.ruleset, `,"ruleset_hash":`...), rules.Hash())
	e.counts, e.caveats = make([]int64, len(e.labels)), make([]byCaveat[int64], len(e.labels))
	for label := range e.labels {
		e.sorted = append(e.sorted, label)
	}
	slices.SortFunc(e.sorted, func(a, b int) int { return strings.Compare(e.labels[a], e.labels[b]) })
	return e, nil
}

type messageEncoder struct {
	lineEncoder
	dead      DeadParts
	ruleset   []byte // its keys, after a comma
	sorted    []int  // the labels, by name
	counts    []int64
	caveats   []byCaveat[int64] // by label, as counts is
	key       int               // among the kept fields, or -1
	lastBytes int               // of the rows of the batch before

	// origin is ruleset with the keys of log, a topic and a partition.
	origin []byte
	log    codecs.Log
	// places has an entry for each record of the batch, good or bad.
	places []place
}

// place is a record's message, and its index among the records of that message.
type place struct{ message, index int32 }

func (e *messageEncoder) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if e.Mode == None && len(b.Faults) == 0 {
		return nil
	}
	e.locate(b)
	faults := b.Faults
	if e.dead == NoDeadParts {
		faults = nil
	}
	if e.dead == UntilDeadPart && len(faults) > 0 {
		faults = faults[:sameMessage(faults)]
		first := faults[0].Row - b.FirstRow
		b = firstRecords(b, first-int64(e.places[first].index))
	}
	e.nameOrigin(b.Work.Log(0))

	var err error
	switch e.Mode {
	case Rows, Events:
		faults, err = e.encodeRows(b, faults, out)
	case Grouped:
		err = e.encodeGroupsApart(b, out)
	}
	for len(faults) > 0 {
		faults = e.encodeDead(b, faults, out)
	}
	return err
}

func (e *messageEncoder) nameOrigin(log codecs.Log) {
	e.origin = jsontext.AppendString(append(append(e.origin[:0], e.ruleset...), `,"topic":`...), log.Topic)
	e.origin, e.log = strconv.AppendInt(append(e.origin, `,"partition":`...), int64(log.Partition), 10), log
}

// addKey notes the key of the part that comes next.
func (e *messageEncoder) addKey(out *pipeline.Output) error {
	key, err := e.batch.Rows.AppendKept(nil, e.index, e.key)
	switch {
	case err != nil:
		return err
	case string(key) == "null":
		key = nil
	case key[0] == '"':
		var text string
		err = json.Unmarshal(key, &text)
		key = append(key[:0], text...)
	}
	out.Keys = append(out.Keys, key)
	return err
}

// firstRecords cuts a batch short, ahead of its first fault.
func firstRecords(b *pipeline.Batch, records int64) *pipeline.Batch {
	short := *b
	short.Timers = nil // They fire again when the stream goes on from here.
	short.Records, short.Duplicates, short.Spans, short.Faults = int(records), int(records), nil, nil
	for _, span := range b.Spans {
		span.End = min(span.End, span.Start+int(b.FirstRow+records-span.Row))
		if span.End > span.Start {
			short.Spans, short.Duplicates = append(short.Spans, span), short.Duplicates-(span.End-span.Start)
		}
	}
	return &short
}

func (e *messageEncoder) locate(b *pipeline.Batch) {
	e.places = slices.Grow(e.places[:0], b.Records)[:b.Records]
	for index, row := range b.Decided {
		e.places[row-b.FirstRow] = place{message: int32(b.Rows.Place(index).Message)}
	}
	for _, span := range b.Repeats {
		e.places[span.Row-b.FirstRow] = place{message: int32(b.Rows.Place(span.Start).Message)}
	}
	for i := range b.Faults {
		e.places[b.Faults[i].Row-b.FirstRow] = place{message: int32(b.Faults[i].Message)}
	}
	for i := 1; i < len(e.places); i++ {
		if before := e.places[i-1]; before.message == e.places[i].message {
			e.places[i].index = before.index + 1
		}
	}
}

// encodeRows returns the faults that follow the last decision.
func (e *messageEncoder) encodeRows(b *pipeline.Batch, faults []pipeline.Fault, out *pipeline.Output) ([]pipeline.Fault, error) {
	metadata := b.Work.Chunk.Metadata
	// Outputs wait for their delivery, so many are in use, and growing each by appends
	// would touch five times its size in new memory.
	out.Data, out.Parts = slices.Grow(out.Data, e.lastBytes), slices.Grow(out.Parts, b.Records)
	var number, offset counter
	err := e.each(b, out, func() (err error) {
		if e.batch.OfTimers() {
			return e.encodeTimer(out)
		}
		record := int(e.row - b.FirstRow)
		at := e.places[record]
		for len(faults) > 0 && faults[0].Message <= int(at.message) {
			faults = e.encodeDead(b, faults, out)
		}
		if e.key >= 0 {
			if err := e.addKey(out); err != nil {
				return err
			}
		}
		if e.Mode == Events {
			out.Data, err = e.appendEventWithValues(out.Data)
			out.Data = append(out.Data, '\n')
			out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: e.labels[e.decision.Label], Message: int(at.message)})
			return err
		}
		if len(metadata) > 0 {
			if log := metadata[at.message].Log; log != nil && *log != e.log {
				e.nameOrigin(*log)
			}
		}
		dst := append(append(out.Data, `{"batch_row":`...), number.text(int64(record))...)
		dst = append(append(dst, e.verdict()...), e.origin...)
		if len(metadata) > 0 {
			dst = append(append(dst, `,"offset":`...), offset.text(metadata[at.message].Offset)...)
		}
		if at.index > 0 || record+1 < len(e.places) && e.places[record+1].index > 0 {
			dst = strconv.AppendInt(append(dst, `,"index":`...), int64(at.index), 10)
		}
		dst, err = e.appendDetails(dst)
		out.Data = append(dst, '}', '\n')
		out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: e.labels[e.decision.Label], Message: int(at.message)})
		return err
	})
	e.lastBytes = len(out.Data)
	return faults, err
}

func (e *messageEncoder) encodeGroups(b *pipeline.Batch, out *pipeline.Output) error {
	clear(e.counts)
	clear(e.caveats)
	err := e.each(b, out, func() error {
		e.counts[e.decision.Label]++
		if e.hasCaveats() {
			e.caveats[e.decision.Label].update(e.selection, func(n int64) int64 { return n + 1 })
		}
		return nil
	})
	for _, label := range e.sorted {
		if e.counts[label] == 0 {
			continue
		}
		dst := jsontext.AppendString(append(out.Data, `{"decision":`...), e.labels[label])
		dst = strconv.AppendInt(append(dst, `,"count":`...), e.counts[label], 10)
		dst = strconv.AppendInt(append(dst, `,"batch_records":`...), int64(b.Records-len(b.Faults)-b.Duplicates), 10)
		dst = append(dst, e.origin...)
		if metadata := b.Work.Chunk.Metadata; b.OfTimers() {
			dst = append(dst, `,"`+TimerKey+`":true`...)
		} else if len(metadata) > 0 {
			dst = strconv.AppendInt(append(dst, `,"first_offset":`...), metadata[e.places[0].message].Offset, 10)
			dst = strconv.AppendInt(append(dst, `,"last_offset":`...), metadata[e.places[b.Records-1].message].Offset, 10)
		}
		dst = e.caveats[label].appendObjects(dst, func(dst []byte, n int64) []byte { return strconv.AppendInt(dst, n, 10) })
		out.Data = append(dst, '}', '\n')
		out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Label: e.labels[label], Message: -1})
	}
	return err
}

// encodeDead renders the first fault's message, and returns the faults of later ones.
func (e *messageEncoder) encodeDead(b *pipeline.Batch, faults []pipeline.Fault, out *pipeline.Output) []pipeline.Fault {
	first, n := &faults[0], sameMessage(faults)
	fault := &pipeline.Fault{Location: first.Location, Code: first.Code, Field: human.Clip(first.Field, maxReasonBytes), Reason: human.Clip(first.Reason, maxReasonBytes)}
	dst := jsontext.AppendString(append(out.Data, `{"code":`...), first.Code)
	dst = jsontext.AppendString(append(dst, `,"reason":`...), fault.Reason)
	dst = jsontext.AppendString(append(dst, `,"field":`...), fault.Field)
	dst = strconv.AppendInt(append(dst, `,"bad_records":`...), int64(n), 10)
	dst = append(dst, `,"records":[`...)
	for i := range min(n, maxNamedRecords) {
		dst = strconv.AppendInt(appendComma(dst, i), int64(e.places[faults[i].Row-b.FirstRow].index), 10)
	}
	out.Data = append(dst, "]}\n"...)
	out.Parts = append(out.Parts, pipeline.Part{End: len(out.Data), Message: first.Message, Fault: fault})
	if e.key >= 0 {
		out.Keys = append(out.Keys, nil)
	}
	return faults[n:]
}

// sameMessage counts the faults that share the first one's message.
func sameMessage(faults []pipeline.Fault) int {
	n := 1
	for n < len(faults) && faults[n].Message == faults[0].Message {
		n++
	}
	return n
}
