// Package destination opens the files that a command writes, and keeps it from
// writing over what it reads.
package destination

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Plan names the files of a run. Empty paths are left out.
type Plan struct {
	// Reads are the files that the run reads.
	Reads []Place
	// OutputPath takes the main output, unless it [IsStdout].
	OutputPath string
	// OutputFlag names OutputPath in errors. The default is --output-path.
	OutputFlag string
	Stdout     io.Writer
	// Silent says that there is no main output.
	Silent                     bool
	DeadLetterLog, DecisionLog string
	// Report is a page that appears on Commit.
	Report string
}

// IsStdout says whether an output path stands for standard output.
func IsStdout(path string) bool { return path == "" || path == "-" || path == "/dev/stdout" }

// NotForTerminals is the refusal to print a binary format on a terminal.
func NotForTerminals(format string) error {
	return fmt.Errorf("%s is binary and would garble the terminal; give --output-path or a pipe", format)
}

// CheckPath refuses a path that promises what no output is: remote or compressed.
func CheckPath(flag, path string) error {
	if scheme, _, ok := strings.Cut(path, "://"); ok && !strings.Contains(scheme, "/") {
		return fmt.Errorf("%s is a URL (%s://), but outputs are local files; give a path, and copy the file afterwards", flag, scheme)
	}
	switch extension := filepath.Ext(path); strings.ToLower(extension) {
	case ".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz", ".lz4", ".zip":
		return fmt.Errorf("%s ends in %s, but outputs are not compressed; leave that out, and compress the file afterwards", flag, extension)
	}
	return nil
}

// Set is the places that a run writes to. Close it even if Open fails.
type Set struct {
	Main io.Writer
	// Staged says that Main appears only on Commit, and OnDisk that it is a
	// regular file, so that nothing written to it can reach the screen.
	Staged, OnDisk bool
	Logs           []pipeline.Sink
	DeadLetters    io.Writer // the file behind that log, or nil
	Report         io.Writer // nil if the plan has none
	files          []*output.File
}

// Open opens the plan's outputs.
func (s *Set) Open(p Plan) error {
	p.OutputFlag = cmp.Or(p.OutputFlag, "--output-path")
	err := cmp.Or(CheckPath(p.OutputFlag, p.OutputPath), CheckPath("--dead-letter-log", p.DeadLetterLog),
		CheckPath("--decision-log", p.DecisionLog), CheckPath("--report", p.Report), p.RefuseOverlap())
	if err != nil {
		return err
	}
	for _, log := range []struct {
		path string
		sink func(io.Writer) pipeline.Sink
	}{{p.DeadLetterLog, output.DeadLetters}, {p.DecisionLog, output.DecisionLog}} {
		if log.path == "" {
			continue
		}
		file, err := output.Append(log.path)
		if err != nil {
			return err
		}
		s.files, s.Logs = append(s.files, file), append(s.Logs, log.sink(file))
	}
	if p.DeadLetterLog != "" {
		s.DeadLetters = s.files[0]
	}
	if p.Report != "" {
		file, err := output.Create(p.Report)
		if err != nil {
			return err
		}
		s.files, s.Report = append(s.files, file), file
	}
	if IsStdout(p.OutputPath) {
		s.Main = p.Stdout
		if s.Main == nil {
			s.Main = io.Discard
		}
		s.OnDisk = Opened("", s.Main).regular()
		return nil
	}
	file, err := output.Create(p.OutputPath)
	if err != nil {
		return err
	}
	s.files, s.Main, s.Staged, s.OnDisk = append(s.files, file), file, file.Staged(), file.Staged()
	return nil
}

// Sync puts what is written so far on disk. Any goroutine may call it.
func (s *Set) Sync() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Sync())
	}
	return err
}

// Commit puts the main output in place last, once the logs have closed cleanly.
func (s *Set) Commit() error {
	for _, file := range s.files {
		if err := file.Commit(); err != nil {
			return err
		}
	}
	return nil
}

// Close drops a main output that was not committed.
func (s *Set) Close() (err error) {
	for _, file := range s.files {
		err = errors.Join(err, file.Close())
	}
	return err
}

// Place is a file that a run reads or writes, which may not exist yet.
type Place struct {
	role string
	info fs.FileInfo // nil if it does not exist
	path string      // set if it does not exist
}

// Named returns the places at some paths. role goes before a path in errors.
func Named(role string, paths ...string) []Place {
	places := make([]Place, len(paths))
	for i, path := range paths {
		p := &places[i]
		p.role = role + " " + path
		if info, err := os.Stat(path); err == nil {
			p.info = info
		} else if folder, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && path != "" {
			p.path, _ = filepath.Abs(filepath.Join(folder, filepath.Base(path)))
		}
	}
	return places
}

// Settings returns the places of the files that set a run up, given by path or URL.
func Settings(config string, ruleFiles []string, schemas ...string) []Place {
	places := Named("the config file", config)
	for _, name := range ruleFiles {
		places = append(places, Named("the rules' file", storage.LocalPath(name))...)
	}
	for _, name := range schemas {
		places = append(places, Named("the schema", storage.LocalPath(name))...)
	}
	return places
}

// Opened returns the place behind a stream.
func Opened(role string, stream any) Place {
	p := Place{role: role}
	if file, ok := stream.(*os.File); ok {
		p.info, _ = file.Stat()
	}
	return p
}

func (p Place) regular() bool { return p.info != nil && p.info.Mode().IsRegular() }

func (p Place) is(q Place) bool {
	return p.regular() && q.regular() && os.SameFile(p.info, q.info) || p.path != "" && p.path == q.path
}

// RefuseOverlap fails if the run would write a file that it reads, or write one
// file in two roles, under whatever names.
func (p *Plan) RefuseOverlap() error {
	var writes []Place
	if !IsStdout(p.OutputPath) {
		writes = Named(p.OutputFlag, p.OutputPath)
	} else if !p.Silent {
		writes = append(writes, Opened("standard output", p.Stdout))
	}
	writes = slices.Concat(writes, Named("--dead-letter-log", p.DeadLetterLog), Named("--decision-log", p.DecisionLog), Named("--report", p.Report))
	taken := p.Reads
	for _, written := range writes {
		for _, other := range taken {
			if written.is(other) {
				return fmt.Errorf("%s is the same file as %s; write to another", written.role, other.role)
			}
		}
		taken = append(taken, written)
	}
	return nil
}
