// Package project writes the files of a new project, and the commands to try in it.
package project

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/output"
)

// Write writes files, by slash-separated path, under dir. If one of them is there
// already, it writes nothing.
func Write(dir string, files map[string][]byte) error {
	names := slices.Sorted(maps.Keys(files))
	for _, name := range names {
		target := filepath.Join(dir, name)
		if _, err := os.Lstat(target); err == nil {
			return fmt.Errorf("%s exists, so nothing was written; choose a new or empty folder", target)
		}
	}
	for _, name := range names {
		if err := create(filepath.Join(dir, name), files[name]); err != nil {
			return fmt.Errorf("cannot write the project: %w", err)
		}
	}
	return nil
}

func create(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	return cmp.Or(err, file.Close())
}

// Commands lays out commands to run in dir, indented and ready to paste.
func Commands(dir string, commands ...string) string {
	dir = filepath.Clean(dir)
	if dir != "." {
		commands = append([]string{"cd " + shellPath(dir)}, commands...)
	}
	return "  " + strings.Join(commands, "\n  ") + "\n"
}

var plainPath = regexp.MustCompile(`^[\w./-]+$`)

// shellPath spells a path so that pasting it into a shell runs nothing.
func shellPath(name string) string {
	if strings.HasPrefix(name, "-") {
		name = "./" + name
	}
	if plainPath.MatchString(name) {
		return name
	}
	return "'" + strings.ReplaceAll(output.Printable(name), "'", `'\''`) + "'"
}
