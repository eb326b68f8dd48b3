package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/ast"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/yamlfile"
)

// importLevels is how far above a .proto file its imports are sought.
const importLevels = 16

// upload is a local file, read once so that what is compared is what is sent.
type upload struct {
	path   string
	data   []byte
	sha256 string
	// includes are those of a rule file.
	includes []host.Glob
}

// gatherer reads files by their paths from the apply file's folder.
type gatherer struct {
	*decoder
	folder string
	files  map[string]*upload
}

// gather reads the files that a section names, and those that they name, and renames
// them. A name is the path from the lowest folder that no path climbs out of, so
// relative paths mean on the server what they mean here.
func (s *section) gather(d *decoder) {
	g := &gatherer{decoder: d, folder: filepath.Dir(d.File), files: map[string]*upload{}}
	base, err := filepath.Abs(g.folder)
	if err != nil {
		d.Errorf(1, "%v", err)
		return
	}
	relative := func(path string) string {
		if within, err := filepath.Rel(base, path); err == nil {
			return within
		}
		return filepath.Clean(path)
	}
	for i := range s.streams {
		stream := &s.streams[i]
		var needs []string
		for _, path := range []*string{&stream.Format.Schema, &stream.Format.Descriptor} {
			if *path != "" {
				*path = relative(*path)
				needs = g.schema(stream.Line, *path, needs)
			}
		}
		s.formats = append(s.formats, needs)
	}
	for i := range s.jobs {
		job := &s.jobs[i]
		job.Rules = relative(job.Rules)
		needs := g.rules(job.Line, job.Rules, nil)
		for _, model := range slices.Sorted(maps.Keys(job.Models)) {
			job.Models[model] = relative(job.Models[model])
			g.read(job.Line, job.Models[model])
			needs = append(needs, job.Models[model])
		}
		s.needs = append(s.needs, needs)
	}

	top, climb := base, ""
	for path := range g.files {
		for strings.HasPrefix(path, climb+".."+string(filepath.Separator)) {
			top, climb = filepath.Dir(top), climb+".."+string(filepath.Separator)
		}
	}
	rename := func(path *string) {
		if name, err := filepath.Rel(top, filepath.Join(base, *path)); err == nil && *path != "" {
			*path = filepath.ToSlash(name)
		}
	}
	s.files = map[string]*upload{}
	for path, file := range g.files {
		rename(&path)
		s.files[path] = file
	}
	for _, needs := range slices.Concat(s.needs, s.formats) {
		for i := range needs {
			rename(&needs[i])
		}
	}
	for i := range s.streams {
		rename(&s.streams[i].Format.Schema)
		rename(&s.streams[i].Format.Descriptor)
	}
	for i := range s.jobs {
		rename(&s.jobs[i].Rules)
		for model, path := range s.jobs[i].Models {
			rename(&path)
			s.jobs[i].Models[model] = path
		}
	}
}

func (g *gatherer) read(line int, path string) []byte {
	if file := g.files[path]; file != nil {
		return file.data
	}
	local := filepath.Join(g.folder, path)
	data, err := readFile(local, host.MaxFileBytes)
	if err != nil {
		g.Errorf(line, "%v", err)
	}
	sum := sha256.Sum256(data)
	g.files[path] = &upload{path: local, data: data, sha256: hex.EncodeToString(sum[:])}
	return data
}

// rules adds to needs a rule file's path with those of its includes, lookups and plugins. Any
// other fault of the file is for its loader to report.
func (g *gatherer) rules(line int, path string, needs []string) []string {
	if slices.Contains(needs, path) {
		return needs
	}
	isRelative := func(named, what string) bool {
		if filepath.IsAbs(named) || strings.Contains(named, "://") {
			g.Errorf(line, "%s: the path of %s must be relative to the rule file, since a server reads only uploaded files", filepath.Join(g.folder, path), what)
			return false
		}
		return true
	}
	var declared struct {
		Lookups, Plugins map[string]struct{ Path string }
	}
	yamlfile.Skim(g.read(line, path), &declared)
	needs = append(needs, path)
	for _, section := range []map[string]struct{ Path string }{declared.Lookups, declared.Plugins} {
		for _, name := range slices.Sorted(maps.Keys(section)) {
			if named := section[name].Path; named != "" && isRelative(named, name) {
				needs = append(needs, filepath.Join(filepath.Dir(path), named))
				g.read(line, needs[len(needs)-1])
			}
		}
	}
	file := g.files[path]
	file.includes = engine.Includes(file.path, file.data)
	for _, glob := range file.includes {
		if !isRelative(glob.Pattern, "an included file") {
			continue
		}
		matches, err := glob.Find(context.Background(), host.LocalFiles{})
		if len(matches) == 0 {
			g.Errorf(line, "%s: cannot include %q: %v", file.path, glob.Pattern, cmp.Or(err, errors.New("no file matches")))
		}
		for _, match := range matches {
			within, _ := filepath.Rel(filepath.Dir(file.path), match) // The match was joined to that folder.
			needs = g.rules(line, filepath.Join(filepath.Dir(path), within), needs)
		}
	}
	return needs
}

// schema adds a schema's path to needs, and for a .proto file those of its imports,
// which are sought as the decoder seeks them. One that is not found may be built in.
func (g *gatherer) schema(line int, root string, needs []string) []string {
	for queue := []string{root}; len(queue) > 0; queue = queue[1:] {
		if slices.Contains(needs, queue[0]) {
			continue
		}
		needs = append(needs, queue[0])
		data := g.read(line, queue[0])
		if !strings.EqualFold(filepath.Ext(queue[0]), ".proto") {
			continue
		}
		for _, name := range imports(data) {
			for folder, level := filepath.Dir(root), 0; level < importLevels; folder, level = filepath.Join(folder, ".."), level+1 {
				if _, err := os.Stat(filepath.Join(g.folder, folder, name)); err == nil {
					queue = append(queue, filepath.Join(folder, name))
					break
				}
			}
		}
	}
	return needs
}

func imports(source []byte) (names []string) {
	file, _ := parser.Parse("", bytes.NewReader(source), reporter.NewHandler(nil))
	if file == nil {
		return nil
	}
	for _, declaration := range file.Decls {
		if i, ok := declaration.(*ast.ImportNode); ok && fs.ValidPath(i.Name.AsString()) {
			names = append(names, i.Name.AsString())
		}
	}
	return names
}

func (u *upload) size() string { return fmt.Sprintf("%d bytes", len(u.data)) }
