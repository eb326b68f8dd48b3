// Package scalar reads and prints the values that several formats store alike:
// decimals, times and UUIDs.
package scalar

import (
	"bytes"
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/internal/column"
)

// maxPlainScale is the most zeros that a decimal is padded with.
const maxPlainScale = 76

// Decimals converts decimals, each a big-endian two's complement integer with a
// scale. The zero value is ready, and keeps its scratch space.
type Decimals struct {
	wide, bias big.Int
	text       []byte
}

// narrow returns a two's complement integer if it fits in 64 bits.
func narrow(unscaled []byte) (n int64, ok bool) {
	if len(unscaled) > 0 {
		n = int64(int8(unscaled[0])) >> 7
	}
	for _, b := range unscaled {
		if n != n<<8>>8 {
			return 0, false
		}
		n = n<<8 | int64(b)
	}
	return n, true
}

// AppendText appends the decimal as a JSON number with all its digits.
func (d *Decimals) AppendText(dst, unscaled []byte, scale int) []byte {
	start := len(dst)
	if n, ok := narrow(unscaled); ok {
		return PlacePoint(strconv.AppendInt(dst, n, 10), start, scale)
	}
	d.wide.SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		d.wide.Sub(&d.wide, d.bias.Lsh(d.bias.SetInt64(1), uint(8*len(unscaled))))
	}
	return PlacePoint(d.wide.Append(dst, 10), start, scale)
}

// AppendWhole is AppendText, except that a whole number gets no point or exponent
// where it can, so that a JSON reader takes it for an exact integer.
func (d *Decimals) AppendWhole(dst, unscaled []byte, scale int) []byte {
	start := len(dst)
	dst = d.AppendText(dst, unscaled, 0)
	switch zeros := len(dst) - len(bytes.TrimRight(dst, "0")); {
	case dst[start] == '0':
		return dst
	case scale < 0 && scale >= -maxPlainScale:
		return append(dst, bytes.Repeat([]byte{'0'}, -scale)...)
	case scale >= 0 && scale <= zeros:
		return dst[:len(dst)-scale]
	}
	return PlacePoint(dst, start, scale)
}

// PlacePoint scales the integer at dst[start:].
func PlacePoint(dst []byte, start, scale int) []byte {
	switch {
	case scale == 0:
		return dst
	case scale < 0 || scale > maxPlainScale:
		return strconv.AppendInt(append(dst, 'e'), -int64(scale), 10)
	case dst[start] == '-':
		start++
	}
	for len(dst)-start <= scale {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

// Set sets an integer if the decimal is whole and fits, and else the nearest float.
func (d *Decimals) Set(col *column.Column, row int, unscaled []byte, scale int) {
	const exactFloat, exactPower, uint64Digits = 1 << 53, 18, 20
	if n, ok := narrow(unscaled); ok && scale >= 0 && scale <= exactPower {
		power := math.Pow10(scale)
		if n%int64(power) == 0 {
			col.SetInt(row, n/int64(power))
			return
		}
		if -exactFloat <= n && n <= exactFloat {
			col.SetFloat(row, float64(n)/power)
			return
		}
	}
	d.text = d.AppendText(d.text[:0], unscaled, 0)
	if d.text[0] == '0' {
		col.SetInt(row, 0)
		return
	}
	digits := bytes.TrimRight(d.text, "0")
	exponent := len(d.text) - len(digits) - scale
	if exponent >= 0 && exponent+len(digits) <= uint64Digits {
		d.text = append(digits, "00000000000000000000"[:exponent]...)
	} else {
		d.text = strconv.AppendInt(append(digits, 'e'), int64(exponent), 10)
	}
	col.SetNumber(row, d.text)
}
