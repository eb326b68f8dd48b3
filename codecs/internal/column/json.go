package column

import (
	"strconv"
	"unsafe"

	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// SetJSON sets the columns at and below a node from a valid JSON value with no space
// around it. Of equal keys the last counts. It goes no deeper than the paths do.
func (n *Node) SetJSON(row int, value []byte) {
	if value[0] == '{' && n.HasChildren() {
		last := map[*Node][]byte{}
		var order []*Node
		for key, member := range jsontext.Members(value) {
			if child := n.Child(jsontext.Unescape(key)); child != nil {
				if last[child] == nil {
					order = append(order, child)
				}
				last[child] = member
			}
		}
		for _, child := range order {
			child.SetJSON(row, last[child])
		}
	}
	if n.Column != nil {
		n.Column.SetJSON(row, value)
	}
}

// SetJSON is [Node.SetJSON] for one column, with the elements of its lists.
func (c *Column) SetJSON(row int, value []byte) {
	switch value[0] {
	case 'n':
	case '{':
		c.SetObject(row)
	case '"':
		c.SetText(row, jsontext.Text(value))
	case 't', 'f':
		c.SetBool(row, value[0] == 't')
	case '[':
		if !c.SetList(row) {
			return
		}
		for element := range jsontext.Elements(value) {
			at := c.AddElement(row)
			if c.Elements != nil {
				c.Elements.Root.SetJSON(at, element)
			}
		}
	default:
		c.SetNumber(row, value)
	}
}

// SetNumber sets a valid decimal number: as an integer if it is written as one and fits,
// and else as the nearest float.
func (c *Column) SetNumber(row int, number []byte) {
	digits, negative := number, number[0] == '-'
	if negative {
		digits = number[1:]
	}
	switch v, ok := parseUint(digits); {
	case ok && !negative:
		c.SetUint(row, v)
	case ok && v <= 1<<63:
		c.SetInt(row, int64(-v))
	default:
		// The only error is overflow, and f is then infinite.
		f, _ := strconv.ParseFloat(unsafe.String(&number[0], len(number)), 64)
		c.SetFloat(row, f)
	}
}

// parseUint differs from strconv's in that a refusal allocates no error.
func parseUint(digits []byte) (value uint64, ok bool) {
	const largest = "18446744073709551615"
	for len(digits) > len(largest) && digits[0] == '0' {
		digits = digits[1:]
	}
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		value = value*10 + uint64(c-'0')
	}
	return value, len(digits) < len(largest) || len(digits) == len(largest) && string(digits) <= largest
}
