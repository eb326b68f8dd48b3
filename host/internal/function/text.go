package function

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"unicode"
	"unicode/utf8"
)

// maxGrowth bounds replace, when its replacement is no literal, at this many times the
// bytes of its arguments.
const maxGrowth = 16

var (
	// Concatenate spells numbers and booleans too.
	Concatenate = add(Entry{
		Name: "||", Form: Operator, Params: []Param{text("x"), text("y")}, Result: Text, Cost: PerRow,
		Doc: "The two texts joined. A number or boolean is spelled out.",
		Row: func(c *Call, row int) bool { return c.putText(c.Args[0].text(row)) && c.putText(c.Args[1].text(row)) },
	})
	// Length counts code points.
	Length = add(Entry{
		Name: "length", Params: []Param{text("text")}, Result: Number, Cost: PerRow, NeverNegative: true,
		Doc: "The number of characters or, in a field that holds an array, of elements.",
		Row: func(c *Call, row int) bool { return c.putFloat(row, float64(characters(c.Args[0].text(row)))) },
	})
	_ = add(Entry{
		Name: "trim", Params: []Param{text("text"), text("characters")}, Optional: 1, Result: Text, Cost: PerRow, Row: trim,
		Doc: "`text` without any of `characters` at either end. The default is spaces of every width, but not tabs or line breaks.",
	})
	_ = add(Entry{
		Name: "substr", Aliases: []string{"substring"}, Params: []Param{text("text"), whole("start"), whole("length")}, Optional: 1,
		Result: Text, Cost: PerRow, Row: substr,
		Doc: "`length` characters from position `start`, or all the rest. The first is 1 and the last is -1.",
	})
	_ = add(Entry{
		Name: "split_part", Params: []Param{text("text"), text("separator"), whole("n")}, Result: Text, Cost: PerRow, Row: splitPart,
		Doc: "Part `n` of `text`, or `''` if there is none. The first is 1 and the last is -1.",
	})
	// Replace is the one function that can make a text many times longer.
	Replace = add(Entry{
		Name: "replace", Params: []Param{text("text"), text("from"), text("to")}, Result: Text, Cost: PerRow, Row: replace,
		Doc: "`text` with `to` in place of each `from`.",
		Limit: func(args []Arg) string {
			if args[2].Literal {
				return ""
			}
			return fmt.Sprintf("its result would be more than %d times as long as its three arguments together", maxGrowth)
		},
		Size: func(args []Arg) (factor, extra float64) {
			from, to := &args[1], &args[2]
			switch {
			case !to.Literal:
				return maxGrowth, 0
			case !from.Literal:
				return max(float64(len(to.text(0))), 1), 0
			}
			return max(float64(len(to.text(0)))/max(float64(len(from.text(0))), 1), 1), 0
		},
	})
	_ = add(Entry{
		Name: "sha256", Params: []Param{text("text")}, Result: Text, Cost: Dear,
		Doc:  "The SHA-256 of the text, as 64 lower-case hex digits.",
		Size: func([]Arg) (factor, extra float64) { return 0, 2 * sha256.Size },
		Row: func(c *Call, row int) bool {
			sum := sha256.Sum256(c.Args[0].text(row))
			c.out = hex.AppendEncode(c.out, sum[:])
			return true
		},
	})

	pattern = Param{Name: "pattern", Type: Text, Literal: true}
	options = Param{Name: "options", Type: Text, Literal: true}

	// RegexpMatches becomes the test regex.
	RegexpMatches = add(Entry{
		Name: "regexp_matches", Params: []Param{text("text"), pattern, options}, Optional: 1, Result: Boolean,
		Doc: "Whether the RE2 pattern is found anywhere. The option `i` ignores case, and `s` lets `.` match a line break.",
	})
	// RegexpExtract gets its pattern, with the options, as Call.Pattern.
	RegexpExtract = add(Entry{
		Name: "regexp_extract", Params: []Param{text("text"), pattern, {Name: "group", Type: Number, Literal: true, Whole: true}, options},
		Optional: 2, Result: Text, Cost: Dear,
		Doc: "The first match, or that group of it, or `''` if there is none.",
		Row: func(c *Call, row int) bool {
			group := 0
			if len(c.Args) > 2 {
				group, _ = c.Args[2].integer(row)
			}
			return c.putText(c.Pattern.Find(c.Args[0].text(row), group, c.Scratch))
		},
	})
)

// With a literal, each of these becomes the YAML test of the same name.
var (
	Contains   = textTest("contains", bytes.Contains, "Whether `text` holds `part`, in the same case.")
	StartsWith = textTest("starts_with", bytes.HasPrefix, "Whether `text` starts with `part`.")
	EndsWith   = textTest("ends_with", bytes.HasSuffix, "Whether `text` ends with `part`.")
)

