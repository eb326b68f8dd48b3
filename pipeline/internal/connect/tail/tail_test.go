package tail

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/csv"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/codecs/text"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
)

const live = "app.log"

func init() { settle = poll }

// bed follows a/app.log, with the grant's prefix a.
type bed struct {
	*testing.T
	env      connect.Env
	source   connect.SourceDefinition
	input    connect.Input
	reader   connect.Reader
	position connect.Position
	lost     string
}

func newBed(t *testing.T) *bed {
	b := &bed{T: t, source: connect.SourceDefinition{Path: "a/" + live}}
	b.env = connect.Env{Connection: connect.Connection{Address: t.TempDir()}, Prefix: "a", Dir: filepath.Join(t.TempDir(), "state")}
	b.check(os.Mkdir(b.path(""), 0o700))
	t.Cleanup(b.stop)
	return b
}

func (b *bed) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) path(name string) string { return filepath.Join(b.env.Connection.Address, "a", name) }

func appendTo(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return errors.Join(err, file.Close())
}

func (b *bed) write(name, text string) { b.check(appendTo(b.path(name), []byte(text))) }

func (b *bed) open() (err error) {
	b.input, err = NewInput(b.env, b.source)
	if err == nil {
		b.reader, err = b.input.Open(b.Context(), "", b.position)
	}
	return err
}

func (b *bed) start() {
	b.Helper()
	b.check(b.open())
	b.position = b.reader.Start()
}

// stop does not close the input, as a killed server would not.
func (b *bed) stop() {
	if b.reader != nil {
		b.check(b.reader.Close())
	}
}

func (b *bed) next() *pipeline.Work {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), time.Minute)
	defer cancel()
	d, err := b.reader.Next(ctx)
	b.check(err)
	if d.Chunk.Metadata[0].Offset < b.position[partition] {
		b.Fatalf("offset %d comes after position %d", d.Chunk.Metadata[0].Offset, b.position[partition])
	}
	b.position = connect.Position{partition: d.Position}
	if d.Gap != nil {
		b.lost += d.Gap.Reason
	}
	return d
}

func (b *bed) expect(want ...string) {
	b.Helper()
	var got []string
	for len(got) < len(want) && slices.Equal(got, want[:len(got)]) {
		for _, m := range b.next().Chunk.Messages {
			got = append(got, string(m))
		}
	}
	if !slices.Equal(got, want) {
		b.Fatalf("got %.40q, want %.40q", got, want)
	}
}

func (b *bed) expectNothing() {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.Context(), 3*poll)
	defer cancel()
	if d, err := b.reader.Next(ctx); !errors.Is(err, context.DeadlineExceeded) {
		b.Fatalf("got %+v, %v", d, err)
	}
}

func TestDeliverySuite(t *testing.T) {
	t.Parallel()
	suite.Input(t, func(t *testing.T) suite.Source {
		b := newBed(t)
		return suite.Source{
			New: func() (connect.Input, error) { return NewInput(b.env, b.source) },
			Put: func(messages [][]byte) error {
				return appendTo(b.path(live), append(bytes.Join(messages, []byte("\n")), '\n'))
			},
		}
	})
}

func TestLines(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.check(os.Remove(b.path("")))
	b.start()
	b.expectNothing()
	b.check(os.Mkdir(b.path(""), 0o700))
	b.write(live, "\ufeffone\r\n\ntw")
	b.expect("one", "")
	b.expectNothing()
	// A file sink cuts the half line of a crash, which is no rotation.
	b.check(os.Truncate(b.path(live), 9))
	b.write(live, "two\n")
	b.expect("two")
}

func TestLatestStartsAfterTheLastWholeLine(t *testing.T) {
	b := newBed(t)
	b.source.From = "latest"
	b.write(live, "old\nne")
	b.start()
	b.write(live, "w\n")
	b.expect("new")
}

func TestAnOverlongLineIsOneDeadLetter(t *testing.T) {
	t.Parallel()
	b := newBed(t)
	b.write(live, "before\n{}")
	b.check(os.Truncate(b.path(live), maxLineBytes+blockBytes))
	b.start()
	b.expect("before")
	b.expectNothing()
	b.write(live, "\nafter\n")
	chunk := b.next().Chunk
	b.expect("after")
	columns, err := csv.NewFormat(csv.Options{Columns: []string{"a"}})
	b.check(err)
	for _, format := range []codecs.Format{json.Format{}, columns, text.Format{}} {
		decoder, err := format.NewDecoder(codecs.Request{Views: arrow.NewSchema(nil, nil)})
		b.check(err)
		batch, err := decoder.Decode(t.Context(), chunk)
		b.check(err)
		if len(batch.Bad) != 1 || batch.Records() != 1 {
			t.Errorf("%T reads %d records, of which %d are bad", format, batch.Records(), len(batch.Bad))
		}
	}
}

func TestOnlyRegularFilesWithinThePrefixAreRead(t *testing.T) {
	b := newBed(t)
	b.check(os.Mkdir(b.path("../ab"), 0o700))
	b.write("../ab/theirs", "secret\n")
	b.check(errors.Join(os.Symlink("../ab/theirs", b.path("relative")), os.Symlink(b.path("../ab/theirs"), b.path("absolute")),
		os.Symlink("../ab", b.path("linked")), syscall.Mkfifo(b.path("pipe"), 0o600), os.Mkdir(b.path("folder"), 0o700)))
	for _, path := range []string{"", "a", "ab/theirs", "a/../ab/theirs", "/a/x", "a/\x00", "a/relative", "a/absolute", "a/linked/theirs", "a/pipe", "a/folder"} {
		b.source.Path = path
		if err := b.open(); err == nil || strings.Contains(err.Error(), b.env.Connection.Address) {
			t.Errorf("%q gives %v", path, err)
		}
	}
}

func FuzzCut(f *testing.F) {
	f.Add([]byte("\ufeffa\r\n\nb"))
	f.Fuzz(func(t *testing.T, data []byte) {
		chunk := cut(data, 0)
		if n := len(chunk.Messages); n < connect.MaxMessages && chunk.Bytes != len(data) {
			t.Fatalf("%d lines cover %d of %d bytes", n, chunk.Bytes, len(data))
		}
		for i, m := range chunk.Messages {
			line, _, _ := bytes.Cut(data[chunk.Metadata[i].Offset:], []byte("\n"))
			if !bytes.Contains(line, m) || len(line)-len(m) > len("\ufeff\r") {
				t.Fatalf("the line %q became %q", line, m)
			}
		}
	})
}
