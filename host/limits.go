package host

import (
	"cmp"

	"github.com/sluice-rules/sluice/host/internal/sandbox"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// Limits bound what a rule file may ask for, when its author is not trusted. A zero
// is no limit. A file that asks for more does not load, and a default that is
// higher is lowered to fit.
type Limits struct {
	// Memory pays for the rules, their patterns and their lookups, from before each is built
	// until [Ruleset.Close]. The default is the State of [ProcessMemory].
	Memory *Budget
	// PluginMemory is shared by the plugins of all rule sets that are loaded with it.
	// Each plugin reserves its memory limit until [Ruleset.Close], which assures it of
	// one instance; shards take turns at that when there is no room for more. The
	// default limit is then 16 MiB above what the module starts with, and at most half
	// of the budget. Give windows another budget.
	PluginMemory *Budget
	// FuelPerRow and FuelPerByte bound those limits of each plugin.
	FuelPerRow, FuelPerByte int64
	// Rules bounds the enabled rules, and LookupEntries the entries of all lookups together.
	Rules, LookupEntries int64
}

// allowRules reports whether the file has few enough rules.
func (l *loader) allowRules(f *syntax.File) bool {
	most := l.opts.Limits.Rules
	if most <= 0 || int64(len(f.Rules)) <= most {
		return true
	}
	l.problem(f.Rules[most].Pos, "the file has %d enabled rules; the quota is %d", len(f.Rules), most)
	return false
}

// allowEntries counts a lookup's entries, and reports whether those so far are few enough.
func (l *loader) allowEntries(declared *syntax.Lookup, entries int) bool {
	most := l.opts.Limits.LookupEntries
	l.entries += int64(entries)
	if most <= 0 || l.entries <= most {
		return true
	}
	l.problem(declared.Pos, "lookup %q brings the lookups to %d entries; the quota is %d", declared.Name, l.entries, most)
	return false
}

// fuel returns a plugin's rate: what it asks for, or else the default, within most.
func (l *loader) fuel(declared *syntax.Plugin, key string, asked, usual, most int64) (rate int64, ok bool) {
	if most <= 0 {
		return asked, true
	}
	if asked > most {
		l.problem(declared.Pos, "plugin %q asks for a %s of %d; the quota is %d", declared.Name, key, asked, most)
	}
	return cmp.Or(asked, min(usual, most)), asked <= most
}

func (b *Budget) pluginQuota() *sandbox.Quota {
	if b == nil {
		return nil
	}
	b.once.Do(func() { b.plugins = &sandbox.Quota{Budget: b.budget} })
	return b.plugins
}
