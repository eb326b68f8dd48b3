// Package engine loads rule sets. A [Loader] lists the files that they are made of, and
// [Rules] keeps one current while those files change.
//
// The handle on a loaded rule set is the [host.Ruleset] itself, which counts its holders:
// whoever keeps one calls Retain, and Close when done.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
)

// Loader loads rule sets, and is the resolver of each load. So it learns of every file
// that they name, even of one that cannot be read. It is safe for concurrent use.
type Loader struct {
	// Resolver reads the files.
	host.Resolver
	// Warn, if set, hears each rule set's warnings.
	Warn func(message string)

	mu    sync.Mutex
	files []string
	// texts has the rule files, which are read only once, since one may be a pipe.
	texts map[string][]byte
}

// Load compiles a rule file. It replaces the Resolver of options. The caller closes the rule set.
func (l *Loader) Load(ctx context.Context, path string, options host.Options) (rules *host.Ruleset, err error) {
	options.Resolver = l
	err = guard.In("loading the rules", func() error {
		rules, err = host.LoadContext(ctx, path, options)
		return err
	})
	if err == nil && l.Warn != nil {
		for _, warning := range rules.Warnings() {
			l.Warn(fmt.Sprint("warning: ", warning))
		}
	}
	return rules, err
}

// Read implements [host.Resolver].
func (l *Loader) Read(ctx context.Context, kind host.FileKind, name string) ([]byte, error) {
	holdsRules := kind == host.RuleFile || kind == host.IncludedFile
	if text := l.Text(name); text != nil && holdsRules {
		return text, nil
	}
	data, err := l.Resolver.Read(ctx, kind, name)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.files = append(l.files, name)
	if err == nil && holdsRules {
		if l.texts == nil {
			l.texts = map[string][]byte{}
		}
		l.texts[name] = data
	}
	return data, err
}

// ReadDir implements [host.FolderReader].
func (l *Loader) ReadDir(ctx context.Context, folder string) ([]string, error) {
	folders, ok := l.Resolver.(host.FolderReader)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	return folders.ReadDir(ctx, folder)
}

// Files lists, sorted, the files that were asked for so far.
func (l *Loader) Files() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(l.files)))
}

// Text returns a rule file as it was read, or nil.
func (l *Loader) Text(name string) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.texts[name]
}
