// Package codecs turns bytes into Arrow columns. This package is the contract;
// each format is a package below it. None of them knows rules or transports.
//
// A [Reader] cuts a file into chunks on one goroutine and does as little as it
// can. A [Decoder], one per worker, turns any chunk into a [Batch]. Messages
// from a broker need no Reader: put them in a [Chunk] and decode that.
//
// # Views
//
// A caller says what to decode with an Arrow schema of views. A view's name is
// a dotted path, which reaches through nested objects and also matches keys
// that hold the dots themselves. A path may have several views. The type says
// how the caller will read the value:
//
//	null          only whether there is a value
//	bool          a boolean
//	float64       a number; integers stay exact
//	timestamp     a time
//	date64        a time, if it is written as one; a number stays a number
//	utf8, binary  text, bytes
//	list<struct>  an array; the struct's fields are views of each element, by
//	              paths relative to it, and the path "" is the element itself
//
// A decoder never converts a value to fit a view, since that is the caller's
// policy. It returns what the record held, as ordinary Arrow: a plain array when
// the values of a batch agree on a type, a sparse union when they do not, and
// null where there is no value. Where a large batch has few of the values that
// its views ask for, those arrays are run-end encoded. A row that holds another type
// than its view asked for is marked as a mismatch by its own type. Row formats return one column per
// path, named by the path, with list elements as structs of the same shape;
// columnar formats return the stored columns that the paths reach. A format
// with no types, such as CSV, types its cells by the views. Where a path is
// wanted both as text and otherwise, it may add a column of the characters, with
// the field metadata sluice.view=text, which is null where the value is that text.
//
// A view's path never indexes an array: brackets in it are part of a key. Text that
// the format declares to be JSON has the field metadata ARROW:extension:name=arrow.json.
// If it also has the key sluice.variant, [Rows] print the value that the text spells.
//
// A time keeps what its format says of it: an instant is a timestamp with a time
// zone, a reading of a wall clock is a timestamp with none, and a day is a date.
// A time that is written as text stays text.
package codecs

import (
	"cmp"
	"context"
	"io"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs/internal/decompress"
)

// Format is one wire format with its settings. It is safe for concurrent use.
type Format interface {
	// Open starts to read a file. It does not take ownership of it.
	Open(ctx context.Context, file File, opts ReadOptions) (Reader, error)
	// NewDecoder returns a decoder for single messages and for the chunks of
	// any Reader that this Format opened.
	NewDecoder(req Request) (Decoder, error)
}

// File is the input of a [Reader].
type File struct {
	// Stream gives the bytes in order.
	Stream io.Reader
	// Random gives the same bytes by position, or is nil, as for a pipe. It
	// must stay usable until every chunk is released.
	Random io.ReaderAt
	// Size is the length in bytes when Random is set.
	Size int64
}

// Decompressed is the content of a compressed file.
type Decompressed interface {
	io.Reader
	// Position returns how many compressed bytes have been read.
	Position() int64
}

// Decompress starts to read a file that is compressed as a whole, with "gzip" or "zstd".
func Decompress(compression string, file io.Reader) Decompressed {
	return decompress.Open(compression, file)
}

// ReadOptions tunes a [Reader].
type ReadOptions struct {
	// BatchSize is the most records in a chunk, where the format lets a reader
	// tell. Zero means DefaultBatchSize. Chunks are also bounded in bytes.
	BatchSize int
	// Live makes the reader hand over whole records as soon as they arrive, in
	// place of waiting for a full chunk.
	Live bool
}

// Records returns the most records in a chunk.
func (o ReadOptions) Records() int { return cmp.Or(max(o.BatchSize, 0), DefaultBatchSize) }

// Defaults and limits that hold for every format.
const (
	// DefaultBatchSize is the default of ReadOptions.BatchSize.
	DefaultBatchSize = 10_000
	// MaxRecordBytes is the size past which a record is refused.
	MaxRecordBytes = 64 << 20
	// MaxDepth is the nesting past which a record is refused.
	MaxDepth = 10_000
)

// Reader cuts a file into chunks that decode independently of each other.
type Reader interface {
	// Next returns the next chunk, which the caller must release, or io.EOF.
	// Any other error means that the rest of the file cannot be read; every
	// record before the fault has been returned by then.
	Next(ctx context.Context) (*Chunk, error)
	// Close frees the reader. Chunks that it returned stay valid.
	Close() error
}

// Chunk is the unit of decoding.
type Chunk struct {
	// Messages are whole payloads, each with any number of records. They are
	// decoded when Part is nil. A nil message is a tombstone, and is skipped.
	Messages [][]byte
	// Metadata is empty, or parallel to Messages.
	Metadata []Metadata
	// Topic is the Kafka topic that the messages come from, or empty. Metadata.Log
	// overrides it.
	Topic string
	// Part is a piece of a file, in a form that only its Format knows.
	Part any
	// Bytes is how much of the input the chunk stands for. Queues and progress
	// are measured in it.
	Bytes int
	// OnRelease, if set, gives the chunk's memory back to its owner.
	OnRelease func()
}

