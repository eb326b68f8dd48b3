package main

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/settings"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

const configFlag = "config"

// setting is a tagged field of an options struct; see eval.Engine for the tags.
// A secret has a variable but no names.
type setting struct {
	reflect.StructField
	names, keys []string
}

// retagger is an options struct for which some embedded fields, by name, have
// another default or meaning.
type retagger interface {
	retag() map[string]reflect.StructTag
}

// placeholder is the word in a flag's help that stands for its value.
var placeholder = regexp.MustCompile(`\{([A-Z=]+)\}`)

// maxMilliseconds is a day, which only a slip of the finger passes.
const maxMilliseconds = 24 * 60 * 60 * 1000

func settingsOf[T any]() []setting {
	var all []setting
	var tags map[string]reflect.StructTag
	if r, ok := any(new(T)).(retagger); ok {
		tags = r.retag()
	}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		// Of two tags with one name, the first counts.
		field.Tag = tags[field.Name] + " " + field.Tag
		list := func(tag string) []string {
			return strings.FieldsFunc(field.Tag.Get(tag), func(r rune) bool { return r == ',' })
		}
		if field.Tag.Get("flag")+field.Tag.Get("env") != "" {
			all = append(all, setting{field, list("flag"), list("key")})
		}
	}
	return all
}

// command derives a command's flags from its options struct, and fills that
// from the flags, the config file, the environment and the defaults, in that order.
func command[T any](name, usage, synopsis string, action func(*cli.Context, T) error) *cli.Command {
	var flags []cli.Flag
	for _, s := range settingsOf[T]() {
		if len(s.names) > 0 {
			flags = append(flags, s.flag())
		}
	}
	flags = append(flags,
		&cli.StringFlag{Name: configFlag, Usage: "read settings from the YAML `FILE`; flags win over it"},
		&cli.BoolFlag{Name: "mmap", Hidden: true})
	return &cli.Command{
		Name: name, Usage: usage, UsageText: "sluice " + name + " " + synopsis, Flags: flags, HideHelpCommand: true,
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return err },
		Action: func(c *cli.Context) error {
			aws, err := fill[storage.AWS](c, nil)
			if err != nil {
				return err
			}
			config, err := settings.ReadConfig(c.Context, c.String(configFlag), allKeys, aws)
			if err != nil {
				return err
			}
			options, err := fill[T](c, config)
			if err != nil {
				return err
			}
			return action(c, options)
		},
	}
}

func fill[T any](c *cli.Context, config map[string]settings.Given) (options T, err error) {
	// IsSet would run a regular expression on the names of all flags, for each of them.
	set := c.LocalFlagNames()
	for _, s := range settingsOf[T]() {
		if given := s.lookUp(c, set, config); len(given.Values) > 0 {
			if err := s.assign(reflect.ValueOf(&options).Elem().FieldByIndex(s.Index), given.Values); err != nil {
				return options, fmt.Errorf("%s %w", given.Where, err)
			}
		}
	}
	return options, nil
}

func (s setting) flag() cli.Flag {
	name, aliases := s.names[0], s.names[1:]
	usage := placeholder.ReplaceAllString(s.Tag.Get("help"), "`$1`")
	if env := s.Tag.Get("env"); env != "" {
		usage += " [$" + env + "]"
	}
	switch s.Type.Kind() {
	case reflect.Bool:
		return &cli.BoolFlag{Name: name, Aliases: aliases, Usage: usage, DisableDefaultText: true}
	case reflect.Slice, reflect.Map:
		return &cli.StringSliceFlag{Name: name, Aliases: aliases, Usage: usage, KeepSpace: true}
	default:
		return &cli.StringFlag{Name: name, Aliases: aliases, Usage: usage, DefaultText: s.Tag.Get("default")}
	}
}

func allKeys() settings.Keys { return settings.Keys{All: configKeys(), TakesPairs: takesPairs} }

// configKeys lists the keys of all commands, since they share a file.
func configKeys() []string {
	var keys []string
	for _, s := range slices.Concat(settingsOf[eval.Options](), settingsOf[kafkaOptions]()) {
		for _, key := range s.keys {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

// takesPairs says whether a key's value is a mapping.
func takesPairs(key string) bool {
	return slices.ContainsFunc(settingsOf[kafkaOptions](), func(s setting) bool {
		return s.Type.Kind() == reflect.Map && slices.Contains(s.keys, key)
	})
}

func (s setting) lookUp(c *cli.Context, set []string, config map[string]settings.Given) settings.Given {
	if len(s.names) > 0 && slices.Contains(set, s.names[0]) {
		name := s.names[0]
		if s.Type.Kind() == reflect.Slice || s.Type.Kind() == reflect.Map {
			return settings.Given{Where: "--" + name, Values: c.StringSlice(name)}
		}
		return settings.Given{Where: "--" + name, Values: []string{c.String(name)}}
	}
	for _, key := range s.keys {
		if g, ok := config[key]; ok {
			return g
		}
	}
	if env := s.Tag.Get("env"); os.Getenv(env) != "" {
		return settings.Given{Where: "$" + env, Values: []string{os.Getenv(env)}}
	}
	if value, ok := s.Tag.Lookup("default"); ok {
		return settings.Given{Where: "the default of " + s.Name, Values: []string{value}}
	}
	return settings.Given{}
}

// assign returns errors that read on from the name of the setting.
func (s setting) assign(field reflect.Value, values []string) error {
	if field.Kind() == reflect.Slice {
		if separator, ok := s.Tag.Lookup("split"); ok {
			values = strings.Split(strings.Join(values, separator), separator)
			for i := range values {
				values[i] = strings.TrimSpace(values[i])
			}
		}
		field.Set(reflect.ValueOf(values))
		return nil
	}
	if field.Kind() == reflect.Map {
		pairs, err := parsePairs(values, s.Tag.Get("unique") != "")
		field.Set(reflect.ValueOf(pairs))
		return err
	}
	if len(values) > 1 {
		return errors.New("takes one value, not a list")
	}
	switch text := values[0]; field.Kind() {
	case reflect.Bool:
		value, ok := parseBool(text)
		if !ok {
			return fmt.Errorf("takes true or false, not %q", text)
		}
		field.SetBool(value != (s.Tag.Get("invert") != ""))
	case reflect.Int, reflect.Int64:
		least, _ := strconv.ParseInt(s.Tag.Get("min"), 10, 64)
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

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		return true, true
	case "false", "0", "no", "off":
		return false, true
	}
	return false, false
}
