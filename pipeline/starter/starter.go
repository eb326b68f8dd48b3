// Package starter writes a first rule project, as "sluice init" does.
package starter

import (
	"embed"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/project"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

//go:embed examples
var embedded embed.FS

// example is a folder of that name under examples, with what is added to its files.
type example struct {
	events func() (ndjson []byte)
	// commands are worth trying once the project is validated and tested.
	commands []string
}

var examples = map[string]example{
	"starter": {events, []string{
		"sluice eval --rules rules.yaml events.ndjson --only BLOCK --keep id,card,amount",
		"sluice backtest --rules-a rules.yaml --rules-b rules-next.yaml events.ndjson --label-column fraud --report report.html",
	}},
	"devices": {deviceEvents, []string{"sluice eval --rules rules.yaml events.ndjson --only FLAG,REVIEW --keep __key,__timestamp,value"}},
	"fraud":   {fraudEvents, []string{"sluice eval --rules rules.yaml events.ndjson --only BLOCK,REVIEW --keep id,planted"}},
}

var _ = settings.List("examples", Examples())

// Examples lists the projects that [InitExample] can write.
func Examples() []string { return slices.Sorted(maps.Keys(examples)) }

// Project is what [Init] wrote.
type Project struct {
	dir      string
	commands []string
}

// Init is [InitExample] for the example "starter".
func Init(dir string) (*Project, error) { return InitExample(dir, "starter") }

// InitExample writes the rules, tests and sample events of one of [Examples] to dir. If one
// of its files is there already, it writes nothing.
func InitExample(dir, name string) (*Project, error) {
	i, err := suggest.Choose("example", name, Examples())
	if err != nil {
		return nil, err
	}
	example, folder := examples[Examples()[i]], "examples/"+Examples()[i]
	files := map[string][]byte{"events.ndjson": example.events(), "rules.schema.json": host.JSONSchema()}
	err = fs.WalkDir(embedded, folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[strings.TrimPrefix(path, folder+"/")], err = embedded.ReadFile(path)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := project.Write(dir, files); err != nil {
		return nil, err
	}
	return &Project{dir, example.commands}, nil
}

// String tells the author what to do next.
func (p *Project) String() string {
	first := []string{"sluice validate --rules rules.yaml --sample events.ndjson", "sluice test rules.yaml"}
	return fmt.Sprintf("Wrote a rule project; README.md describes its files. Try it:\n\n%s", project.Commands(p.dir, append(first, p.commands...)...))
}
