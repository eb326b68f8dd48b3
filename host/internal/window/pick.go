package window

import "slices"

// Kind is the type of a value that [First] or [Last] keeps.
type Kind uint8

// The kinds. Their numbers are stored in journals.
const (
	// None is the fold of no values.
	None Kind = iota
	Bool
	Int
	Uint
	Float
	Single
	Instant
	WallClock
	Date
	Text

	kindBits, millisecondBits = 4, 10
	// maxPickSeconds is the most that fits above those bits: some nine million years.
	maxPickSeconds = 1 << 48
)

// MaxText is the most bytes that a text may have under [First] and [Last].
const MaxText = 16 << 10

// Pick returns a value for [First] or [Last]. Hi has the kind, above that the
// millisecond and, once the value is counted, its second. Lo has the bits.
func Pick(kind Kind, bits uint64) Value { return Value{asFloat(int64(kind)), asFloat(int64(bits))} }

// PickText is [Pick] for some bytes of [Values.Text].
func PickText(start, length int) Value { return Pick(Text, uint64(start)<<32|uint64(length)) }

// Picked undoes [Pick].
func (v Value) Picked() (kind Kind, bits uint64) { return v.kind(), uint64(asWord(v.Lo)) }

// Bytes returns the text that v stands for, given [Values.Text] or [Answers.Text].
func (v Value) Bytes(text []byte) []byte {
	start, length := v.textPlace()
	return text[start:][:length]
}

// textPlace returns where a text starts: at a byte in a block, and at a piece in a list.
func (v Value) textPlace() (start, length int) {
	bits := uint64(asWord(v.Lo))
	return int(bits >> 32), int(uint32(bits))
}

func (v Value) kind() Kind { return Kind(asWord(v.Hi) & (1<<kindBits - 1)) }

// At returns a value of [Pick] whose record lies some milliseconds into its second.
func (v Value) At(millisecond int64) Value {
	return Value{asFloat(millisecond<<kindBits | int64(v.kind())), v.Lo}
}

func (v Value) second() int64 { return v.order() >> millisecondBits }

func (v Value) millisecond() int64 { return v.order() & (1<<millisecondBits - 1) }

// order rises with the time of a value that is dated.
func (v Value) order() int64 { return asWord(v.Hi) >> kindBits }

func (v Value) dated(second int64) Value {
	second = min(max(second, -maxPickSeconds), maxPickSeconds)
	return v.At(second<<millisecondBits | v.millisecond())
}

// prefers says whether First or Last takes w in the place of v. At equal times, w came after v.
func (f Fold) prefers(w, v Value) bool {
	return w.kind() != None && (v.kind() == None || w.order() < v.order() == (f == First))
}

const (
	pieceText  = 28
	pieceBytes = pieceText + 4
)

type piece struct {
	next uint32
	text [pieceText]byte
}

// texts holds each text as a chain of pieces, so that any text reuses the room of any
// other. A bucket owns its texts, and the items that sum it up only refer to them.
type texts struct{ slab[piece] }

func textBytes(length int) int64 { return int64(length+pieceText-1) / pieceText * pieceBytes }

// keep returns the value of a text that is now held.
func (t *texts) keep(text []byte) Value {
	var first uint32
	link := &first
	for rest := text; len(rest) > 0; {
		*link = t.take()
		p := t.at(*link)
		link, rest = &p.next, rest[copy(p.text[:], rest):]
	}
	return PickText(int(first), len(text))
}

func (t *texts) append(dst []byte, v Value) []byte {
	for n, left := v.textPlace(); left > 0; left -= pieceText {
		p := t.at(uint32(n))
		dst, n = append(dst, p.text[:min(left, pieceText)]...), int(p.next)
	}
	return dst
}

// release lets go of a value, which may be of any kind.
func (t *texts) release(v Value) {
	if v.kind() != Text {
		return
	}
	for n, left := v.textPlace(); left > 0; left -= pieceText {
		t.give(uint32(n))
		n = int(t.at(uint32(n)).next)
	}
}

// copyOut returns a value whose text, if it has one, is in out.
func (t *texts) copyOut(out *Answers, v Value) Value {
	if v.kind() != Text {
		return v
	}
	start := len(out.Text)
	out.Text = t.append(out.Text, v)
	return PickText(start, len(out.Text)-start)
}

// Picks reports whether some input is folded by [First] or [Last].
func (l *Layout) Picks() bool {
	return slices.ContainsFunc(l.Inputs, func(in Input) bool { return in.Fold.picks() })
}
