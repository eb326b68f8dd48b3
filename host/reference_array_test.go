package host_test

import (
	"strings"

	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// condition is test, for a subject that may be an array or have [] in its path.
func (in *interpreter) condition(c syntax.Cond) truth {
	f, single := syntax.Subject(c)
	if f == nil {
		return in.test(c)
	}
	if _, given := in.given[*f]; given {
		return in.test(c)
	}
	if list, ok := c.(*syntax.In); ok && list.All && len(list.Values) > 1 {
		t := truthOf(true, true)
		for i := range list.Values {
			t = t.and(in.condition(&syntax.In{Value: list.Value, Values: list.Values[i : i+1], All: true}))
		}
		return t
	}
	return in.testBelow(c, *f, single, in.scopes[f.Depth], f.Path)
}

// testBelow tests what v holds at the rest of the path of f.
func (in *interpreter) testBelow(c syntax.Cond, f syntax.Field, single bool, v any, path string) truth {
	array, rest, each := strings.Cut(path, "[]")
	if !each {
		v = valueAt(v, path)
		elements, isArray := toArray(v)
		if !single || !isArray {
			return in.testGiven(c, f, v)
		}
		return in.anyOf(elements, func(e any) truth { return in.testGiven(c, f, e) }).orFalse()
	}
	elements, ok := readAs(in, &f, objectAt(v, array), toArrayOrObject)
	test := func(e any) truth { return in.testBelow(c, f, single, e, strings.TrimPrefix(rest, ".")) }
	switch c.(type) {
	case *syntax.IsNull, *syntax.IsEmpty:
		return in.anyOf(elements, func(e any) truth { return test(e).not() }).orFalse().not()
	case *syntax.Quantifier:
		ok = true
	}
	some := in.anyOf(elements, test).orFalse()
	if !ok {
		return truth{}
	}
	return some
}

func (in *interpreter) anyOf(elements []any, test func(any) truth) truth {
	// A field from outside the array can be a mismatch though there is no element.
	was := in.vacant
	in.vacant = true
	test(nil)
	in.vacant = was
	some := truthOf(false, true)
	for _, element := range elements {
		some = some.or(test(element))
	}
	return some
}

func (in *interpreter) testGiven(c syntax.Cond, f syntax.Field, v any) truth {
	if in.given == nil {
		in.given = map[syntax.Field]any{}
	}
	in.given[f] = valueAt(v, "")
	defer delete(in.given, f)
	return in.test(c)
}

// objectAt is valueAt, but keys that go on from the path also make an object there.
func objectAt(v any, path string) any {
	if found := valueAt(v, path); found != nil {
		return found
	}
	members := map[string]any{}
	object, _ := v.(map[string]any)
	for key, value := range object {
		if rest, ok := strings.CutPrefix(key, path+"."); ok && valueAt(value, "") != nil {
			members[rest] = value
		}
	}
	if len(members) == 0 {
		return nil
	}
	return members
}

func toArrayOrObject(v any) ([]any, bool) {
	if _, isObject := v.(map[string]any); isObject {
		return []any{v}, true
	}
	return toArray(v)
}
