package engine

import (
	"context"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Includes returns what the rule file at path names under include, without loading it. A fault
// of the file is for a load to report.
func Includes(path string, text []byte) (globs []host.Glob) {
	var file struct{ Include yaml.Node }
	yamlfile.Skim(text, &file)
	names := []string{""}
	if file.Include.Decode(&names[0]) != nil && file.Include.Decode(&names) != nil {
		return nil
	}
	for _, name := range names {
		if name != "" {
			globs = append(globs, host.Glob{From: path, Pattern: name})
		}
	}
	return globs
}

// globsChanged reports whether a glob matches other files than it did in an attempt. Unless
// remote is set, those in S3 are taken to be unchanged.
func (r *Rules) globsChanged(ctx context.Context, a *attempt, remote bool) bool {
	ctx, cancel := context.WithTimeout(ctx, statTimeout)
	defer cancel()
	return slices.ContainsFunc(a.globs, func(g host.Glob) bool {
		local := storage.LocalPath(g.From) != "" && storage.LocalPath(g.Pattern) != ""
		return (remote || local) && g.Changed(ctx, r.opts.Store)
	})
}
