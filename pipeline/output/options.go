package output

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

// Options says which decisions are written, and what each holds. It declares these settings
// for the commands and for the server's sinks, as package [settings] explains.
type Options struct {
	// Mode is one of [Modes] for a [Printer], in any case.
	Mode         string   `json:"-"`
	Only         []string `json:"only,omitempty" flag:"only" key:"output.only" is:"split" help:"write only these {DECISIONS} (BLOCK,REVIEW)"`
	Keep         []string `json:"keep,omitempty" flag:"keep" key:"output.keep" is:"split" help:"copy these {FIELDS} (a,b.c or '*') into each decision"`
	MatchedRules bool     `json:"matched_rules,omitempty" flag:"matched-rules" key:"output.matched_rules" help:"add the matching rules and their reason codes to each decision"`
	WithSource   bool     `json:"-" flag:"with-source" key:"output.with_source" help:"add the file and the line of each record to its decision"`
	// OutputKey makes [Messages] fill each output's Keys: with text as it is, nil for null, and
	// anything else as JSON. Routes is for the transport, and Except lists decisions that go another way.
	OutputKey string            `json:"key,omitempty" flag:"output-key" key:"output.key" help:"key each message that is sent by this {FIELD} of its record (default: the key of its input)"`
	Routes    map[string]string `json:"route,omitempty" flag:"route" key:"output.routes" help:"send one decision to its own topic, as {DECISION=TOPIC}" doc:"The topic for a decision, in place of the sink's own."`
	Except    []string          `json:"-"`
}

// Passes reports whether a decision is to be written.
func (o *Options) Passes(label string) bool {
	is := func(name string) bool { return strings.EqualFold(name, label) }
	return (len(o.Only) == 0 || slices.ContainsFunc(o.Only, is)) && !slices.ContainsFunc(o.Except, is)
}

// Resolve checks the options, whose decisions must be among a rule set's labels,
// and returns Routes by those labels. spelling is for its errors.
func (o *Options) Resolve(labels []string, spelling *codecs.Spelling) (map[string]string, error) {
	if o.OutputKey == pipeline.KeepAll {
		return nil, errors.New(spelling.Text("{output_key} takes one field"))
	}
	for _, name := range o.Only {
		if _, err := suggest.Choose("decision", name, labels); err != nil {
			return nil, fmt.Errorf(spelling.Text("{only}: %w"), err)
		}
	}
	routes := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(o.Routes)) {
		switch i, err := suggest.Choose("decision", name, labels); {
		case err != nil:
			return nil, fmt.Errorf(spelling.Text("{route}: %w"), err)
		case routes[labels[i]] != "":
			return nil, fmt.Errorf(spelling.Text("{route} names %s twice"), labels[i])
		case o.Routes[name] == "":
			return nil, fmt.Errorf(spelling.Text("{route} %s names no topic"), name)
		default:
			routes[labels[i]] = o.Routes[name]
		}
	}
	return routes, nil
}
