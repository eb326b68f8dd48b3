package kafkalog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/snappy"

	"github.com/sluice-rules/sluice/codecs"
)

type logCase struct {
	name string
	log  []byte
	want outcome // reasons and err need only be parts of the real ones
}

func logCases() []logCase {
	const malformed, open = ":" + codeMalformed, ":" + codeUnfinished
	nested := func(depth int) entry {
		e := set(1, None, at(0, 2))
		for range depth {
			e = wrap(1, Gzip, 2, must(deflate(e, Gzip, 1)))
		}
		return e
	}
	plain0, plain1 := set(0, None, at(1, 2)), set(1, None, at(0, 1))
	blocks := appendBytes32(appendBytes32(nil, snappy.Encode(nil, plain0[:9])), snappy.Encode(nil, plain0[9:]))
	recount := func(count uint32) entry {
		e := set(2, None, at(0, 1))
		binary.BigEndian.PutUint32(e[countAt:], count)
		e.seal()
		return e
	}
	mixed := at(0, 1, 2)
	mixed[0].Value, mixed[1].Value = []byte("{"), nil
	return []logCase{
		{"empty", nil, outcome{}},
		{"mixed versions", join(set(0, LZ4, at(0, 1)), set(1, Snappy, at(2, 4)), set(2, Zstd, at(7, 90)), set(1, None, at(91))), outcome{records: "0 1 2 4 7 90 91"}},
		{"relative offsets", wrap(1, Gzip, 105, must(deflate(set(1, None, at(0, 2, 5)), Gzip, 1))), outcome{records: "100 102 105"}},
		{"absolute offsets", wrap(0, Gzip, 105, must(deflate(set(0, None, at(0, 2, 5)), Gzip, 0))), outcome{records: "0 2 5"}},
		{"a producer's wrapper", wrap(1, Gzip, 0, must(deflate(plain1, Gzip, 1))), outcome{records: "0 1"}},
		{"a producer's wrapper at -1", wrap(1, Gzip, -1, must(deflate(plain1, Gzip, 1))), outcome{records: "0 1"}},
		{"sized sets", join(sized(plain0), sized(nil), sized(set(1, Gzip, at(-1, -1)))), outcome{records: "1 2 -1 -1"}},
		{"sized and empty", sized(nil), outcome{}},
		{"sized and cut off", sized(plain0)[:4+len(plain0)/2], outcome{records: "1", err: "cut off in the message set"}},
		{"false size", join(sized(plain0[:len(plain0)-1]), plain0[len(plain0)-1:]), outcome{records: "1", err: "the size of its message set"}},
		{"old LZ4 in version 0", wrap(0, LZ4, 2, must(deflate(plain0, LZ4, 0))), outcome{records: "1 2"}},
		{"true LZ4 in version 0", wrap(0, LZ4, 2, must(deflate(plain0, LZ4, 1))), outcome{records: "1 2"}},
		{"old LZ4 in version 1", wrap(1, LZ4, 1, must(deflate(plain1, LZ4, 0))), outcome{records: "1" + malformed, reasons: "checksum"}},
		{"raw snappy", wrap(0, Snappy, 2, snappy.Encode(nil, plain0)), outcome{records: "1 2"}},
		{"xerial blocks", wrap(0, Snappy, 2, join(entry(xerialHeader), blocks)), outcome{records: "1 2"}},
		{"little-endian xerial", wrap(0, Snappy, 2, join(entry(xerialMagic+"\x01\x00\x00\x00\x01\x00\x00\x00"), blocks)), outcome{records: "1 2"}},
		{"zstd in version 1", wrap(1, Zstd, 1, must(deflate(plain1, Zstd, 1))), outcome{records: "1" + malformed, reasons: "no compression by zstd"}},
		{"nested", nested(maxWrapperDepth), outcome{records: "0 2"}},
		{"too deep", nested(maxWrapperDepth + 1), outcome{records: "2" + malformed, reasons: "deeper than"}},
		{"empty wrapper", wrap(1, Gzip, 1, must(deflate(nil, Gzip, 1))), outcome{records: "1" + malformed, reasons: "cut off"}},
		{"inner CRC", wrap(0, Gzip, 2, must(deflate(damaged(slices.Clone(plain0)), Gzip, 0))), outcome{records: "2" + malformed, reasons: "inner message 2: its CRC"}},
		{"bomb", must(renderBatch(2, Zstd, []Message{{Value: make([]byte, 4<<20)}})), outcome{records: "0" + malformed, reasons: "more than the limit"}},
		{"snappy's false size", wrap(0, Snappy, 0, []byte("\xff\xff\xff\xff\x07abc")), outcome{records: "0" + malformed, reasons: "snappy data is damaged"}},
		{"count too high", recount(1 << 30), outcome{records: "0" + malformed, reasons: "record 3 of"}},
		{"count too low", recount(1), outcome{records: "0" + malformed, reasons: "do not fill"}},
		{"bad CRCs among bad payloads", join(set(2, None, mixed), damaged(set(2, None, at(3, 4))), damaged(set(1, None, at(5))), set(2, None, at(6)), wrap(0, None, 7, []byte("x"))),
			outcome{records: "0:MALFORMED_JSON 2 3" + malformed + " 5" + malformed + " 6 7:MALFORMED_JSON", reasons: "its CRC is", skipped: 1}},
		{"preallocated", join(plain0, make([]byte, 300_000)), outcome{records: "1 2"}},
		{"hole", join(plain0, make([]byte, 100), plain0), outcome{records: "1 2", err: "hole"}},
		{"false length", join(plain0, entry("\x00\x00\x00\x00\x00\x00\x00\x03\x7f\x00\x00\x00")), outcome{records: "1 2", err: "no Kafka batch at byte 66"}},
		{"interleaved transactions", join(data(1, 0, 1), data(2, 2), set(2, None, at(3)), data(1, 4), end(2, 5, commit), data(2, 6), end(1, 7, abort), data(1, 8), end(2, 9, abort), end(1, 10, commit)),
			outcome{records: "2 3 8", skipped: 8}},
		{"open transaction", join(data(1, 0), end(1, 1, commit), data(1, 2, 3), data(2, 4), end(2, 5, commit), set(2, None, at(6))),
			outcome{records: "0 2" + open + " 3" + open + " 4 6", reasons: "input ends", skipped: 2}},
		{"cut-off marker", join(data(1, 0), set(2, None, at(1)), end(1, 2, commit)[:70]), outcome{records: "0" + open + " 1", reasons: "input ends", err: "cut off"}},
		{"damaged marker", join(data(1, 0), damaged(end(1, 1, abort)), data(1, 2), end(1, 3, commit)),
			outcome{records: "0" + open + " 1" + malformed + " 2", reasons: "damaged", skipped: 1}},
		{"another partition's marker", join(data(1, 5), data(1, 0), end(1, 1, commit)), outcome{records: "5" + open + " 0", reasons: "anew", skipped: 1}},
	}
}

