package function

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"unsafe"

	"github.com/sluice-rules/sluice/host/internal/number"
)

var (
	castParams = []Param{{Name: "x"}}

	_ = add(Entry{
		Name: "DOUBLE", Aliases: []string{"FLOAT8"}, Form: Cast, Params: castParams, Result: Number, Cost: PerRow,
		Doc: "The number that `x` is or spells.",
		Row: func(c *Call, row int) bool {
			n, ok := c.castNumber(row, func(text []byte) (number.Number, bool) { return number.Parse(c.numeral(text)) })
			return ok && c.putFloat(row, n.Float64())
		},
	})
	_ = add(castInteger("BIGINT", math.MaxInt64, "`x` rounded to a whole number of 64 bits. Text may be hexadecimal, as in `0x1F`.", "INT8", "LONG"))
	_ = add(castInteger("INTEGER", math.MaxInt32, "The same, of 32 bits.", "INT", "INT4"))
	_ = add(Entry{
		Name: "BOOLEAN", Aliases: []string{"BOOL"}, Form: Cast, Params: castParams, Result: Boolean, Cost: PerRow,
		Doc: "Whether a number is not 0. Text may be `true`, `t`, `yes`, `y`, `1` or their opposites, in any case.",
		Row: func(c *Call, row int) bool {
			n, ok := c.castNumber(row, parseBool)
			return ok && c.putBool(row, n != number.Int(0))
		},
	})

	// These two have no kernel: the planner reads the argument as a test would, but finds no mismatch.
	_ = add(Entry{
		Name: "VARCHAR", Aliases: []string{"TEXT", "STRING"}, Form: Cast, Params: castParams, Result: Text,
		Doc: "Text as it is, and a number or boolean spelled out.",
	})
	_ = add(Entry{
		Name: "TIMESTAMP", Aliases: []string{"TIMESTAMPTZ", "DATETIME"}, Form: Cast, Params: castParams, Result: Time,
		Doc: "`x` read as a [time](rules.md#times).",
	})
)

// castNumber returns the first argument as a number. A boolean is 1 or 0.
func (c *Call) castNumber(row int, parse func([]byte) (number.Number, bool)) (number.Number, bool) {
	switch x := &c.Args[0]; {
	case x.Numbers.Has(x.index(row)):
		return x.number(row), true
	case x.Strings.Has(x.index(row)):
		return parse(x.text(row))
	case x.True.Has(x.index(row)):
		return number.Int(1), true
	default:
		return number.Int(0), x.Bools.Has(x.index(row))
	}
}

// numeral returns text without the white space around it and the underscores between its
// digits. The result is valid until the next call.
func (c *Call) numeral(text []byte) string {
	isDigit := func(i int) bool { return i >= 0 && i < len(text) && text[i]-'0' <= 9 }
	isSpace := func(r rune) bool { return r == ' ' || r >= '\t' && r <= '\r' }
	if !isDigit(0) || !isDigit(len(text)-1) {
		text = bytes.TrimFunc(text, isSpace)
	}
	if bytes.IndexByte(text, '_') < 0 {
		return unsafe.String(unsafe.SliceData(text), len(text))
	}
	c.out = c.out[:0]
	for i, b := range text {
		if b != '_' || !isDigit(i-1) || !isDigit(i+1) {
			c.out = append(c.out, b)
		}
	}
	return unsafe.String(unsafe.SliceData(c.out), len(c.out))
}

func castInteger(name string, most int64, doc string, aliases ...string) Entry {
	return Entry{
		Name: name, Aliases: aliases, Form: Cast, Params: castParams, Result: Number, Cost: PerRow, Doc: doc,
		Row: func(c *Call, row int) bool {
			n, ok := c.castNumber(row, c.parseInteger)
			if _, isWhole := n.Bits(); !isWhole {
				n = number.Float(math.RoundToEven(n.Float64()))
			}
			i, fits := n.Int64()
			return ok && fits && i <= most && i >= -most-1 && c.putNumber(row, n)
		},
	}
}

// parseInteger rounds halves away from zero, as DuckDB does for text though not for numbers.
func (c *Call) parseInteger(text []byte) (number.Number, bool) {
	s := c.numeral(text)
	if len(s) > 2 && s[0] == '0' && (s[1]|0x20 == 'x' || s[1]|0x20 == 'b') {
		bits, err := strconv.ParseUint(s, 0, 64)
		return number.Uint(bits), err == nil
	}
	n, ok := number.Parse(s)
	point, exponent := strings.IndexByte(s, '.'), strings.IndexByte(s, 'e') >= 0 || strings.IndexByte(s, 'E') >= 0
	if !ok || point < 0 && !exponent {
		// Digits that no integer holds may round to one that is in range.
		return n, ok && (n != number.Int(math.MinInt64) || strings.HasSuffix(s, "9223372036854775808"))
	}
	if math.Abs(n.Float64()) < number.MaxExact/2 || exponent {
		return number.Float(math.Round(n.Float64())), true
	}
	// A float64 has lost the fraction, and perhaps more.
	integer, _ := number.Parse(s[:point])
	if point+1 == len(s) || s[point+1] < '5' {
		return integer, true
	}
	return number.Calculate('+', integer, number.Float(math.Copysign(1, n.Float64())))
}

func parseBool(text []byte) (number.Number, bool) {
	for i, word := range [...]string{"false", "true", "f", "t", "no", "yes", "n", "y", "0", "1"} {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return number.Int(int64(i % 2)), true
		}
	}
	return number.Number{}, false
}
