package cases

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

var extensions = []string{".yaml", ".yml"}

// stem returns the NAME of NAME.yaml and of NAME.test.yaml, and which it is.
func stem(name string) (_ string, isCases bool) {
	return strings.CutSuffix(strings.TrimSuffix(name, path.Ext(name)), ".test")
}

// existing returns those of the files that start with name and are there.
func existing(ctx context.Context, store *storage.Store, name string, endings []string) (found []string, _ error) {
	for _, ending := range endings {
		if _, err := store.Stat(ctx, name+ending); err == nil {
			found = append(found, name+ending)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w", name+ending, err)
		}
	}
	return found, nil
}

// findRules returns the rule files that some files, folders and globs stand for.
// A file of cases stands for the rule file beside it.
func findRules(ctx context.Context, store *storage.Store, names []string) (files []string, _ error) {
	for _, name := range names {
		entries, err := store.List(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		var found []string
		for _, entry := range entries {
			named := len(entries) == 1 && path.Clean(entry.Name) == path.Clean(name)
			switch base, isCases := stem(entry.Name); {
			case !named && !slices.Contains(extensions, path.Ext(entry.Name)):
			case isCases:
				beside, err := existing(ctx, store, base, append(slices.Clip(extensions), ".json"))
				if err != nil {
					return nil, err
				} else if len(beside) == 0 {
					return nil, fmt.Errorf("%s: there is no rule file %s.yaml beside these cases", entry.Name, base)
				}
				found = append(found, beside...)
			case named || mayHoldRules(ctx, store, entry.Name):
				found = append(found, entry.Name)
			}
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("%s: it holds no rule file", name)
		}
		for _, file := range found {
			if !slices.ContainsFunc(files, func(known string) bool { return path.Clean(known) == path.Clean(file) }) {
				files = append(files, file)
			}
		}
	}
	return withoutIncluded(ctx, store, files), nil
}

// withoutIncluded drops the files that another includes, since their cases run with that one's.
func withoutIncluded(ctx context.Context, store *storage.Store, files []string) []string {
	reach := map[string]map[string]bool{}
	for _, file := range files {
		reached := map[string]bool{path.Clean(file): true}
		for queue := []string{file}; len(queue) > 0; queue = queue[1:] {
			// Loading the file reports any fault, and a pipe can be read only once.
			if entry, err := store.Stat(ctx, queue[0]); err != nil || entry.Size < 0 {
				continue
			}
			text, _ := store.ReadFile(ctx, queue[0], host.MaxFileBytes)
			for _, glob := range engine.Includes(queue[0], text) {
				matches, _ := glob.Find(ctx, store)
				for _, match := range matches {
					if !reached[path.Clean(match)] {
						reached[path.Clean(match)], queue = true, append(queue, match)
					}
				}
			}
		}
		reach[path.Clean(file)] = reached
	}
	return slices.DeleteFunc(files, func(file string) bool {
		for other, reached := range reach {
			if reached[path.Clean(file)] && !reach[path.Clean(file)][other] {
				return true
			}
		}
		return false
	})
}

// mayHoldRules is false only for YAML that is plainly something else, such as a
// config file, so that a broken rule file is not passed over.
func mayHoldRules(ctx context.Context, store *storage.Store, name string) bool {
	src, err := store.ReadFile(ctx, name, host.MaxFileBytes)
	var r yamlfile.Reader
	roots := r.Documents(src)
	if err != nil || r.Err() != nil {
		return true
	} else if len(roots) == 0 {
		return false
	}
	m := r.Fields(roots[0], "")
	return m["ruleset"] != nil || m["schema_version"] != nil || m["tests"] != nil || m["include"] != nil && includesRules(ctx, store, name, src) || m["rules"] != nil && m["rules"].Kind == yaml.SequenceNode
}

// includesRules tells a rule file that has nothing but include from other tools' files, which use that key too.
func includesRules(ctx context.Context, store *storage.Store, name string, src []byte) bool {
	for _, glob := range engine.Includes(name, src) {
		matches, _ := glob.Find(ctx, store)
		for _, match := range matches {
			var file struct{ Rules, Ruleset any }
			text, _ := store.ReadFile(ctx, match, host.MaxFileBytes)
			yamlfile.Skim(text, &file)
			if file.Rules != nil || file.Ruleset != nil {
				return true
			}
		}
	}
	return false
}
