package spec

import (
	"context"
	"maps"
	"slices"
	"strings"
)

// FileNames are those of uploaded files, seen as folders.
type FileNames []string

// ReadDir implements host.FolderReader.
func (all FileNames) ReadDir(_ context.Context, folder string) ([]string, error) {
	names, prefix := map[string]bool{}, strings.TrimPrefix(folder+"/", "./")
	for _, name := range all {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names[strings.SplitAfter(rest, "/")[0]] = true
		}
	}
	return slices.Collect(maps.Keys(names)), nil
}
