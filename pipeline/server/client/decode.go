package client

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
	_ "github.com/sluice-rules/sluice/pipeline/server/internal/connectors" // It lists the types that definitions can name.
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// place is where something stands in an apply file.
type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

// decoder fills structs from YAML by their declarations, so that an apply file
// has the API's keys. Its errors show no value that could be a secret.
type decoder struct{ yamlfile.Reader }

func newDecoder(file string) *decoder { return &decoder{yamlfile.Reader{File: file}} }

func (d *decoder) decode(n *yaml.Node, v reflect.Value, f settings.Setting) {
	if n == nil || yamlfile.IsNull(n) {
		return
	}
	if text, ok := v.Addr().Interface().(*outside); ok && n.Kind == yaml.ScalarNode {
		*text = outside{Line: n.Line, text: n.Value}
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		d.object(n, v, f.APIKey)
	case reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for _, e := range d.Entries(n, f.APIKey) {
			value := reflect.New(v.Type().Elem()).Elem()
			d.decode(e.Value, value, settings.Setting{APIKey: e.Key.Value})
			v.SetMapIndex(reflect.ValueOf(e.Key.Value), value)
		}
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for _, item := range d.List(n, f.APIKey) {
			if yamlfile.IsNull(item) {
				d.Errorf(item.Line, "%s has an empty entry", f.APIKey)
				return
			}
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			d.decode(item, v.Index(v.Len()-1), settings.Setting{APIKey: "an entry of " + f.APIKey})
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
	fields := settings.InAPI(v.Type())
	keys := make([]string, len(fields))
	for i, f := range fields {
		keys[i] = f.APIKey
	}
	for _, e := range d.Entries(n, what) {
		switch i := slices.Index(keys, e.Key.Value); {
		case i >= 0:
			d.decode(e.Value, v.FieldByIndex(fields[i].Index), fields[i])
		case v.Type() == reflect.TypeFor[outside]():
			d.Errorf(e.Key.Line, "%s takes text, or {file: PATH}", what)
		default:
			d.Errorf(e.Key.Line, "%v", suggest.Unknown("key", e.Key.Value, keys))
		}
	}
}

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, f settings.Setting) {
	switch {
	case n.Kind != yaml.ScalarNode:
		d.Errorf(n.Line, "%s takes one value", f.APIKey)
	case v.Kind() == reflect.String:
		v.SetString(n.Value)
		if valid := f.Valid(); valid != nil {
			if i, err := suggest.Choose(f.APIKey, n.Value, valid); err != nil {
				d.Errorf(n.Line, "%v", err)
			} else {
				v.SetString(valid[i])
			}
		}
	case v.Kind() == reflect.Bool:
		if n.Decode(v.Addr().Interface()) != nil {
			d.Errorf(n.Line, "%s takes true or false, not %q", f.APIKey, n.Value)
		}
	default:
		number, ok := parseCount(n.Value, strings.HasSuffix(f.APIKey, "bytes"))
		if !ok {
			d.Errorf(n.Line, "%s takes a whole number of 0 or more, not %q", f.APIKey, n.Value)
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
