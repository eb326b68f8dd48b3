package settings

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// SetDefaults takes a pointer to an options struct. It gives its default to each setting
// of which zero is no value: empty text, and a number that has a min.
func SetDefaults(options any) {
	v := reflect.ValueOf(options).Elem()
	for _, s := range Of(v.Type()) {
		field, values := v.FieldByIndex(s.Index), s.list("default")
		if values != nil && field.IsZero() && (field.Kind() == reflect.String || s.limit("min") > 0) {
			_ = s.assign(field, values) // The commands assign it too, so a bad one cannot hide.
		}
	}
}

// Check is [SetDefaults], and then refuses a value that is not among a setting's choices
// or not in its range, and replaces each choice with its main name.
func Check(options any) (err error) {
	SetDefaults(options)
	v := reflect.ValueOf(options).Elem()
	for _, s := range Of(v.Type()) {
		err = cmp.Or(err, s.normalize(v.FieldByIndex(s.Index)))
	}
	return err
}

// normalize is [Check] for one field. It passes over a field that has no flag.
func (s Setting) normalize(field reflect.Value) error {
	if len(s.Flags) == 0 || field.IsZero() {
		return nil
	}
	if field.Kind() != reflect.String {
		return s.checkRange(field, "--"+s.Flags[0])
	}
	name, err := s.choose(field.String(), cmp.Or(s.Tag.Get("kind"), strings.ReplaceAll(s.Flags[0], "-", " ")))
	field.SetString(name)
	return err
}

// CheckAPI checks a definition of the server, with those within it, and changes nothing.
// Its errors name API keys.
func CheckAPI(definition any) error { return checkAPI(reflect.ValueOf(definition), "") }

func checkAPI(v reflect.Value, place string) (err error) {
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			err = cmp.Or(err, checkAPI(v.Index(i), fmt.Sprintf("%s[%d]", place, i)))
		}
	case reflect.Struct:
		for _, s := range InAPI(v.Type()) {
			field, name := v.FieldByIndex(s.Index), strings.TrimPrefix(place+"."+s.APIKey, ".")
			err = cmp.Or(err, s.checkRange(field, name), checkAPI(field, name))
			if err == nil && field.Kind() == reflect.String && !field.IsZero() {
				_, err = s.choose(field.String(), name)
			}
		}
	}
	return err
}

// choose returns the main name of a value. Only a setting with a flag takes any case, since
// only those pass through [Check] before they are used.
func (s Setting) choose(value, kind string) (string, error) {
	choices := s.list("enum")
	for _, choice := range choices {
		names := strings.Split(choice, "|")
		if slices.Contains(names, value) || len(s.Flags) > 0 && slices.Contains(names, strings.ToLower(value)) {
			return names[0], nil
		}
	}
	if choices == nil {
		return value, nil
	}
	return value, Unknown(kind, value, s.Valid())
}

func (s Setting) checkRange(field reflect.Value, name string) error {
	if !field.CanInt() {
		return nil
	}
	switch value, most := field.Int(), s.limit("max"); {
	case most > 0 && (value < 0 || value > most):
		return fmt.Errorf("%s is %d; it must be from %d to %d", name, value, s.limit("min"), most)
	case value < 0:
		return fmt.Errorf("%s cannot be negative", name)
	}
	return nil
}

func (s Setting) limit(tag string) int64 {
	n, _ := strconv.ParseInt(cmp.Or(s.Tag.Get(tag), "0"), 10, 64)
	return n
}
