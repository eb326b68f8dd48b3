package backtest

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/codecs/jsontext"
)

// truth is what a record's label says.
type truth uint8

const (
	unlabelled truth = iota
	positive
	negative
)

// label reads the JSON of --label-column.
func (o *Options) label(value []byte) (truth, error) {
	label, understood := readLabel(value, o.PositiveLabels)
	if understood {
		return label, nil
	}
	advice := "not true, false, 1 or 0; name the positive values with --positive-label"
	if value[0] == '[' || value[0] == '{' {
		advice = "not a single value"
	}
	return unlabelled, fmt.Errorf("the label %s is %s, which is %s", o.LabelColumn, human.Clip(string(value), maxQuoted), advice)
}

// readLabel reads a label from its JSON. Without positives it knows true, false, 1
// and 0, as such or as text; with them, any value that is not a list or an object.
func readLabel(value []byte, positives []string) (_ truth, understood bool) {
	switch {
	case len(value) == 0 || string(value) == "null":
		return unlabelled, true
	case value[0] == '[' || value[0] == '{':
		return unlabelled, false
	}
	text := bytes.TrimSpace(jsontext.Text(value))
	if len(text) == 0 {
		return unlabelled, true
	}
	if len(positives) > 0 {
		for _, p := range positives {
			if spells(text, p) {
				return positive, true
			}
		}
		return negative, true
	}
	switch {
	case spells(text, "true") || spells(text, "1"):
		return positive, true
	case spells(text, "false") || spells(text, "0"):
		return negative, true
	}
	return unlabelled, false
}

// spells ignores case, and the ".0" that a column of floats gives to whole numbers.
func spells(text []byte, word string) bool {
	if len(text) < len(word) || !bytes.EqualFold(text[:len(word)], []byte(word)) {
		return false
	}
	rest := text[len(word):]
	if len(rest) == 0 {
		return true
	}
	if rest[0] != '.' || len(bytes.TrimLeft(rest[1:], "0")) > 0 {
		return false
	}
	_, err := strconv.ParseInt(word, 10, 64)
	return err == nil
}