func TestLogs(t *testing.T) {
	for _, c := range logCases() {
		t.Run(c.name, func(t *testing.T) {
			got := replayAllWays(t, c.log)
			if got.records != c.want.records || got.skipped != c.want.skipped || !strings.Contains(got.reasons, c.want.reasons) ||
				!strings.Contains(got.err, c.want.err) || (got.err == "") != (c.want.err == "") {
				t.Errorf("got %+v\nwant %+v", got, c.want)
			}
		})
	}
}

func TestCutAnywhere(t *testing.T) {
	first := set(1, Gzip, at(0, 1))
	log := join(first, set(2, None, at(2)))
	for size := len(first) + 1; size < len(log); size++ {
		if got := replayAllWays(t, log[:size]); got.records != "0 1" || !strings.Contains(got.err, "cut off") {
			t.Fatalf("cut at %d: %+v", size, got)
		}
	}
}

// The log outgrows the memory of a pipe's backlog while producer 0 stays open.
func TestRandomTransactions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var (
		log  []byte
		open [4][]int
		want []int
	)
	const entries = 3000
	for offset := range entries + len(open) {
		producer := 1 + random.IntN(3)
		if offset == 0 || offset >= entries {
			producer = offset % len(open)
		}
		if offset >= entries || offset > 0 && random.IntN(3) == 0 {
			how := byte(random.IntN(2))
			log = append(log, end(uint64(producer), int64(offset), how)...)
			if how == commit {
				want = append(want, open[producer]...)
			}
			open[producer] = nil
			continue
		}
		messages := at(int64(offset))
		messages[0].Key = make([]byte, 5000)
		log, open[producer] = append(log, flagged(uint64(producer), transactionalBit, messages)...), append(open[producer], offset)
	}
	slices.Sort(want)
	got := replayAllWays(t, log)
	if got != (outcome{records: strings.Trim(fmt.Sprint(want), "[]"), skipped: entries + len(open) - len(want)}) || len(log) < 2*maxBacklogMemory {
		t.Errorf("a log of %d bytes gave %+v\nwant %v", len(log), got, want)
	}
}

