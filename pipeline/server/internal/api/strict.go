package api

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// maxRepeated bounds what an error repeats of a request.
const maxRepeated = 80

// decode is [json.Unmarshal] without its leniency: keys must be known, in their own
// case, and given once. Its errors show keys but no values, which may be secrets.
func decode[T any](body []byte) (value T, _ error) {
	if !utf8.Valid(body) {
		return value, apierror.Errorf(apierror.Invalid, "the body is not UTF-8")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(body, new(json.RawMessage))); ok {
		return value, apierror.Errorf(apierror.Invalid, "the body is not JSON: it goes wrong at byte %d of %d", syntax.Offset, len(body))
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := check(decoder, reflect.TypeFor[T](), ""); err != nil {
		return value, apierror.Errorf(apierror.Invalid, "%v", err)
	}
	return value, json.Unmarshal(body, &value)
}

// check reads one value. It goes no deeper than the type does.
func check(d *json.Decoder, t reflect.Type, place string) error {
	if t == reflect.TypeFor[json.RawMessage]() {
		return d.Decode(new(json.RawMessage))
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	token, err := d.Token()
	if err != nil || token == nil && place != "" {
		return err
	}
	var fits bool
	var wanted string
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		wanted = "an object"
		if token == json.Delim('{') {
			return checkKeys(d, t, place)
		}
	case reflect.Slice:
		wanted = "a list"
		if token == json.Delim('[') {
			return checkItems(d, t.Elem(), place)
		}
	case reflect.String:
		wanted = "text"
		_, fits = token.(string)
	case reflect.Bool:
		wanted = "true or false"
		_, fits = token.(bool)
	default:
		number, _ := token.(json.Number)
		_, err := number.Int64()
		wanted, fits = "a whole number", err == nil
	}
	if !fits {
		return fmt.Errorf("%s must be %s", cmp.Or(place, "the body"), wanted)
	}
	return nil
}

func checkItems(d *json.Decoder, t reflect.Type, place string) error {
	for i := 0; d.More(); i++ {
		if err := check(d, t, fmt.Sprintf("%s[%d]", place, i)); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}

func checkKeys(d *json.Decoder, t reflect.Type, place string) error {
	var fields []settings.Setting
	var keys []string
	if t.Kind() == reflect.Struct {
		fields = settings.InAPI(t)
		for _, f := range fields {
			keys = append(keys, f.APIKey)
		}
	}
	for seen := map[string]bool{}; d.More(); {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		switch i := slices.Index(keys, key); {
		case seen[key]:
			err = fmt.Errorf("%s has the key %q twice", cmp.Or(place, "the body"), human.Clip(key, maxRepeated))
		case t.Kind() == reflect.Map:
			err = check(d, t.Elem(), fmt.Sprintf("%s[%q]", place, human.Clip(key, maxRepeated)))
		case i < 0:
			err = fmt.Errorf("%s has an %w", cmp.Or(place, "the body"), suggest.Unknown("key", key, keys))
		default:
			err = check(d, fields[i].Type, strings.TrimPrefix(place+"."+key, "."))
		}
		if err != nil {
			return err
		}
		seen[key] = true
	}
	_, err := d.Token()
	return err
}
