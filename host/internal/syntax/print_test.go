package syntax

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/host/internal/function"
)

// show prints a tree without its places. It panics on a nil node.
func show(node any) string {
	switch n := node.(type) {
	case *Field:
		return show(*n)
	case Field:
		return strings.Repeat("^", n.Depth) + n.Path
	case Literal:
		return show(&n)
	case *Literal:
		switch {
		case n.IsNumber:
			return n.Number.String()
		case n.IsBool:
			return fmt.Sprint(n.Bool)
		}
		return "'" + n.Text + "'"
	case Order:
		return [...]string{"<", "<=", ">", ">=", "="}[n]
	case TextOp:
		return [...]string{"contains", "prefix", "suffix", "fold"}[n]
	case *Apply:
		args := make([]string, len(n.Args))
		for i, arg := range n.Args {
			args[i] = show(arg)
		}
		if n.Function.Form == function.Operator {
			return "(" + n.Function.Spell(args...) + ")"
		}
		return n.Function.Spell(args...)
	case *Named:
		return "$" + n.Value.Name
	case Branch:
		text := "NULL"
		if n.Value != nil {
			text = show(n.Value)
		}
		if n.When != nil {
			text = show(n.When) + "?" + text
		}
		return text
	case *Plugin:
		return n.Name
	case *Lookup:
		return n.Name
	case fmt.Stringer:
		return n.String()
	}
	var parts []string
	switch v := reflect.ValueOf(node); v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			parts = append(parts, show(v.Index(i).Interface()))
		}
		return "[" + strings.Join(parts, " ") + "]"
	case reflect.Pointer:
		for field, value := range v.Elem().Fields() {
			switch {
			case field.Name == "Pos" || field.Name == "Operator" || value.Kind() == reflect.Bool && !value.Bool():
			case value.Kind() == reflect.Bool:
				parts = append(parts, field.Name)
			default:
				parts = append(parts, show(value.Interface()))
			}
		}
		return v.Type().Elem().Name() + "(" + strings.Join(parts, " ") + ")"
	case reflect.Invalid:
		panic("nil node")
	}
	return fmt.Sprint(node)
}

// declarations take one line, so that withCondition puts its condition on line 4 from column 15.
const declarations = `<<: {lookups: {bad: {type: string_set, path: bad.csv}}, plugins: {cards: {path: c.wasm}}, ` +
	`fields: {num: {type: i64}, ts: {type: timestamp}, flag: {type: bool}}}` + "\n"

func withCondition(condition string) string {
	return declarations + "rules:\n- id: r\n  conditions: " + condition + "\n"
}

func sqlCondition(sql string) string { return "{sql: '" + strings.ReplaceAll(sql, "'", "''") + "'}" }

func mustParse(t *testing.T, src string) *File {
	t.Helper()
	f, problems := Parse("", []byte(src), nil, nil)
	if problems != nil {
		t.Fatalf("%s\n%+v", src, problems)
	}
	return f
}
