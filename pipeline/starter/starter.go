// Package starter writes a first rule project, as "sluice init" does.
package starter

import (
	"embed"
	"fmt"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/project"
)

//go:embed files
var embedded embed.FS

// Project is what [Init] wrote.
type Project struct{ dir string }

// Init writes rules, tests and sample events to dir. If one of its files is there
// already, it writes nothing.
func Init(dir string) (*Project, error) {
	files := map[string][]byte{"events.ndjson": events(), "rules.schema.json": host.JSONSchema()}
	entries, err := embedded.ReadDir("files")
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if files[entry.Name()], err = embedded.ReadFile("files/" + entry.Name()); err != nil {
			return nil, err
		}
	}
	if err := project.Write(dir, files); err != nil {
		return nil, err
	}
	return &Project{dir}, nil
}

// String tells the author what to do next.
func (p *Project) String() string {
	return fmt.Sprintf("Wrote a rule project; README.md describes its files. Try it:\n\n%s", project.Commands(p.dir,
		"sluice validate --rules rules.yaml --sample events.ndjson",
		"sluice test rules.yaml",
		"sluice eval --rules rules.yaml events.ndjson --only BLOCK --keep id,card,amount",
		"sluice backtest --rules-a rules.yaml --rules-b rules-next.yaml events.ndjson --label-column fraud --report report.html"))
}
