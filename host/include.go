package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
)

// File is a file that a rule set was made of.
type File struct {
	Kind FileKind
	// Path is as the [Resolver] was given it.
	Path string
}

// Files returns the files that were read. The root rule file is the first.
func (r *Ruleset) Files() []File { return r.files }

// RuleFiles returns the paths of the rule files in the order of their rules: each
// follows those that it includes, so the root is last.
func (r *Ruleset) RuleFiles() []string { return r.file.Paths }

// Globs returns the globs under include. The rule set is out of date when one has [Glob.Changed].
func (r *Ruleset) Globs() []Glob { return r.globs }

// included returns the path of a rule file, or "" if that is the root.
func (r *Ruleset) included(path string) string {
	if path == r.files[0].Path {
		return ""
	}
	return path
}

// Glob is a pattern under include.
type Glob struct {
	// From is the path of the rule file that holds Pattern.
	From    string `json:"from"`
	Pattern string `json:"pattern"`
	// Matches are the paths that it matched when the rules were loaded.
	Matches []string `json:"matches"`
}

const (
	globMarks      = "*?["
	maxGlobFolders = 10_000
	// A rule set keeps its globs with their matches, and follows them again at each look for changes.
	maxGlobs       = 1000
	maxGlobMatches = 100_000
)

// Find returns the paths of the files that match now, sorted by name. As in a shell, a
// name that starts with a dot matches only a pattern that does, and ** is any number of folders.
// A pattern with no wildcard gives its path, whether or not there is such a file.
func (g Glob) Find(ctx context.Context, folders FolderReader) ([]string, error) {
	mark := strings.IndexAny(g.Pattern, globMarks)
	if mark < 0 {
		return []string{beside(g.From, g.Pattern)}, nil
	}
	folder := g.Pattern[:strings.LastIndex(g.Pattern[:mark], "/")+1]
	parts := strings.Split(path.Clean(g.Pattern[len(folder):]), "/")
	if slices.Contains(parts, "..") {
		return nil, errors.New(".. is not allowed after a wildcard")
	}
	if parts[len(parts)-1] == "**" {
		parts = append(parts, "*")
	}
	for _, part := range parts {
		if _, err := path.Match(part, ""); err != nil {
			return nil, err
		}
	}
	s := globSearch{lister: folders}
	if err := s.search(ctx, beside(g.From, cmp.Or(folder, ".")), parts); err != nil {
		return nil, err
	}
	slices.Sort(s.found)
	return slices.Compact(s.found), nil
}

// Changed reports whether the glob matches other files than it did. One that cannot be followed matches none.
func (g Glob) Changed(ctx context.Context, folders FolderReader) bool {
	now, _ := g.Find(ctx, folders)
	return !slices.Equal(now, g.Matches)
}

type globSearch struct {
	lister  FolderReader
	folders int // that have been listed
	found   []string
}

// search finds the files under a folder whose path from there matches parts, one name each.
func (s *globSearch) search(ctx context.Context, folder string, parts []string) error {
	s.folders++
	if s.folders > maxGlobFolders {
		return fmt.Errorf("it reaches more than %d folders", maxGlobFolders)
	}
	names, err := s.lister.ReadDir(ctx, folder)
	if err != nil || ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	for _, name := range names {
		if err := s.match(ctx, folder, name, parts); err != nil {
			return err
		}
	}
	return nil
}

// match is search for one entry of the folder.
func (s *globSearch) match(ctx context.Context, folder, entry string, parts []string) error {
	name, isFolder := strings.CutSuffix(entry, "/")
	matches, _ := path.Match(parts[0], name) // Find has checked the pattern.
	matches = matches && name != "" && (name[0] != '.' || parts[0][0] == '.')
	full := beside(folder+"/"+name, "./"+name)
	switch {
	case parts[0] == "**":
		if err := s.match(ctx, folder, entry, parts[1:]); err != nil || !matches || !isFolder {
			return err
		}
		return s.search(ctx, full, parts)
	case matches && isFolder && len(parts) > 1:
		return s.search(ctx, full, parts[1:])
	case matches && !isFolder && len(parts) == 1:
		s.found = append(s.found, full)
	}
	return nil
}

// includes gives the parser the files that include names.
type includes struct {
	ctx    context.Context
	loader *loader
}

func (i includes) Find(from, name string) (paths []string, err error) {
	if !strings.ContainsAny(name, globMarks) {
		return []string{beside(from, name)}, nil
	}
	glob := Glob{From: from, Pattern: name}
	folders, ok := i.loader.opts.Resolver.(FolderReader)
	if !ok {
		return nil, errors.New("folders cannot be listed here; name each file")
	}
	matches := 0
	for _, earlier := range i.loader.globs {
		matches += len(earlier.Matches)
	}
	if len(i.loader.globs) == maxGlobs || matches > maxGlobMatches {
		return nil, fmt.Errorf("the rule set has more than %d globs, or they match more than %d files in all", maxGlobs, maxGlobMatches)
	}
	glob.Matches, err = glob.Find(i.ctx, folders)
	if err == nil && len(glob.Matches) == 0 {
		// A misspelt folder must not load as one that has no rules.
		err = fmt.Errorf("no file matches %s", beside(from, name))
	}
	i.loader.globs = append(i.loader.globs, glob)
	return glob.Matches, err
}

func (i includes) Read(path string) ([]byte, error) {
	src, _, err := i.loader.read(i.ctx, IncludedFile, path)
	return src, err
}
