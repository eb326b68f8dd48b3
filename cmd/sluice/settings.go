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
	Options    T      `is:"inline"`
	ConfigFile string `flag:"config" help:"read settings from the YAML {FILE}; flags win over it"`
	blazeRulesFlags
}

// command is [plainCommand] for a command that reads a config file. It also fills in
// the options' fields ConfigPath and CacheDir, where there are such.
func command[T any](path, usage, synopsis string, action func(*cli.Context, T) error) *cli.Command {
	return plainCommand(path, usage, synopsis, func(c *cli.Context, all configured[T]) error {
		for name, value := range map[string]string{"ConfigPath": all.ConfigFile, "CacheDir": cacheDir()} {
			if field := reflect.ValueOf(&all.Options).Elem().FieldByName(name); field.IsValid() {
				field.SetString(value)
			}
		}
		return action(c, all.Options)
	})
}

// plainCommand derives a command's flags from its options struct. path is its words after "sluice".
func plainCommand[T any](path, usage, synopsis string, action func(*cli.Context, T) error) *cli.Command {
	command := &cli.Command{
		Name: path[strings.LastIndex(path, " ")+1:], Usage: usage, UsageText: strings.TrimSpace("sluice " + path + " " + synopsis), HideHelpCommand: true,
		OnUsageError: func(_ *cli.Context, err error, _ bool) error { return err },
	}
	given := map[string][]string{}
	for _, s := range settings.Of(reflect.TypeFor[T]()) {
		if len(s.Flags) > 0 {
			command.Flags = append(command.Flags, newFlag(s, given))
		}
	}
	command.Action = func(c *cli.Context) error {
		config, err := readConfig(c, given)
		if err != nil {
			return err
		}
		options, err := settings.Fill[T](given, config)
		if err != nil {
			return err
		}
		return action(c, options)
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
	// given takes the values of all the command's flags, by their first names.
	given map[string][]string
}

// Apply leaves out the aliases, which [normalize] has replaced. The library would set each once more.
func (f *settingFlag) Apply(set *flag.FlagSet) error {
	set.Func(f.Name, f.Usage, func(text string) error {
		if !f.setting.Repeats() {
			delete(f.given, f.Name)
		}
		f.given[f.Name] = append(f.given[f.Name], text)
		return nil
	})
	return nil
}

// TakesValue tells the help whether to show a value.
func (f *settingFlag) TakesValue() bool { return f.setting.Type.Kind() != reflect.Bool }

// String is the flag's line in the help.
func (f *settingFlag) String() string { return cli.FlagStringer(f) }

func newFlag(s settings.Setting, given map[string][]string) *settingFlag {
	f := &settingFlag{setting: s, given: given}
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

// readConfig passes over the --config of the plugin commands, which is the plugin's own.
func readConfig(c *cli.Context, flags map[string][]string) (map[string]settings.Given, error) {
	path := strings.Join(flags["config"], "")
	if path == "" || flagNamed(c.Command, "config").setting.Name != "ConfigFile" {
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
