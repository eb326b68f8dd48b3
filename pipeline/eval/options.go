package eval

import (
	"fmt"
	"io"
	"log/slog"

	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/internal/events"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Engine holds the settings of every command that runs rules. Only Rules is required.
type Engine = engine.Settings

// Options are the settings of [Run]. The tags describe each, as package [settings] explains.
type Options struct {
	_ settings.Like[output.Options]
	Engine
	// Paths are read in order as one stream. Stdin reads Console.Stdin in their place.
	Paths []string `flag:"path" key:"input.path" is:"argument" help:"read events from {PATH}: a file, folder, glob, s3:// URL or - for standard input"`
	Stdin bool     `flag:"stdin" key:"input.stdin" help:"read events from standard input, and answer as they arrive"`
	// Output, when empty, goes by OutputPath's extension. Else it is a table for a
	// terminal, decisions-jsonl when another option is about decisions, or summary.
	Output string `flag:"output" key:"output.mode" enum:"@output-modes" kind:"output mode" help:"{MODE}: %s"`
	// OutputPath takes the output in place of Console.Stdout.
	OutputPath               string `flag:"output-path" key:"output.path" help:"write the output to {FILE}, which appears only if the run completes"`
	Keep, Only               []string
	MatchedRules, WithSource bool
	DecisionLog              string `flag:"decision-log" key:"output.decision_log" help:"append every decision, with the time and the rules' version, to {FILE}"`
	DeadLetterLog            string `flag:"dead-letter-log" key:"output.dead_letter_log" help:"append every bad record, with its bytes, place and reason, to {FILE}"`
}

// Console connects a run to its user. Any part may be left out.
type Console struct {
	Stdin  io.Reader
	Stdout io.Writer
	// Terminal says that Stdout is one.
	Terminal bool
	// Warn hears, in words, of all that the user should know: the first rejected
	// records as they are found, and the rest when the run ends.
	Warn func(message string)
	// Progress, if set, follows the run unless decisions might be streaming to
	// the same screen.
	Progress Progress
	// Logger takes the plugins' logs.
	Logger *slog.Logger
}

// Progress shows how far a run has come, by its methods Update(done, total int64) and Clear().
type Progress = events.Progress

func (c Console) warnf(format string, args ...any) {
	if c.Warn != nil {
		c.Warn(fmt.Sprintf(format, args...))
	}
}

// The values of Engine.IngestErrorMode.
const (
	SkipAndCount     = "skip_and_count"
	SkipToDeadLetter = "skip_to_dead_letter"
	HardFail         = "hard_fail"
)
