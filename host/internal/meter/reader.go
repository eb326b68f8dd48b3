package meter

import (
	"encoding/binary"
	"fmt"
)

// refusal unwinds the parser to Rewrite, which turns it into an error.
type refusal struct {
	offset int
	why    string
}

// reader decodes the binary format. data always starts where the module does,
// so pos is a place in the file, and ends where the current part does.
type reader struct {
	data []byte
	pos  int
}

func (r *reader) refuse(format string, args ...any) {
	panic(refusal{r.pos, fmt.Sprintf(format, args...)})
}

func (r *reader) more() bool { return r.pos < len(r.data) }

func (r *reader) since(start int) []byte { return r.data[start:r.pos] }

func (r *reader) take(n uint32) []byte {
	if uint64(n) > uint64(len(r.data)-r.pos) {
		r.refuse("it is cut short")
	}
	r.pos += int(n)
	return r.since(r.pos - int(n))
}

func (r *reader) byte() byte {
	if r.pos >= len(r.data) {
		panic(refusal{r.pos, "it is cut short"})
	}
	r.pos++
	return r.data[r.pos-1]
}

func (r *reader) u32() uint32 {
	var v uint32
	for shift := 0; ; shift += 7 {
		b := r.byte()
		if shift == 28 && b > 0x0f {
			r.refuse("an integer is too large")
		}
		v |= uint32(b&0x7f) << shift
		if b < 0x80 {
			return v
		}
	}
}

// skipSigned passes over a signed integer of at most size bytes.
func (r *reader) skipSigned(size int) {
	for r.byte() >= 0x80 {
		size--
		if size == 0 {
			r.refuse("an integer is too large")
		}
	}
}

// count reads the length of a vector. The runtime allocates by such lengths
// before it reads the entries, so none may exceed the bytes that are left.
func (r *reader) count(what string, limit uint32) uint32 {
	n := r.u32()
	if n > limit {
		r.refuse("it has %d %s; the limit is %d", n, what, limit)
	}
	if int(n) > len(r.data)-r.pos {
		r.refuse("it is cut short")
	}
	return n
}

// addToTotal adds n to a total over the whole module.
func (r *reader) addToTotal(total *int, n, limit int, what string) {
	*total += n
	if *total > limit {
		r.refuse("it has more than %d %s", limit, what)
	}
}

func (r *reader) index(what string, count uint32) uint32 {
	i := r.u32()
	if i >= count {
		r.refuse("%s %d does not exist", what, i)
	}
	return i
}

func (r *reader) name() []byte { return r.take(r.u32()) }

func (r *reader) valueType() byte {
	t := r.byte()
	if !isValueType(t) {
		r.refuse("type 0x%02x is not supported", t)
	}
	return t
}

func isValueType(t byte) bool {
	return t >= typeV128 && t <= typeI32 || t == typeFuncref || t == typeExternref
}

// sized runs read on a part that starts with its size, and that read must use up.
func (r *reader) sized(read func()) {
	size, whole := len(r.name()), r.data
	r.data, r.pos = r.data[:r.pos], r.pos-size
	read()
	if r.more() {
		r.refuse("a section or function has bytes left over")
	}
	r.data = whole
}

func appendU32(b []byte, v uint32) []byte { return binary.AppendUvarint(b, uint64(v)) }

func appendSigned(b []byte, v int64) []byte {
	for v < -64 || v > 63 {
		b = append(b, byte(v)|0x80)
		v >>= 7
	}
	return append(b, byte(v)&0x7f)
}

func appendSized[T string | []byte](b []byte, part T) []byte {
	return append(appendU32(b, uint32(len(part))), part...)
}
