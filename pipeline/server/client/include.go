package client

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// included returns those of some files that the includes of the rule files among needs stand for.
func (d *deployment) included(ctx context.Context, needs []string, files spec.FileNames) (found []string) {
	for _, name := range needs {
		for _, glob := range d.files[name].includes {
			// The glob has been followed on disk, so it has no fault.
			matches, _ := host.Glob{From: name, Pattern: glob.Pattern}.Find(ctx, files)
			found = append(found, matches...)
		}
	}
	slices.Sort(found)
	return slices.DeleteFunc(slices.Compact(found), func(name string) bool { return !slices.Contains(files, name) })
}

// pruneIncluded comes before any job is put, since a glob would still find on the server a
// file that is gone from the folder. Revisions keep their copies.
func (d *deployment) pruneIncluded(ctx context.Context) error {
	spare := slices.DeleteFunc(slices.Collect(maps.Keys(d.storedFiles)), func(name string) bool { return d.files[name] != nil })
	spare = d.included(ctx, slices.Concat(d.needs...), spare)
	if len(spare) > 0 && !d.Prune {
		return fmt.Errorf("tenant %s: a glob under include matches %s, which the server has and the folder does not; delete it with --prune", d.tenant, spare[0])
	}
	for _, name := range spare {
		delete(d.storedFiles, name)
		d.unsettled = true
	}
	return d.prune(ctx, d.at.file, "file", d.tenant, spare)
}
