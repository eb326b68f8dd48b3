package plugin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"strings"

	guestsdk "github.com/sluice-rules/sluice/guest-sdk"
	"github.com/sluice-rules/sluice/pipeline/internal/project"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// InitOptions choose what [Init] writes.
type InitOptions struct {
	Lang    string `flag:"lang" enum:"@languages" kind:"language" help:"the {LANGUAGE}: %s"`
	Example string `flag:"example" default:"starter" offer:"starter,reference" help:"the example {NAME} to start from; reference uses all of the SDK"`
}

var _ = settings.List("languages", languageNames())

// Project is what [Init] wrote.
type Project struct {
	dir      string
	language *language
	files    files
}

// files holds contents by slash-separated path.
type files map[string][]byte

// Init writes a project, with the SDK inside it, to dir. If one of its files is
// there already, it writes nothing.
func Init(dir string, opts InitOptions) (*Project, error) {
	if opts.Lang == "" {
		return nil, errors.New("--lang is required: " + strings.Join(languageNames(), ", "))
	}
	i, err := suggest.Choose("language", opts.Lang, languageNames())
	if err != nil {
		return nil, err
	}
	settings.SetDefaults(&opts)
	p := &Project{dir: dir, language: &languages[i]}
	examples := p.language.examples()
	if i, err = suggest.Choose("example", opts.Example, examples); err != nil {
		return nil, err
	}
	if p.files, err = p.language.project(examples[i]); err != nil {
		return nil, err
	}
	if err := project.Write(dir, p.files); err != nil {
		return nil, err
	}
	return p, nil
}

func (l *language) examples() (names []string) {
	entries, _ := guestsdk.Files.ReadDir(l.name + "/examples") // every language has the folder
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// The SDK keeps its import path inside a Go project, so code moves between
// projects unchanged.
const (
	goSDK     = "github.com/sluice-rules/sluice/guest-sdk/go"
	goProject = "example.com/plugin"
	goVersion = "\n\ngo 1.24.0\n"
)

func (l *language) project(example string) (files, error) {
	f := files{}
	var shared error
	if example == "starter" || example == "reference" { // those that have luhn_valid
		shared = f.add("starter", ".")
	}
	if err := cmp.Or(shared, f.add(l.name+"/examples/"+example, ".")); err != nil {
		return nil, err
	}
	if l.name != "go" {
		return f, f.add(l.name+"/sdk", "sdk")
	}
	if example == "reference" {
		shared = f.add("internal", "internal")
	}
	for name, text := range f {
		f[name] = bytes.ReplaceAll(text, []byte(path.Dir(goSDK)+"/internal"), []byte(goProject+"/internal"))
	}
	err := cmp.Or(shared, f.add("go", "sdk"))
	maps.DeleteFunc(f, func(name string, _ []byte) bool {
		return strings.HasPrefix(name, "sdk/examples/") || path.Dir(name) == "sdk" && strings.HasSuffix(name, "_test.go")
	})
	f["go.mod"] = []byte("module " + goProject + goVersion + "\nrequire " + goSDK + " v0.0.0\n\nreplace " + goSDK + " => ./sdk\n")
	f["sdk/go.mod"] = []byte("module " + goSDK + goVersion)
	return f, err
}

// add copies an embedded folder.
func (f files) add(from, to string) error {
	return fs.WalkDir(guestsdk.Files, from, func(source string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		name := path.Join(to, strings.TrimPrefix(source, from))
		if entry.Name() == "gitignore" {
			name = path.Join(path.Dir(name), ".gitignore")
		}
		f[name], err = guestsdk.Files.ReadFile(source)
		return err
	})
}

// String tells the author what to do next.
func (p *Project) String() string {
	commands := []string{"sluice plugin build"}
	if p.files["rules.yaml"] != nil {
		commands = append(commands, "sluice eval --rules rules.yaml events.ndjson --keep id")
	} else {
		commands = append(commands, "sluice plugin inspect")
	}
	return fmt.Sprintf("Wrote a plugin project. Try it:\n\n%s\nThen add your functions to %s, and test them with: %s\n",
		project.Commands(p.dir, commands...), p.language.source, p.language.test)
}
