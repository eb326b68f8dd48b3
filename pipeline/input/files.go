package input

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/avro"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Files is a [pipeline.Source] that reads files, or a stream, one after another
// as a single domain. Pipes and devices are decided as their records arrive.
type Files struct {
	// ctx bounds the reads of S3 objects, which workers make too.
	ctx     context.Context
	cancel  context.CancelFunc
	catalog *catalog
	paths   []string
	size    int64
	domain  pipeline.Domain

	waiting []*file // the first is the one being read
	// finished is the stored bytes of the files before that one.
	finished int64
	position atomic.Int64
	// stuck says that a read was abandoned; its goroutine then owns the files.
	stuck error
	// aside is the read that another goroutine is making, if any.
	aside *asideRead
	// ticks is nil unless time is to pass; see LetTimePass.
	ticks <-chan time.Time
	clock pipeline.IdleClock
}

// file is one input. It is opened on first use.
type file struct {
	name string
	// topic is that of a Kafka log, if its folder tells.
	topic string
	// parts is the file, or the segments of a Kafka log. A stream has none.
	parts  []storage.Entry
	stream io.Reader // nil until the parts are opened
	size   int64     // -1 for a pipe
	owned  io.Closer
	// fields are the keys of the partition folders that the file is in.
	fields []pipeline.Field

	archive codecs.Decompressed // nil unless it is compressed
	format  codecs.Format
	reader  codecs.Reader
	// done is how many of the stored bytes the chunks so far stand for.
	done int64
	// users counts the unreleased chunks, which may still read, less one once the
	// source has closed the file.
	users atomic.Int32
}

func newFile(e storage.Entry) *file {
	return &file{name: e.Name, parts: []storage.Entry{e}, size: e.Size}
}

func (f *file) remote() bool { return len(f.parts) > 0 && f.parts[0].Remote() }

// Open finds the files that the paths stand for, as [storage.Store.ListEvents] does, and
// returns their source, which the caller must close. Reads from S3 end with ctx.
func Open(ctx context.Context, paths []string, options Options) (*Files, error) {
	c, err := newCatalog(options)
	if err != nil {
		return nil, err
	}
	var entries []storage.Entry
	for _, path := range paths {
		found, err := c.list(ctx, path)
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	if len(paths) > 1 {
		if err := c.store.RefuseTables(ctx, entries); err != nil {
			return nil, err
		}
	}
	files := group(entries)
	setPartitions(files)
	return newFiles(ctx, c, files)
}

// Stream returns the source of a stream such as standard input, which it does
// not close. name stands for the stream in reports.
func Stream(ctx context.Context, name string, stream io.Reader, options Options) (*Files, error) {
	c, err := newCatalog(options)
	if err != nil {
		return nil, err
	}
	f := &file{name: name, stream: stream, size: -1}
	if handle, ok := stream.(*os.File); ok {
		if at, err := handle.Seek(0, io.SeekCurrent); err == nil && at == 0 {
			f.size = sizeOf(handle)
		}
	}
	return newFiles(ctx, c, []*file{f})
}

// sizeOf is -1 for what must be read as a pipe. That includes an empty file,
// since files that the kernel makes up claim to be empty.
func sizeOf(handle *os.File) int64 {
	info, err := handle.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return -1
	}
	return info.Size()
}

func newFiles(ctx context.Context, c *catalog, files []*file) (*Files, error) {
	// What is wrong with a named format shows before any input is waited for.
	if name := cmp.Or(c.input, c.format); name != "" {
		if _, err := c.get(ctx, name); err != nil {
			return nil, err
		}
	}
	s := &Files{catalog: c, waiting: files}
	s.ctx, s.cancel = context.WithCancel(ctx)
	for _, f := range files {
		s.size += f.size
		for _, part := range f.parts {
			s.paths = append(s.paths, part.Name)
		}
	}
	if slices.ContainsFunc(files, func(f *file) bool { return f.size < 0 }) {
		s.size = -1
	}
	return s, nil
}

// Paths lists the files that the source reads, in order. A stream has none.
func (s *Files) Paths() []string { return slices.Clone(s.paths) }

// Size is the length of all the input as it is stored, or -1 when it is not known.
func (s *Files) Size() int64 { return s.size }

// Position is how much of Size has been read. Any goroutine may call it.
func (s *Files) Position() int64 { return s.position.Load() }

// FormatName returns the name of the format of a work that s returned, whether it
// was detected or named. Any goroutine may call it.
func (s *Files) FormatName(work *pipeline.Work) string { return s.catalog.nameOf(work.Format) }

