package parquet

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow"
)

const (
	encodingPlain           = 0
	encodingPlainDictionary = 2
	encodingRLE             = 3
	encodingBitPacked       = 4
	encodingDelta           = 5
	encodingDeltaLength     = 6
	encodingDeltaBytes      = 7
	encodingDictionary      = 8
	encodingStreamSplit     = 9
)

// pageValues reads the values of one page, any number at a time.
type pageValues struct {
	leaf     *leaf
	encoding int
	in       input
	// started is false until a value is read. A page of nulls may store nothing.
	started bool

	runs              hybrid
	numbers, prefixes deltas
	position          int
	previous          []byte
	scratch           buffer[int32]
}

func (p *pageValues) reset(l *leaf, encoding int, in input) {
	if encoding == encodingPlainDictionary {
		encoding = encodingDictionary
	}
	*p = pageValues{leaf: l, encoding: encoding, in: in, previous: p.previous[:0], scratch: p.scratch}
}

func (p *pageValues) start() {
	if p.started {
		return
	}
	p.started = true
	switch kind := p.leaf.physical; {
	case p.encoding == encodingPlain && kind == physicalBool:
		p.runs = hybrid{width: 1, left: 8 * len(p.in), packed: p.in}
	case p.encoding == encodingPlain:
	case p.encoding == encodingDictionary:
		width := p.in.take(1)[0]
		if width > 32 {
			fail("an index of %d bits is impossible", width)
		}
		p.runs = hybrid{in: p.in, width: uint(width)}
	case p.encoding == encodingRLE && kind == physicalBool:
		p.runs = hybrid{in: p.in.prefixed(), width: 1}
	case p.encoding == encodingDelta && (kind == physicalInt32 || kind == physicalInt64):
		p.numbers = newDeltas(p.in)
	case p.encoding == encodingDeltaLength && kind == physicalBytes:
		p.numbers = newDeltas(p.in)
		p.in = p.numbers.rest()
	case p.encoding == encodingDeltaBytes && (kind == physicalBytes || kind == physicalFixed):
		p.prefixes = newDeltas(p.in)
		p.numbers = newDeltas(p.prefixes.rest())
		p.in = p.numbers.rest()
	case p.encoding == encodingStreamSplit && kind != physicalBool && kind != physicalBytes:
		if len(p.in)%p.leaf.stored != 0 {
			fail("%d bytes cannot be split into %d streams", len(p.in), p.leaf.stored)
		}
	default:
		fail("encoding %d is not supported for %s", p.encoding, p.leaf.typ)
	}
}

// indexes reads from a dictionary-encoded page.
func (p *pageValues) indexes(dst []int32, dictionarySize int) {
	p.start()
	readHybrid(&p.runs, dst)
	if 1<<p.runs.width <= dictionarySize {
		return
	}
	for _, index := range dst {
		if uint32(index) >= uint32(dictionarySize) {
			fail("index %d is outside a dictionary of %d values", uint32(index), dictionarySize)
		}
	}
}

// read appends n values from a page in any other encoding.
func (p *pageValues) read(out *values, n int) {
	p.start()
	switch size := p.leaf.stored; {
	case p.leaf.physical == physicalBool:
		readHybrid(&p.runs, out.data.extend(n))
	case p.encoding == encodingPlain && size == 0:
		p.readPrefixed(out, n)
	case p.encoding == encodingPlain:
		src := p.in.take(n * size)
		copy(out.data.extend(len(src)), src)
	case p.encoding == encodingDelta && size == 4:
		readDeltas(&p.numbers, arrow.GetData[int32](out.data.extend(4*n)))
	case p.encoding == encodingDelta:
		readDeltas(&p.numbers, arrow.GetData[int64](out.data.extend(8*n)))
	case p.encoding == encodingStreamSplit:
		p.readStreams(out, n)
	default:
		p.readSuffixes(out, n)
	}
}

func (p *pageValues) readPrefixed(out *values, n int) {
	if n > len(p.in)/4 {
		panic(fault{errCutShort})
	}
	// short values are moved as one block, which costs less than a call.
	const short = 32
	in, ends, end := p.in, out.ends(n), len(out.data)
	data := out.data[:cap(out.data)]
	for i := range ends {
		if len(in) >= 4+short && end+short <= len(data) {
			if size := int(binary.LittleEndian.Uint32(in)); size <= short {
				low, high := [16]byte(in[4:]), [16]byte(in[20:])
				*(*[16]byte)(data[end:]), *(*[16]byte)(data[end+16:]) = low, high
				in, end = in[4+size:], end+size
				ends[i] = int32(end)
				continue
			}
		}
		value := in.prefixed()
		if end+len(value) > len(data) {
			out.data = data[:end]
			out.data.grow(max(len(value), min(len(value)*(n-i), len(in))))
			data = out.data[:cap(out.data)]
		}
		end += copy(data[end:], value)
		ends[i] = int32(end)
	}
	p.in, out.data = in, data[:end]
}

func (p *pageValues) readStreams(out *values, n int) {
	size := p.leaf.stored
	count := len(p.in) / size
	if n > count-p.position {
		panic(fault{errCutShort})
	}
	dst := out.data.extend(n * size)
	for stream := range size {
		for i, b := range p.in[stream*count+p.position:][:n] {
			dst[i*size+stream] = b
		}
	}
	p.position += n
}

// readSuffixes reads bytes whose lengths are stored apart, and which may start
// with a part of the value before.
func (p *pageValues) readSuffixes(out *values, n int) {
	numbers := p.scratch.resize(2 * n)
	lengths, shared := numbers[:n], numbers[n:]
	readDeltas(&p.numbers, lengths)
	if p.encoding == encodingDeltaBytes {
		readDeltas(&p.prefixes, shared)
	} else {
		clear(shared)
	}
	total := 0
	for i, length := range lengths {
		size := int(length) + int(shared[i])
		if length < 0 || shared[i] < 0 || p.leaf.stored > 0 && size != p.leaf.stored {
			fail("a value of %d and %d bytes is impossible", shared[i], length)
		}
		total += size
	}
	end := len(out.data)
	dst, previous := out.data.extend(total), p.previous
	for i, length := range lengths {
		if int(shared[i]) > len(previous) {
			fail("a value shares %d bytes with one of %d", shared[i], len(previous))
		}
		size := copy(dst, previous[:shared[i]])
		size += copy(dst[size:], p.in.take(int(length)))
		previous, dst, end = dst[:size], dst[size:], end+size
		lengths[i] = int32(end)
	}
	p.previous = append(p.previous[:0], previous...)
	if p.leaf.stored == 0 {
		copy(out.ends(n), lengths)
	}
}
