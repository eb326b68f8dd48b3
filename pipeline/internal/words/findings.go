package words

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
)

// maxNamed is the most fields or plugins that one kind of finding names.
const maxNamed = 20

// Finding is something wrong with a run's data, plugins or models.
type Finding struct {
	// Kind and Name, which is a field, a plugin, a model or empty, tell findings apart.
	Kind, Name string
	Count      int64
	Text       string
}

var windowNotes = map[string]string{
	"no_time":   "windows: %s had no time and could not be counted, first at %s",
	"no_entity": "windows: %s lacked an entity_field or a field of {dedupe_key}, and could not be counted under it, first at %s",
	"late":      "WARNING: windows: %s came too late for history that was let go, and read unknown, first at %s; sort the input by time, or raise time.disorder and time.lateness_seconds",
}

// Findings lists the mismatches, what the windows could not count and the failures of
// functions, models and plugins, and with absent the fields that no record had.
func Findings(stats *pipeline.Stats, absent bool, spelling *codecs.Spelling) []Finding {
	findings := slices.Concat(
		troubles("mismatch", "field %s: %s of the wrong type, first at %s: %s", "value", stats.Mismatches),
		troubles("model_failure", "model %s: failed on %s, first at %s: %s", "row", stats.ModelFailures),
		troubles("plugin_failure", "plugin %s: failed on %s, first at %s: %s", "row", stats.PluginFailures))
	if t := stats.FunctionFailures; t.Count > 0 {
		text := fmt.Sprintf("a function failed on %s, first at %s: %s", Plural(t.Count, "row"), t.First, t.Reason)
		findings = append(findings, Finding{"function_failure", "", t.Count, text})
	}
	for _, kind := range slices.Sorted(maps.Keys(stats.WindowNotes)) {
		t := stats.WindowNotes[kind]
		findings = append(findings, Finding{"window", kind, t.Count, fmt.Sprintf(spelling.Text(windowNotes[kind]), Plural(t.Count, "record"), t.First)})
	}
	if n := stats.LateExpects; n > 0 {
		text := "absent: " + Plural(n, "record") + " would have closed a wait, but came after its timer; sort the input by time, or raise time.disorder"
		findings = append(findings, Finding{"absent", "late", n, text})
	}
	if n := stats.DroppedWaits; n > 0 {
		text := "WARNING: absent: " + Plural(n, "open wait") + " ended without a timer, because a new version of the rules lacks the rule or names other entities"
		findings = append(findings, Finding{"absent", "dropped", n, text})
	}
	if n := stats.Undelivered; n > 0 {
		findings = append(findings, Finding{"undelivered", "", n, "a sink can never take " + Plural(n, "decision") + "; look for dead letters with the code " + pipeline.SinkRefused})
	}
	if n := stats.Faults["WINDOW_STATE_FULL"]; n > 0 {
		text := fmt.Sprintf(spelling.Text("WARNING: the window state is full, so %s got no decision; raise {window_max_mb}, or shorten the windows or time.lateness_seconds"), Plural(n, "record"))
		findings = append(findings, Finding{"window", "full", n, text})
	}
	if n := len(stats.AbsentFields); absent && n > 0 {
		list := strings.Join(stats.AbsentFields[:min(n, maxNamed)], ", ")
		if n > maxNamed {
			list += fmt.Sprintf(" and %d more", n-maxNamed)
		}
		text := fmt.Sprintf("no record had %s that the rules read: %s", Plural(int64(n), "field"), list)
		findings = append(findings, Finding{Kind: "absent_fields", Count: int64(n), Text: text})
	}
	return findings
}

func troubles(kind, format, unit string, byName map[string]pipeline.Trouble) (findings []Finding) {
	for i, name := range slices.Sorted(maps.Keys(byName)) {
		if i == maxNamed {
			rest := len(byName) - maxNamed
			return append(findings, Finding{Kind: kind, Count: int64(rest), Text: fmt.Sprintf("and %d more like these", rest)})
		}
		t := byName[name]
		findings = append(findings, Finding{kind, name, t.Count, fmt.Sprintf(format, name, Plural(t.Count, unit), t.First, t.Reason)})
	}
	return findings
}