// Next implements [pipeline.Source]. A work's position is that of [Files.Position].
func (s *Files) Next(ctx context.Context) (*pipeline.Work, error) {
	for s.stuck == nil && len(s.waiting) > 0 {
		f := s.waiting[0]
		read := s.read
		if s.aside != nil || f.size <= 0 || f.remote() {
			read = s.readAside
		}
		chunk, err := read(ctx, f)
		if errors.Is(err, errIdle) {
			passage, _ := s.clock.CaughtUp(time.Now())
			return s.passage(passage), nil
		}
		if errors.Is(err, errNoSegments) {
			var apart []*file
			for _, part := range f.parts {
				apart = append(apart, newFile(part))
			}
			s.waiting = append(apart, s.waiting[1:]...)
			f.leave()
			continue
		}
		if err == io.EOF { //nolint:errorlint // A wrapped EOF is a file that was cut short.
			s.waiting[0] = nil // Its buffers are garbage now.
			s.waiting, s.finished = s.waiting[1:], s.finished+max(f.size, f.done)
			s.advance(s.finished)
			err = f.close()
			if err == nil {
				continue
			}
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.name, err)
		}
		f.done += int64(chunk.Bytes)
		if f.archive != nil {
			f.done = f.archive.Position()
		}
		if f.size >= 0 {
			f.done = min(f.done, f.size)
		}
		s.advance(s.finished + f.done)
		chunk.Topic = f.topic
		return &pipeline.Work{Chunk: f.lend(chunk), Format: f.format, Origin: f.name, Fields: f.fields, Domain: &s.domain, Position: s.Position()}, nil
	}
	if s.stuck != nil {
		return nil, s.stuck
	}
	if s.ticks != nil {
		s.ticks = nil
		return s.passage(host.Passage{End: true}), nil
	}
	return nil, io.EOF
}

// LetTimePass implements [pipeline.TimedSource]. Time passes while a pipe is empty, and at the end.
func (s *Files) LetTimePass() { s.ticks = time.Tick(pipeline.IdlePace) }

func (s *Files) passage(passage host.Passage) *pipeline.Work {
	work := pipeline.NewPassage(&s.domain, "timers", passage)
	work.Position = s.Position()
	return work
}

// advance keeps the position within Size, which a growing file can pass.
func (s *Files) advance(position int64) {
	if s.size >= 0 {
		position = min(position, s.size)
	}
	s.position.Store(position)
}

// Ack implements [pipeline.Source]. A file has no position to save.
func (s *Files) Ack(*pipeline.Work) error { return nil }

// Close frees the file that is being read, once its chunks are released. Chunks of
// S3 objects cannot be decoded after it.
func (s *Files) Close() error {
	s.cancel()
	if s.stuck != nil || s.aside != nil || len(s.waiting) == 0 {
		return nil
	}
	f := s.waiting[0]
	s.waiting = nil
	return f.close()
}

func (s *Files) read(ctx context.Context, f *file) (*codecs.Chunk, error) {
	if f.reader == nil {
		if err := s.open(ctx, f); err != nil {
			return nil, err
		}
	}
	chunk, err := f.reader.Next(ctx)
	if err == io.EOF && f.archive != nil { //nolint:errorlint // Only a plain EOF is a clean end.
		// A format may end before its stream does, and the checksum comes last.
		if _, err := io.Copy(io.Discard, f.archive); err != nil {
			return nil, err
		}
	}
	return chunk, err
}

// errNoSegments says that files which are named like Kafka's are something else.
var errNoSegments = errors.New("these are no Kafka segments")

func (s *Files) open(ctx context.Context, f *file) error {
	if err := s.reach(f); err != nil {
		return err
	}
	in := &peeker{stream: f.stream, live: f.size < 0}
	f.archive = unpack(in)
	if f.archive != nil {
		in = &peeker{stream: f.archive, live: in.live}
	}
	name, err := s.catalog.identify(f.name, in)
	if len(f.parts) > 1 && name != kafkaLogName {
		return errNoSegments
	}
	if err != nil {
		return cmp.Or(in.failure(), err)
	}
	if name == debeziumName && avro.Sniff(in.peek(func(head []byte) bool { return head[0] != 'O' || len(head) >= 4 })) {
		name = avroDebezium
	}
	if f.format, err = s.catalog.get(s.ctx, name); err != nil {
		return err
	}
	if name == kafkaLogName {
		f.topic = topicOf(f)
	}
	source := codecs.File{Stream: in}
	// One request for all of an object beats many for its parts, unless a format must skip about.
	if !in.live && f.archive == nil && (!f.remote() || name == parquetName || name == kafkaLogName) {
		source.Random, source.Size = f.stream.(io.ReaderAt), f.size
	}
	reader, err := f.format.Open(ctx, source, codecs.ReadOptions{BatchSize: s.catalog.BatchSize, Live: in.live})
	if err == io.EOF { //nolint:errorlint // Only Next may report a clean end.
		return io.ErrUnexpectedEOF
	}
	if err == nil {
		f.reader = reader
	}
	return err
}

// reach opens the file's parts, if it is not a stream.
func (s *Files) reach(f *file) (err error) {
	var opened storage.File
	switch len(f.parts) {
	case 0:
		return nil
	case 1:
		if opened, err = s.catalog.store.Open(s.ctx, f.parts[0]); err != nil {
			return err
		}
	default:
		opened = join(s.ctx, s.catalog.store, f.parts)
	}
	f.stream, f.owned = opened, opened
	if handle, ok := opened.(*os.File); ok {
		f.size = sizeOf(handle)
	}
	return nil
}

// lend returns a chunk that keeps the file open until it is released.
func (f *file) lend(chunk *codecs.Chunk) *codecs.Chunk {
	f.users.Add(1)
	lent := *chunk
	lent.OnRelease = func() {
		chunk.Release()
		f.leave()
	}
	return &lent
}

func (f *file) close() (err error) {
	if f.reader != nil {
		err = f.reader.Close()
	}
	f.leave()
	return err
}

func (f *file) leave() {
	if f.users.Add(-1) < 0 && f.owned != nil {
		_ = f.owned.Close() // It was only read.
	}
}
