package client

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/pipeline/suggest"
)

const (
	maxProblems = 50
	// maxValues bounds what aliases can make of a small file.
	maxValues = 2_000_000
	maxMerges = 16
)

// place is where something stands in an apply file.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

// decoder fills structs from YAML by their json and enum tags, so that an apply file
// has the API's keys. Its errors show no value that could be a secret.
type decoder struct {
	file     string
	values   int
	problems []error
}

func (d *decoder) problem(line int, format string, args ...any) {
	if len(d.problems) < maxProblems {
		d.problems = append(d.problems, fmt.Errorf("%v: %s", place{d.file, line}, fmt.Sprintf(format, args...)))
	}
}

type field struct {
	reflect.StructField
	key string
}

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" {
			fields = append(fields, field{f, key})
		}
	}
	return fields
}

// follow returns the node that an alias stands for, or nil for a null and when the budget is spent.
func (d *decoder) follow(n *yaml.Node) *yaml.Node {
	if d.values++; d.values == maxValues {
		d.problem(n.Line, "the file has more than %d values, with its aliases", maxValues)
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if d.values >= maxValues || n.ShortTag() == "!!null" {
		return nil
	}
	return n
}

// entries returns a mapping's keys and values, with those that << adds.
func (d *decoder) entries(n *yaml.Node, what string, depth int) (pairs [][2]*yaml.Node) {
	if n = d.follow(n); n == nil {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		d.problem(n.Line, "%s takes keys with values", what)
		return nil
	}
	seen := map[string]bool{}
	var merged []*yaml.Node
	for pair := range slices.Chunk(n.Content, 2) {
		switch key, value := pair[0], pair[1]; {
		case d.follow(key) == nil || key.Kind != yaml.ScalarNode:
			d.problem(key.Line, "a key must be a word")
		case key.ShortTag() == "!!merge" && depth == maxMerges:
			d.problem(key.Line, "<< nests more than %d deep", maxMerges)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case seen[key.Value]:
			d.problem(key.Line, "the key %q is given twice", key.Value)
		default:
			seen[key.Value], pairs = true, append(pairs, [2]*yaml.Node{key, value})
		}
		if d.values >= maxValues {
			return nil
		}
	}
	for _, other := range merged {
		for _, pair := range d.entries(other, "<<", depth+1) {
			if !seen[pair[0].Value] {
				seen[pair[0].Value], pairs = true, append(pairs, pair)
			}
		}
	}
	return pairs
}

func (d *decoder) decode(n *yaml.Node, v reflect.Value, f field) {
	if n = d.follow(n); n == nil {
		return
	}
	if text, ok := v.Addr().Interface().(*outside); ok && n.Kind == yaml.ScalarNode {
		*text = outside{Line: n.Line, text: n.Value}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		d.object(n, v, f.key)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, pair := range d.entries(n, f.key, 0) {
			value := reflect.New(v.Type().Elem()).Elem()
			d.decode(pair[1], value, field{key: pair[0].Value})
			v.SetMapIndex(reflect.ValueOf(pair[0].Value), value)
		}
	case reflect.Slice:
		if n.Kind != yaml.SequenceNode {
			d.problem(n.Line, "%s takes a list", f.key)
			return
		}
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for _, item := range n.Content {
			if d.follow(item) == nil {
				d.problem(item.Line, "%s has an empty entry", f.key)
				return
			}
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			d.decode(item, v.Index(v.Len()-1), field{key: "an entry of " + f.key})
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), f)
	default:
		d.scalar(n, v, f)
	}
}

func (d *decoder) object(n *yaml.Node, v reflect.Value, what string) {
	if line := v.FieldByName("Line"); line.IsValid() {
		line.SetInt(int64(n.Line))
	}
	fields := fieldsOf(v.Type())
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.key
	}
	for _, pair := range d.entries(n, what, 0) {
		switch i := slices.Index(keys, pair[0].Value); {
		case i >= 0:
			d.decode(pair[1], v.FieldByIndex(fields[i].Index), fields[i])
		case v.Type() == reflect.TypeFor[outside]():
			d.problem(pair[0].Line, "%s takes text, or {file: PATH}", what)
		default:
			d.problem(pair[0].Line, "%v", suggest.Unknown("key", pair[0].Value, keys))
		}
	}
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, f field) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.problem(n.Line, "%s takes one value", f.key)
	case v.Kind() == reflect.String:
		v.SetString(n.Value)
		if valid := strings.Split(f.Tag.Get("enum"), ","); valid[0] != "" {
			if i, err := suggest.Choose(f.key, n.Value, valid); err != nil {
				d.problem(n.Line, "%v", err)
			} else {
				v.SetString(valid[i])
			}
		}
	case v.Kind() == reflect.Bool:
		if n.Decode(v.Addr().Interface()) != nil {
			d.problem(n.Line, "%s takes true or false, not %q", f.key, n.Value)
		}
	default:
		number, ok := parseCount(n.Value, strings.HasSuffix(f.key, "bytes"))
		if !ok {
			d.problem(n.Line, "%s takes a whole number of 0 or more, not %q", f.key, n.Value)
		}
		v.SetInt(number)
	}
}

// parseCount reads a number such as 50_000, or with units one such as 64MiB.
func parseCount(text string, units bool) (int64, bool) {
	shift := 0
	for i, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if number, ok := strings.CutSuffix(text, unit); ok && units && shift == 0 {
			text, shift = strings.TrimSpace(number), 10*(i+1)
		}
	}
	n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, 64)
	return n << shift, err == nil && n >= 0 && n <= math.MaxInt64>>shift
}
