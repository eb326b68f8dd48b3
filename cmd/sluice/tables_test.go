package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v2"

	"github.com/sluice-rules/sluice/pipeline/settings"
)

// visibleSettings returns the settings that some command's help shows, once for each such command.
func visibleSettings(commands []*cli.Command) (all []settings.Setting) {
	for _, command := range commands {
		for _, f := range command.VisibleFlags() {
			all = append(all, f.(*settingFlag).setting)
		}
		all = append(all, visibleSettings(command.Subcommands)...)
	}
	return all
}

func manualPages(t *testing.T) map[string]string {
	top, err := filepath.Glob("../../docs/*.md")
	must(t, err)
	formats, err := filepath.Glob("../../docs/formats/*.md")
	must(t, err)
	pages := map[string]string{}
	for _, path := range slices.Concat(top, formats) {
		text, err := os.ReadFile(path)
		must(t, err)
		pages[path] = string(text)
	}
	delete(pages, "../../docs/changelog.md") // It names what is gone.
	return pages
}

func TestManualNamesEveryFlagKeyAndVariable(t *testing.T) {
	var manual string
	for _, text := range manualPages(t) {
		manual += text
	}
	for _, s := range visibleSettings(commandsFor(nil, newScreen())) {
		names := append(slices.Clone(s.ConfigKeys), s.Tag.Get("env"))
		for _, name := range s.Flags {
			names = append(names, "--"[:min(len(name), 2)]+name)
		}
		for _, name := range names {
			if !strings.Contains(manual, "`"+name) && !strings.Contains(manual, "`$"+name) {
				t.Errorf("the docs lack %s", name)
			}
		}
	}
}

// In a table whose first column has flags, each must be declared. Where the table has columns
// for config keys or defaults, a row has those of some command, and names all of a few choices.
func TestManualTablesAgreeWithDeclarations(t *testing.T) {
	all := visibleSettings(commandsFor(nil, newScreen()))
	flags, code, rows := regexp.MustCompile("`--([a-z-]+)"), regexp.MustCompile("`([^`]+)`"), 0
	for page, text := range manualPages(t) {
		var header []string
		for line := range strings.Lines(text) {
			cells := strings.Split(line, "|")
			if !strings.HasPrefix(line, "|") {
				header = nil
				continue
			}
			if header == nil {
				header = cells
			}
			keyAt, defaultAt := slices.Index(header, " Config key "), slices.Index(header, " Default ")
			var keys []string
			for _, match := range flags.FindAllStringSubmatch(cells[1], -1) {
				rows++
				agrees := func(s settings.Setting) bool {
					if !slices.Contains(s.Flags, match[1]) {
						return false
					}
					keys = append(keys, s.ConfigKeys...)
					hasKey := func(key string) bool { return strings.Contains(cells[keyAt], "`"+key+"`") }
					lacks := func(choice string) bool { return !strings.Contains(line, "`"+choice+"`") }
					return (keyAt < 0 || len(s.ConfigKeys) == 0 || strings.Contains(cells[keyAt], "as in") || slices.ContainsFunc(s.ConfigKeys, hasKey)) &&
						(defaultAt < 0 || strings.Contains(strings.ReplaceAll(cells[defaultAt], ",", ""), s.Tag.Get("default"))) &&
						(keyAt < 0 || len(s.Choices()) > 4 || !slices.ContainsFunc(s.Choices(), lacks))
				}
				if len(slices.DeleteFunc(slices.Clone(all), func(s settings.Setting) bool { return !agrees(s) })) == 0 {
					t.Errorf("%s: no command declares --%s as this row has it: %s", page, match[1], line)
				}
			}
			if keyAt < 0 || keys == nil {
				continue
			}
			for _, match := range code.FindAllStringSubmatch(cells[keyAt], -1) {
				if match[1] != "eval" && !slices.Contains(keys, match[1]) {
					t.Errorf("%s: %s is no key of this row's flags: %s", page, match[1], line)
				}
			}
		}
	}
	if rows < 100 {
		t.Errorf("found only %d flags in the manual's tables", rows)
	}
}