func TestLiveReaderDoesNotWaitBehindATransaction(t *testing.T) {
	source, sink := io.Pipe()
	defer sink.Close()
	go func() { _, _ = sink.Write(join(set(2, None, at(0)), data(1, 1))) }()
	reader := must(format.Open(t.Context(), codecs.File{Stream: source}, codecs.ReadOptions{Live: true}))
	if chunk := must(reader.Next(t.Context())); chunk.Bytes != len(set(2, None, at(0))) {
		t.Errorf("the chunk has %d bytes", chunk.Bytes)
	}
}

func TestSetsParseBackEqual(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	field := func() []byte {
		return [][]byte{nil, {}, []byte("key"), bytes.Repeat([]byte{byte(random.Int()), 1}, 20_000)}[random.IntN(4)]
	}
	for version := range 3 {
		for codec := None; codec.existsIn(version) == nil; codec++ {
			messages := make([]Message, 20)
			for i := range messages {
				m := Message{field(), codecs.Metadata{Offset: 1<<40 + int64(3*i+random.IntN(3)), Key: field()}}
				if version > 0 && i%4 > 0 {
					m.Time = time.UnixMilli(random.Int64N(1 << 41)).UTC()
				}
				if version == 2 && i%2 == 0 {
					m.Headers = []codecs.Header{{Name: "a", Value: field()}, {Value: field()}}
				}
				messages[i] = m
			}
			log := set(version, codec, messages)
			if got, err := ParseSet(log); err != nil || !reflect.DeepEqual(got, messages) {
				t.Errorf("version %d, %s: the messages differ (%v)", version, codec, err)
			}
			if !Sniff(log) {
				t.Errorf("version %d, %s is not recognized", version, codec)
			}
		}
	}
}

func sized(set entry) entry { return appendBytes32(nil, append(entry{}, set...)) }

func TestProducersSetsParseBackEqual(t *testing.T) {
	for version := range 3 {
		for codec := None; codec.existsIn(version) == nil; codec++ {
			// The last offsets start with bytes that could be a size.
			for _, messages := range [][]Message{at(-1, -1, -1), at(0, 1), at(1000<<32 + 100)} {
				plain, withSize := set(version, codec, messages), must(AppendSizedSet([]byte("x"), version, codec, messages))[1:]
				if !bytes.Equal(withSize, sized(plain)) {
					t.Errorf("version %d, %s: the sized set is %x", version, codec, withSize)
				}
				for _, log := range [][]byte{plain, withSize} {
					if got, err := ParseSet(log); err != nil || !reflect.DeepEqual(got, messages) || !Sniff(log) {
						t.Errorf("version %d, %s: %x gives %v, %v", version, codec, log, got, err)
					}
				}
			}
		}
	}
}