func textTest(name string, holds func(text, part []byte) bool, doc string) *Entry {
	return add(Entry{
		Name: name, Params: []Param{text("text"), text("part")}, Result: Boolean, Cost: PerRow, Doc: doc,
		Row: func(c *Call, row int) bool { return c.putBool(row, holds(c.Args[0].text(row), c.Args[1].text(row))) },
	})
}

// characters is utf8.RuneCount, which allocates for long text that is not ASCII.
func characters(text []byte) (n int) {
	if isASCII(text) {
		return len(text)
	}
	for ; len(text) > 0; n++ {
		_, size := utf8.DecodeRune(text)
		text = text[size:]
	}
	return n
}

// skip returns the offset after the first n characters of text, or its length.
func skip(text []byte, n int) (offset int) {
	if n >= len(text) {
		return len(text)
	}
	if n <= 0 || isASCII(text[:n]) {
		return max(n, 0)
	}
	for ; n > 0 && offset < len(text); n-- {
		_, size := utf8.DecodeRune(text[offset:])
		offset += size
	}
	return offset
}

func trim(c *Call, row int) bool {
	text := c.Args[0].text(row)
	if len(c.Args) > 1 {
		set := c.Args[1].text(row)
		return c.putText(bytes.TrimFunc(text, func(r rune) bool {
			c.Scratch.Spend(len(set) / 16)
			return bytes.ContainsRune(set, r)
		}))
	}
	plain := func(b byte) bool { return b != ' ' && b < utf8.RuneSelf }
	if len(text) == 0 || plain(text[0]) && plain(text[len(text)-1]) {
		return c.putText(text)
	}
	return c.putText(bytes.TrimFunc(text, func(r rune) bool { return r == ' ' || r >= utf8.RuneSelf && unicode.Is(unicode.Zs, r) }))
}

func substr(c *Call, row int) bool {
	// DuckDB refuses a start or a length beyond these.
	const least, most = -math.MaxUint32 - 1, math.MaxUint32
	text, length, lengthOK := c.Args[0].text(row), most, true
	start, startOK := c.Args[1].integer(row)
	if len(c.Args) > 2 {
		length, lengthOK = c.Args[2].integer(row)
	}
	if !startOK || !lengthOK || min(start, length) < least || max(start, length) > most {
		return false
	}
	if start < 0 {
		start += characters(text) + 1
	}
	// A negative length takes the characters before start.
	first, end := max(min(start, start+length), 1), max(start, start+length)
	text = text[skip(text, first-1):]
	return c.putText(text[:skip(text, end-first)])
}

// cut is bytes.Cut, with a shorter way for a separator of one byte.
func cut(text, separator []byte) (before, after []byte, found bool) {
	if len(separator) != 1 {
		return bytes.Cut(text, separator)
	}
	if i := bytes.IndexByte(text, separator[0]); i >= 0 {
		return text[:i], text[i+1:], true
	}
	return text, nil, false
}

func splitPart(c *Call, row int) bool {
	text, separator := c.Args[0].text(row), c.Args[1].text(row)
	n, ok := c.Args[2].integer(row)
	if n < 0 && len(separator) == 0 {
		n += characters(text) + 1
	} else if n < 0 {
		n += bytes.Count(text, separator) + 2
	}
	if !ok || n < 1 {
		return ok
	}
	if len(separator) == 0 {
		text = text[skip(text, n-1):]
		return c.putText(text[:skip(text, 1)])
	}
	for ; ; n-- {
		part, rest, found := cut(text, separator)
		if n == 1 {
			return c.putText(part)
		}
		if !found {
			return true
		}
		text = rest
	}
}

func replace(c *Call, row int) bool {
	text, from, to := c.Args[0].text(row), c.Args[1].text(row), c.Args[2].text(row)
	most := math.MaxInt
	if b := &c.Bound; b.Factor > 0 {
		most = b.Factor * (len(b.Texts.Row(row)) + b.Extra)
	} else if !c.Args[2].Literal {
		most = maxGrowth * (len(text) + len(from) + len(to))
	}
	size := len(text)
	// Counting is needless if even the worst case fits.
	if len(from) > 0 && size*max(len(to), 1) > most {
		size += bytes.Count(text, from) * (len(to) - len(from))
	}
	if size > most {
		return c.refuse(row)
	}
	if len(from) == 0 {
		return c.putText(text)
	}
	for {
		before, rest, found := cut(text, from)
		c.putText(before)
		if !found {
			return true
		}
		c.putText(to)
		text = rest
	}
}
