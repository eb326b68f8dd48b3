// Package yamltext parses YAML or JSON as editors save it, and names the cause when
// a file is not the YAML that it looks like. Every file of Sluice's is read by it.
// It promises nothing to other programs.
package yamltext

import (
	"bytes"
	"context"
	"errors"
	"io"
	"regexp"
	"sort"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// File is a parsed file.
type File struct {
	// Text is the UTF-8 that the nodes' lines and columns refer to.
	Text []byte
	// Documents are the document nodes that hold a value, with their aliases unexpanded.
	Documents []*yaml.Node
}

// Fault says where a file stops being YAML, and why.
type Fault struct {
	// Line and Column count from 1.
	Line, Column int
	// Cause is safe to print.
	Cause string
}

// Parse reads UTF-8, or UTF-16 that starts with a byte order mark.
func Parse(src []byte) (File, *Fault) { return ParseContext(context.Background(), src) }

// ParseContext is [Parse], but gives up with a fault soon after ctx ends.
func ParseContext(ctx context.Context, src []byte) (File, *Fault) {
	text, fault := toUTF8(src)
	if fault != nil {
		return File{}, fault
	}
	text = fromJSON(text)
	documents, err := decode(ctx, text)
	if err != nil {
		return File{}, locate(ctx, text, err)
	}
	for _, document := range documents {
		if fault := oddSpaces(document); fault != nil {
			return File{}, fault
		}
	}
	return File{text, documents}, nil
}

// interruptible fails once its context has ended.
type interruptible struct {
	ctx  context.Context
	text io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.text.Read(p)
}

func decode(ctx context.Context, text []byte) (documents []*yaml.Node, _ error) {
	for decoder := yaml.NewDecoder(interruptible{ctx, bytes.NewReader(text)}); ; {
		document := new(yaml.Node)
		switch err := decoder.Decode(document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case document.Content[0].Tag != "!!null" || document.Content[0].Style != 0:
			documents = append(documents, document)
		}
	}
}

// locate places a syntax error. The library names no line, or the start of the
// enclosing block, so the shortest run of lines that fails alike is sought.
func locate(ctx context.Context, text []byte, err error) *Fault {
	const largestSearched = 1 << 20
	parts := regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)`).FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(parts[1])
	quoted := strconv.Quote(parts[2])
	fault := &Fault{max(line, 1), 1, quoted[1 : len(quoted)-1]}
	if len(text) <= largestSearched {
		starts := []int{0}
		for l := range bytes.Lines(text) {
			starts = append(starts, starts[len(starts)-1]+len(l))
		}
		i := sort.Search(len(starts)-2, func(i int) bool {
			_, again := decode(ctx, text[:starts[i+1]])
			return again != nil && again.Error() == err.Error()
		})
		rest := text[starts[i]:]
		fault.Line, fault.Column = i+1, len(rest)-len(bytes.TrimLeft(rest, " "))+1
	}
	if damage := pasteDamage(text, fault.Line); damage != nil {
		return damage
	}
	return fault
}
