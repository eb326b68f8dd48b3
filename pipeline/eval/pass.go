package eval

import (
	"context"
	"errors"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Pass is one reading of some events under an [Engine]'s settings, for a caller
// that brings its own sinks.
type Pass struct {
	plan    *plan
	console Console
	source  *input.Files
	loaded  []*host.Ruleset
}

// Open checks the settings and finds the events. The one path "-" stands for
// Console.Stdin. The caller must close the pass.
func (e Engine) Open(ctx context.Context, paths []string, console Console) (*Pass, error) {
	p, err := e.plan(console.Logger)
	if err != nil {
		return nil, err
	}
	source, err := events.Open(ctx, paths, console.Stdin, p.input)
	if err != nil {
		return nil, err
	}
	return &Pass{plan: p, console: console, source: source}, nil
}

// Load compiles a rule file with the engine's options, as adjust leaves them.
// The rule set lives until Close.
func (p *Pass) Load(ctx context.Context, path string, adjust func(*host.Options)) (*host.Ruleset, error) {
	rules, options := p.plan.Rules, p.plan.host
	defer func() { p.plan.Rules, p.plan.host = rules, options }()
	p.plan.Rules = path
	adjust(&p.plan.host)
	loaded, err := p.plan.load(ctx, p.console)
	if err == nil {
		p.loaded = append(p.loaded, loaded)
	}
	return loaded, err
}

// Files returns the local files that hold the events or their schema, and those
// that the loaded rules are made of.
func (p *Pass) Files() (inputs, rules []string) {
	return append(p.source.Paths(), storage.LocalPath(p.plan.Schema), storage.LocalPath(p.plan.Descriptor)), p.plan.files.paths
}

// Run decides on all the events, once. Of config it sets the rules and what the
// engine has a setting for.
func (p *Pass) Run(ctx context.Context, rules *host.Ruleset, config pipeline.Config) (pipeline.Stats, error) {
	return p.plan.run(ctx, rules, &events.Watch{Files: p.source}, config, p.console)
}

// Close frees the rule sets and the events.
func (p *Pass) Close() error {
	err := p.source.Close()
	for _, rules := range p.loaded {
		err = errors.Join(err, rules.Close())
	}
	return err
}