func TestAppendSetRefusesWhatWouldBeLost(t *testing.T) {
	for want, err := range map[string]error{
		"no version 3":   second(AppendSet(nil, 3, None, at(0))),
		"by zstd":        second(AppendSet(nil, 1, Zstd, at(0))),
		"must rise":      second(AppendSet(nil, 1, None, at(1, 1))),
		"all be -1":      second(AppendSet(nil, 1, None, at(-1, 0))),
		"too far":        second(AppendSet(nil, 2, None, at(0, 1<<31))),
		"has a time":     second(AppendSet(nil, 0, None, []Message{{Metadata: codecs.Metadata{Time: time.Unix(1, 0)}}})),
		"need version 2": second(AppendSet(nil, 1, None, []Message{{Metadata: codecs.Metadata{Headers: make([]codecs.Header, 1)}}})),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func second[T any](_ T, err error) error { return err }

func TestLogAppendTime(t *testing.T) {
	messages := at(0, 1)
	messages[0].Time, messages[1].Time = time.UnixMilli(5), time.UnixMilli(9)
	wrapper := set(1, Gzip, messages)
	wrapper[messageAttributesAt] |= logAppendTimeBit
	wrapper.seal()
	for _, log := range []entry{wrapper, flagged(0, logAppendTimeBit, messages)} {
		if got := must(ParseSet(log)); got[0].Time.UnixMilli() != 9 || got[1].Time.UnixMilli() != 9 {
			t.Errorf("version %d: %v", log.magic(), got)
		}
	}
}

func TestSniff(t *testing.T) {
	for version := range 3 {
		if log := set(version, None, []Message{{Value: make([]byte, 9000)}}); !Sniff(log[:4096]) {
			t.Errorf("the start of version %d is not recognized", version)
		}
	}
	for _, head := range [][]byte{nil, make([]byte, 100), bytes.Repeat([]byte(`{"a":1}`), 20), damaged(set(2, None, at(0)))} {
		if Sniff(head) {
			t.Errorf("%q is taken for a log", head)
		}
	}
}

func TestLogsAsMessages(t *testing.T) {
	chunk := &codecs.Chunk{Messages: [][]byte{nil, set(2, Gzip, at(0, 1)), set(0, None, at(2, 3))[:40], set(1, None, at(4))}}
	batch := must(must(format.NewDecoder(codecs.Request{})).Decode(t.Context(), chunk))
	var got []string
	for row := range int(batch.Columns.NumRows()) {
		got = append(got, fmt.Sprintf("%d%s", batch.Rows.Place(row).Message, must(batch.Rows.AppendJSON(nil, row))))
	}
	if strings.Join(got, " ") != `1{"n":0} 1{"n":1} 2{"n":2} 3{"n":4}` || batch.Skipped != 1 ||
		len(batch.Bad) != 1 || batch.Bad[0].Index != 3 || batch.Bad[0].Place.Message != 2 || len(batch.Bad[0].Bytes) != 7 {
		t.Errorf("got %v and %+v", got, batch)
	}
}

func TestUnpackingAllocatesNothingPerRecord(t *testing.T) {
	messages := make([]Message, 1000)
	for i := range messages {
		messages[i].Offset, messages[i].Headers = int64(i), []codecs.Header{{Name: "trace"}}
	}
	for codec := None; codec <= Zstd; codec++ {
		var u unpacker
		e := set(2, codec, messages)
		if n := testing.AllocsPerRun(5, func() { u.reset(); _ = u.unpack(e) }); n > 20 || len(u.values) != len(messages) {
			t.Errorf("%s: %v allocations for %d records", codec, n, len(u.values))
		}
	}
}

func FuzzLog(f *testing.F) {
	for _, c := range logCases() {
		if len(c.log) < 4096 {
			f.Add(c.log, true)
		}
	}
	f.Fuzz(func(t *testing.T, log []byte, reseal bool) {
		log = slices.Clone(log)
		// Right checksums let a mutation reach what they guard.
		for e := entry(log); reseal && len(e) > prefixBytes; {
			size, err := e.size()
			if err != nil || size > len(e) {
				break
			}
			e[:size].seal()
			e = e[size:]
		}
		Sniff(log)
		got := replayAllWays(t, log)
		if _, err := ParseSet(log); err == nil && got.err != "" {
			t.Errorf("ParseSet missed %s", got.err)
		}
	})
}