// Metadata is what a transport or a log knows about a message beside its payload.
type Metadata struct {
	Offset int64
	// Time is zero when the message has none.
	Time    time.Time
	Key     []byte
	Headers []Header
	// Log is set when the chunk's messages come from several logs.
	Log *Log
}

// InMetadata reports whether a field's path names a part of a message's [Metadata], and not of its payload.
func InMetadata(path string) bool {
	root, _, _ := strings.Cut(path, ".")
	return root == "__key" || root == "__timestamp" || root == "__headers"
}

// Log names a partition of a topic.
type Log struct {
	Topic     string
	Partition int32
}

// Header is a named value that travels with a message.
type Header struct {
	Name  string
	Value []byte
}

// Release ends the life of the chunk and of any batch decoded from it. Any
// goroutine may call it, once.
func (c *Chunk) Release() {
	if c.OnRelease != nil {
		c.OnRelease()
	}
}

// Request says what a [Decoder] must produce.
type Request struct {
	// Views are the columns to decode; see the package comment.
	Views *arrow.Schema
	// Keep lists the dotted paths that [Rows.AppendKept] can print.
	Keep []string
	// KeepAll says that [Rows.AppendJSON] will be called for most rows.
	KeepAll bool
	// Deciding are the views by which a format tells a record from a wrapper of
	// records. Nil means Views. It is for callers that decode for several rule sets.
	Deciding *arrow.Schema
}

// Decoder turns chunks into batches. One goroutine may use it at a time.
type Decoder interface {
	// Decode owns the batch that it returns, which is valid until the next call
	// or the chunk's release, whichever is first. A record that cannot be read
	// is listed in Batch.Bad; an error means that nothing is known about the
	// chunk, so that none of it may be acknowledged.
	Decode(ctx context.Context, chunk *Chunk) (*Batch, error)
}

// Batch is a decoded chunk. Each record of the chunk is either a row of Columns
// or an entry of Bad, and both keep the input's order.
type Batch struct {
	// Views are the views that the batch was decoded for.
	Views *arrow.Schema
	// Columns has one row for each good record.
	Columns arrow.RecordBatch
	// Bad lists the records that could not be read.
	Bad []BadRecord
	// Skipped counts what the format defines as no record, such as blank lines.
	Skipped int
	// Rows leads from a row of Columns back to its record.
	Rows Rows
	// HasWrappers, if set, reports whether a row would have been refused as a wrapper
	// with other views as Request.Deciding. One goroutine may call it at a time.
	HasWrappers func(deciding *arrow.Schema) bool
}

// Records returns the number of records, good and bad.
func (b *Batch) Records() int { return int(b.Columns.NumRows()) + len(b.Bad) }

// Rows gives access to the records behind a batch's rows.
type Rows interface {
	// Place says where the row's record is.
	Place(row int) Place
	// Raw returns the record's bytes, or nil when the format is columnar.
	Raw(row int) []byte
	// AppendJSON appends the whole record as one line of valid JSON.
	AppendJSON(dst []byte, row int) ([]byte, error)
	// AppendKept appends the value at Request.Keep[field] as one line of valid
	// JSON, with numbers exact, or null when there is none.
	AppendKept(dst []byte, row, field int) ([]byte, error)
}

// TypedRows are the [Rows] of a format that declares its types.
type TypedRows interface {
	// Schema describes the record that [Rows.AppendJSON] prints for a row. Rows
	// of one writer's schema share the pointer. A value that no Arrow type fits,
	// such as a recursive record or a union of several types, has the null type.
	Schema(row int) *arrow.Schema
}

// LossyRows are the [Rows] of a format that counts what JSON cannot hold.
type LossyRows interface {
	// NonFinite is a running count of the infinities and NaNs that were printed,
	// as null.
	NonFinite() int
}

// StoredRows are the [Rows] of a format that stores Arrow columns.
type StoredRows interface {
	// Stored returns every column as it was stored, row for row with
	// Batch.Columns and valid as long. It needs Request.KeepAll.
	Stored() (arrow.RecordBatch, error)
}

// Place locates a record.
type Place struct {
	// Message indexes Chunk.Messages. It is 0 for a piece of a file.
	Message int
	// Line counts from 1 in the file or message. It is 0 in binary formats.
	Line int64
	// Offset is the byte at which the record starts in the file or message, or
	// -1 when records have no such byte.
	Offset int64
}

// BadRecord is a record that could not be read.
type BadRecord struct {
	// Index counts the chunk's records, good and bad, from 0.
	Index int
	// Place says where the record starts.
	Place Place
	// Code is the kind of fault, such as MALFORMED_JSON.
	Code string
	// Reason says what is wrong, and where in the record.
	Reason string
	// Bytes is the record as it came.
	Bytes []byte
	// Truncated says that Bytes is only the start of a record past MaxRecordBytes.
	Truncated bool
}
