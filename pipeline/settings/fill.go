package settings

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// maxMilliseconds is a day, which only a slip of the finger passes.
const maxMilliseconds = 24 * 60 * 60 * 1000

// Given is the text of a setting, with where it came from for errors.
type Given struct {
	Where  string
	Values []string
}

// Fill returns an options struct whose settings are checked, and are taken from the flags
// (by their first names), the config file, the environment and the defaults, in that order.
func Fill[T any](flags map[string][]string, config map[string]Given) (options T, _ error) {
	for _, s := range Of(reflect.TypeFor[T]()) {
		given := s.lookUp(flags, config)
		if len(given.Values) == 0 {
			continue
		}
		field := reflect.ValueOf(&options).Elem().FieldByIndex(s.Index)
		if err := s.assign(field, given.Values); err != nil {
			return options, fmt.Errorf("%s %w", given.Where, err)
		}
		if err := s.normalize(field); err != nil && !strings.HasPrefix(given.Where, "--") {
			return options, fmt.Errorf("%s: %w", given.Where, err)
		} else if err != nil {
			return options, err
		}
	}
	return options, nil
}

func (s Setting) lookUp(flags map[string][]string, config map[string]Given) Given {
	env := s.Tag.Get("env")
	switch {
	case len(s.Flags) == 0 && env == "":
		return Given{}
	case len(s.Flags) > 0 && flags[s.Flags[0]] != nil:
		return Given{"--" + s.Flags[0], flags[s.Flags[0]]}
	}
	for _, key := range s.ConfigKeys {
		if given, ok := config[key]; ok {
			return given
		}
	}
	if value := os.Getenv(env); value != "" {
		return Given{"$" + env, []string{value}}
	}
	return Given{"the default", s.list("default")}
}

// assign returns errors that read on from the name of the setting.
func (s Setting) assign(field reflect.Value, values []string) error {
	if field.Kind() == reflect.Slice {
		if s.Is("split") {
			values = strings.Split(strings.Join(values, ","), ",")
			for i := range values {
				values[i] = strings.TrimSpace(values[i])
			}
		}
		field.Set(reflect.ValueOf(values))
		return nil
	}
	if field.Kind() == reflect.Map {
		pairs, err := parsePairs(values, s.Is("unique"))
		field.Set(reflect.ValueOf(pairs))
		return err
	}
	if len(values) > 1 {
		return errors.New("takes one value, not a list")
	}
	switch text := values[0]; field.Kind() {
	case reflect.Bool:
		value, ok := booleans[strings.ToLower(text)]
		if !ok {
			return fmt.Errorf("takes true or false, not %q", text)
		}
		field.SetBool(value != s.Is("inverted"))
	case reflect.Int, reflect.Int64:
		least := s.limit("min")
		value, err := strconv.ParseInt(text, 10, field.Type().Bits())
		if err != nil || value < least {
			return fmt.Errorf("takes a whole number of %d or more, not %q", least, text)
		}
		if field.Type() == reflect.TypeFor[time.Duration]() {
			if value > maxMilliseconds {
				return fmt.Errorf("takes at most %d milliseconds, not %d", maxMilliseconds, value)
			}
			value *= int64(time.Millisecond)
		}
		field.SetInt(value)
	default:
		field.SetString(text)
	}
	return nil
}

// parsePairs shows no text in its errors but a unique key, since any other may be a password.
func parsePairs(texts []string, unique bool) (map[string]string, error) {
	pairs := map[string]string{}
	for i, text := range texts {
		key, value, ok := strings.Cut(text, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, fmt.Errorf("takes KEY=VALUE, which its value number %d is not", i+1)
		}
		if _, twice := pairs[key]; twice && unique {
			return nil, fmt.Errorf("names %q twice", key)
		}
		pairs[key] = value
	}
	return pairs, nil
}

var booleans = map[string]bool{"true": true, "1": true, "yes": true, "on": true, "false": false, "0": false, "no": false, "off": false}

// IsBool reports whether text is one of the ways in which people write true and false.
func IsBool(text string) bool {
	_, ok := booleans[strings.ToLower(text)]
	return ok
}
