package main

import (
	"flag"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/settings"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

const maxConfigBytes = 1 << 20

// configured adds what every command that reads a config file takes.
type configured[T any] struct {
	Options T      `is:"inline"`
	Config  string `flag:"config" help:"read settings from the YAML {FILE}; flags win over it"`
	blazeRulesFlags
}

// command is [plainCommand] for a command that reads a config file. It also fills in
// the options' fields ConfigPath and CacheDir, where there are such.
func command[T any](path, usage, synopsis string, action func(*cli.Context, T) error) *cli.Command {
	return newCommand[configured[T]](path, usage, synopsis, func(c *cli.Context, flags map[string][]string) error {
		config, err := readConfig(c, flags)
		if err != nil {
			return err
		}
		all, err := settings.Fill[configured[T]](flags, config)
		if err != nil {
			return err
		}
		for name, value := range map[string]string{"ConfigPath": all.Config, "CacheDir": cacheDir()} {
			if field := reflect.ValueOf(&all.Options).Elem().FieldByName(name); field.IsValid() {
				field.SetString(value)
			}
		}
		return action(c, all.Options)
	})
}

// plainCommand derives a command's flags from its options struct. path is its words after "sluice".
func plainCommand[T any](path, usage, synopsis string, action func(*cli.Context, T) error) *cli.Command {
	return newCommand[T](path, usage, synopsis, func(c *cli.Context, flags map[string][]string) error {
		options, err := settings.Fill[T](flags, nil)
		if err != nil {
			return err
		}
		return action(c, options)
	})
}

// newCommand gives its action the values of the flags that are set, by their first names.
func newCommand[T any](path, usage, synopsis string, action func(*cli.Context, map[string][]string) error) *cli.Command {
	command := &cli.Command{
		Name: path[strings.LastIndex(path, " ")+1:], Usage: usage, UsageText: strings.TrimSpace("sluice " + path + " " + synopsis), HideHelpCommand: true,
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return err },
	}
	for _, s := range settings.Of(reflect.TypeFor[T]()) {
		if len(s.Flags) > 0 {
			command.Flags = append(command.Flags, newFlag(s))
		}
	}
	command.Action = func(c *cli.Context) error {
		given := map[string][]string{}
		for _, f := range command.Flags {
			if f, ok := f.(*settingFlag); ok {
				given[f.setting.Flags[0]] = f.given()
			}
		}
		return action(c, given)
	}
	return command
}

func group(name, usage, synopsis string, commands ...*cli.Command) *cli.Command {
	return &cli.Command{Name: name, Usage: usage, UsageText: "sluice " + name + " " + synopsis, HideHelpCommand: true, Subcommands: commands}
}

// settingFlag is a flag of the library with the setting that it stands for.
type settingFlag struct {
	cli.GenericFlag
	setting settings.Setting
	values  values
}

// values collects the texts that a flag is given.
type values []string

func (v *values) Set(text string) error {
	*v = append(*v, text)
	return nil
}

func (*values) String() string { return "" }

// given returns nil for a flag that is not set.
func (f *settingFlag) given() []string {
	if f.setting.Repeats() {
		return f.values
	}
	return f.values[max(len(f.values)-1, 0):]
}

// Apply leaves out the aliases, which [normalize] has replaced. The library would set each once more.
func (f *settingFlag) Apply(set *flag.FlagSet) error {
	set.Var(&f.values, f.Name, f.Usage)
	return nil
}

// TakesValue tells the help whether to show a value.
func (f *settingFlag) TakesValue() bool { return f.setting.Type.Kind() != reflect.Bool }

// String is the flag's line in the help.
func (f *settingFlag) String() string { return cli.FlagStringer(f) }

func newFlag(s settings.Setting) *settingFlag {
	f := &settingFlag{setting: s}
	f.GenericFlag = cli.GenericFlag{Name: s.Flags[0], Aliases: s.Flags[1:], Hidden: s.Is("hidden"), Usage: s.Help("`" + s.Placeholder() + "`")}
	if s.Repeats() {
		f.Usage += "; may be repeated"
	}
	if env := s.Tag.Get("env"); env != "" {
		f.Usage += " [$" + env + "]"
	}
	if f.TakesValue() {
		f.DefaultText = s.Tag.Get("default")
	}
	return f
}

// findFlag returns the first of a command's flags that fits, or nil.
func findFlag(command *cli.Command, fits func(settings.Setting) bool) *settingFlag {
	for _, candidate := range command.Flags {
		if f, ok := candidate.(*settingFlag); ok && fits(f.setting) {
			return f
		}
	}
	return nil
}

func flagNamed(command *cli.Command, name string) *settingFlag {
	return findFlag(command, func(s settings.Setting) bool { return slices.Contains(s.Flags, name) })
}

// argumentFlag returns the flag that a command's bare arguments stand for, or nil.
func argumentFlag(command *cli.Command) *settingFlag {
	return findFlag(command, func(s settings.Setting) bool { return s.Is("argument") })
}

// configSettings are those of all commands with config keys, since they share a file.
func configSettings() []settings.Setting {
	return slices.Concat(settings.Of(reflect.TypeFor[evalOptions]()), settings.Of(reflect.TypeFor[kafkaOptions]()))
}

func readConfig(c *cli.Context, flags map[string][]string) (map[string]settings.Given, error) {
	path := strings.Join(flags["config"], "")
	if path == "" {
		return nil, nil
	}
	aws, err := settings.Fill[storage.AWS](flags, nil)
	if err != nil {
		return nil, err
	}
	text, err := storage.New(aws).ReadFile(c.Context, path, maxConfigBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the config file %s: %w", path, err)
	}
	return settings.ParseConfig(path, text, configSettings())
}
