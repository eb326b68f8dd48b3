package pipeline

import (
	"fmt"
	"math/bits"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

// Batch is evaluated work. Each of its records is in a span, a fault or a duplicate.
// It belongs to the worker and is valid only during the call that receives it.
type Batch struct {
	Work *Work
	// Rules and Result are nil in a run without rules.
	Rules *host.Ruleset
	// Result and Rows share their indexes. Only those in Spans have a decision.
	Result *host.Result
	Rows   codecs.Rows
	// Candidate and its result, with the same indexes, are set when Config.Candidate
	// gave a rule set. It may reject other rows than the rules do.
	Candidate       *host.Ruleset
	CandidateResult *host.Result
	// Number counts the domain's batches that hold records, from 0.
	Number int64
	// FirstRow is the row number of the first record. Row numbers count all the
	// records of a domain from 0, the rejected ones too.
	FirstRow int64
	// Records is the number of records. When a fault stops the run, the batch
	// ends with that record.
	Records int
	// Duplicates counts the records that de-duplication left out.
	Duplicates int
	// Offsets says that the domain's first record came in a message with an
	// offset. It is the same for all batches, so a fixed layout can go by it.
	Offsets bool
	// Spans lists the decided records in input order.
	Spans []Span
	// Repeats lists the duplicates in input order, with a span for each.
	Repeats []Span
	// Faults lists the rejected records in input order.
	Faults []Fault
	// Timers, if any fired, has their decisions: a span for each, with the row number and the kept
	// fields of the record that opened the wait. They are no records. See [Batch.InOrder].
	Timers *Batch

	// fired is set in Timers. passes says that the work's Passage takes place.
	fired  *host.Timers
	passes bool
	// passedOn has, for each output, the field number of what it passes on, or -1; see keepPassedOn.
	passedOn []int
}

// Span is a stretch of decided records with no other record between them.
type Span struct {
	// Start and End bound the indexes into Batch.Result; End is excluded.
	Start, End int
	// Row is the row number of Start.
	Row int64
}

// Location says where a record is.
type Location struct {
	Origin string
	Row    int64
	codecs.Place
	// MessageOffset is the place of the record's message in its log, if InLog.
	MessageOffset int64
	InLog         bool
}

// Decided yields the index into Result and the row number of each record that has a decision, in input order.
func (b *Batch) Decided(yield func(index int, row int64) bool) {
	for _, span := range b.Spans {
		for index := span.Start; index < span.End; index++ {
			if !yield(index, span.Row+int64(index-span.Start)) {
				return
			}
		}
	}
}

// Locate says where the record at an index of Rows is. row is its row number.
func (b *Batch) Locate(index int, row int64) Location { return b.Work.locate(b.Rows.Place(index), row) }

func (w *Work) locate(place codecs.Place, row int64) Location {
	l := Location{Origin: w.Log(place.Message).Topic, Row: row, Place: place}
	if metadata := w.Chunk.Metadata; place.Message >= 0 && place.Message < len(metadata) {
		l.MessageOffset, l.InLog = metadata[place.Message].Offset, true
	} else if opener, ok := w.Opener(place.Message); ok {
		l.MessageOffset, l.InLog = opener.metadata.Offset, opener.inLog
	}
	return l
}

// Log returns the topic and the partition of what [Work.Message] returns.
func (w *Work) Log(message int) codecs.Log {
	if message >= firstOpener {
		return w.openers.at(message - firstOpener).Log
	}
	if metadata := w.Chunk.Metadata; message >= 0 && message < len(metadata) && metadata[message].Log != nil {
		return *metadata[message].Log
	}
	return codecs.Log{Topic: w.Origin, Partition: w.Partition}
}

// String gives the origin with the message's offset, the line or the row number,
// whichever is known first.
func (l Location) String() string {
	if l.InLog {
		return fmt.Sprintf("%s: offset %d", l.Origin, l.MessageOffset)
	}
	if l.Line > 0 {
		return fmt.Sprintf("%s:%d", l.Origin, l.Line)
	}
	return fmt.Sprintf("%s: row %d", l.Origin, l.Row)
}

// Fault is a record that gets no decision, because it could not be read or the
// rules rejected it. As an error it is the record that stopped a run.
type Fault struct {
	Location
	// Code is the kind of fault, such as MALFORMED_JSON.
	Code string
	// Field is the field at fault, if there is one.
	Field  string
	Reason string

	bad   *codecs.BadRecord // set when the record could not be read
	index int               // into Batch.Result otherwise
}

// Error gives the place, the code and the reason.
func (f *Fault) Error() string {
	if f.Field != "" {
		return fmt.Sprintf("%s: %s: %s: %s", f.Location, f.Code, f.Field, f.Reason)
	}
	return fmt.Sprintf("%s: %s: %s", f.Location, f.Code, f.Reason)
}

// detached returns a copy that holds none of the batch's memory.
func (f Fault) detached() Fault {
	f.bad = nil
	return f
}

// AppendRecord appends the record of one of b.Faults as it came, or as JSON when
// the format is columnar. truncated says that the record was past
// [codecs.MaxRecordBytes] and this is only its start.
func (b *Batch) AppendRecord(dst []byte, f *Fault) (record []byte, truncated bool, err error) {
	if f.bad != nil {
		return append(dst, f.bad.Bytes...), f.bad.Truncated, nil
	}
	if raw := b.Rows.Raw(f.index); raw != nil {
		return append(dst, raw...), false, nil
	}
	record, err = b.Rows.AppendJSON(dst, f.index)
	return record, false, err
}

// arrange merges the unreadable records and the rejected rows into Spans and Faults.
// It returns how many rows of the result the batch covers, and the fault that
// stops the run, if there is one.
func (b *Batch) arrange(decoded *codecs.Batch, stopAtBad bool) (rows int, stop *Fault) {
	bad, total := decoded.Bad, int(decoded.Columns.NumRows())
	var rejected []host.Rejection
	if b.Result != nil {
		rejected = b.Result.Rejected()
	}
	record := 0
	for stop == nil {
		n := total - rows
		if len(bad) > 0 {
			n = min(n, bad[0].Index-record)
		}
		if len(rejected) > 0 {
			n = min(n, rejected[0].Row-rows)
		}
		if n > 0 {
			b.Spans = append(b.Spans, Span{Start: rows, End: rows + n, Row: b.FirstRow + int64(record)})
			rows, record = rows+n, record+n
		}
		row := b.FirstRow + int64(record)
		var fault Fault
		var fatal bool
		switch {
		case len(bad) > 0 && (bad[0].Index <= record || rows == total):
			fault = Fault{Location: b.Work.locate(bad[0].Place, row), Code: bad[0].Code, Reason: bad[0].Reason, bad: &bad[0]}
			fatal, bad = stopAtBad, bad[1:]
		case len(rejected) > 0 && rejected[0].Code == host.Duplicate:
			b.Repeats = append(b.Repeats, Span{Start: rows, End: rows + 1, Row: row})
			rejected, rows, record = rejected[1:], rows+1, record+1
			b.Duplicates++
			continue
		case len(rejected) > 0:
			r := rejected[0]
			fault = Fault{Location: b.Locate(r.Row, row), Code: r.Code, Field: r.Field, Reason: r.Reason, index: r.Row}
			fatal, rejected = stopAtBad || r.Fatal, rejected[1:]
			rows++
		default:
			b.Records = record
			return rows, nil
		}
		record++
		b.Faults = append(b.Faults, fault)
		if fatal {
			stop = new(fault.detached())
		}
	}
	b.Records = record
	return rows, stop
}

// RowOf returns the row number of the record at an index of Rows, in a span or not.
func (b *Batch) RowOf(index int) int64 {
	row := b.FirstRow + int64(index)
	for i := 0; i < len(b.Faults) && b.Faults[i].Row <= row; i++ {
		if b.Faults[i].bad != nil {
			row++
		}
	}
	return row
}

// countBits counts the set bits from start up to end.
func countBits(words []uint64, start, end int) int64 {
	if start >= end {
		return 0
	}
	first, last := start/64, (end-1)/64
	n := 0
	for _, w := range words[first : last+1] {
		n += bits.OnesCount64(w)
	}
	n -= bits.OnesCount64(words[first] & (1<<(start%64) - 1))
	n -= bits.OnesCount64(words[last] >> ((end - 1) % 64) >> 1)
	return int64(n)
}
