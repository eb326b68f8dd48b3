package eval

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/internal/suggest"
)

// Engine holds the settings of every command that runs rules. Only Rules is
// required, and names may be in any case.
//
// The tags, here and in the structs that embed it, declare the command line:
// flag lists the names, key is the place in a config file, env a variable to fall
// back on, default and min hold for the command line only, split lets one
// flag carry a list, and unique refuses a key that is given twice.
// Braces in help mark the word that stands for the value.
type Engine struct {
	// Rules is the path or s3:// URL of the rule file.
	Rules string `flag:"rules" key:"rules" help:"the rule {FILE}"`
	// Models has the path or s3:// URL of each ONNX model, by the name that rules use.
	Models map[string]string `flag:"model" key:"models" unique:"true" help:"register an ONNX model for model_score as {NAME=PATH}; the flag may be repeated"`
	// Options are the settings about reading.
	input.Options
	// Workers is the number of workers; 0 means one for each core.
	Workers int `flag:"workers,threads" key:"engine.threads,engine.workers" help:"decide on {N} workers, each with its own buffers and plugin memory; 0 uses all cores"`
	// SIMDBackend is auto (the default), scalar, avx2 or avx512.
	SIMDBackend string `flag:"simd-backend" key:"engine.simd_backend" env:"BLAZERULES_SIMD_BACKEND" default:"auto" help:"kernels to use, by {NAME}: auto, scalar, avx2 or avx512"`
	// IngestErrorMode is skip_and_count (the default), skip_to_dead_letter or
	// hard_fail, which stops at the first rejected record.
	IngestErrorMode string `flag:"ingest-error-mode" key:"engine.ingest_error_mode" default:"skip_and_count" help:"{MODE} for bad records: skip_and_count, skip_to_dead_letter, or hard_fail to stop at the first"`
	// TypeMismatchMode is a name that [host.ParseMismatchMode] takes; empty means coerce.
	TypeMismatchMode string `flag:"type-mismatch-mode" key:"engine.type_mismatch_mode" default:"coerce" help:"{MODE} for values of the wrong type: coerce, null_on_type_error, dead_letter or hard_fail_type"`
	// MaxErrorSamples is how many rejected records are reported one by one.
	MaxErrorSamples int `flag:"max-error-samples" key:"engine.max_error_samples" default:"16" help:"name the first {N} bad records on standard error; the dead-letter log gets them all"`
	// Now is an RFC 3339 time, a date, epoch milliseconds, or "event" for each
	// record's own time. Empty means the system clock.
	Now string `flag:"now" key:"engine.now" help:"pin the clock to {TIME} (RFC 3339 or epoch milliseconds), or to each record's own with \"event\""`
	// DedupeKeys are the fields that identify a record. Empty keeps every record.
	DedupeKeys []string `flag:"dedupe-key" key:"dedupe.key_fields" split:"," help:"leave out a record whose {FIELDS} (a,b.c) equal those of a recent one; the flag may be repeated"`
	// DedupeTTLSeconds is how long after its first record a key makes duplicates; 0 means a day.
	DedupeTTLSeconds int `flag:"dedupe-ttl-seconds" key:"dedupe.ttl_seconds" default:"86400" min:"1" help:"a key makes duplicates for {SECONDS} after its first record, on the windows' clock"`
	// WindowMaxMB limits the state of windows and de-duplication; 0 means [host.DefaultStateBytes].
	WindowMaxMB int `flag:"window-max-mb" key:"engine.window_max_mb" default:"2048" min:"1" help:"keep at most {N} MiB of window state; a record that needs more is rejected as WINDOW_STATE_FULL"`
	// OutputDetail is counts, codes, decisions or bitmasks. It is checked and
	// changes nothing, since each output computes just what it prints.
	OutputDetail string `flag:"output-detail" key:"engine.output_detail" help:"{LEVEL} counts, codes, decisions or bitmasks; each output computes just what it prints, whatever the level"`
	// CacheDir holds compiled plugins. Empty compiles them on every run.
	CacheDir string
	// ConfigPath is the file that these settings came from, if any. It is not
	// read, only kept from being overwritten.
	ConfigPath string
}

// Options are the settings of [Run].
type Options struct {
	Engine
	// Paths are the files, folders, globs and s3:// URLs of events, read in order as one stream.
	Paths []string `flag:"path" key:"input.path" help:"read events from {PATH}: a file, folder, glob or s3:// URL; the flag may be repeated or left out"`
	// Stdin reads Console.Stdin in place of Paths.
	Stdin bool `flag:"stdin" key:"input.stdin" help:"read events from standard input, and answer as they arrive"`
	// Output is one of [output.Modes]. Empty picks csv, parquet or avro by OutputPath's
	// extension, a table for a terminal, decisions-jsonl when another option is
	// about decisions, and else summary.
	Output string `flag:"output" key:"output.mode" help:"{MODE}: summary, decisions-jsonl, table, grouped-decisions, rule-counts, bitmasks, arrow-ipc, csv, parquet, avro or none"`
	// OutputPath takes the output in place of Console.Stdout.
	OutputPath string `flag:"output-path" key:"output.path" help:"write the output to {FILE}, which appears only if the run completes"`
	// Keep lists the paths of the event to copy into each decision; "*" copies all.
	Keep []string `flag:"keep" key:"output.keep" split:"," help:"copy these {FIELDS} (a,b.c or '*') into each decision"`
	// MatchedRules adds the matching rules and their reason codes to each decision.
	MatchedRules bool `flag:"matched-rules" key:"output.matched_rules" help:"add the matching rules and their reason codes to each decision"`
	// WithSource adds the file and the line of each record to its decision.
	WithSource bool `flag:"with-source" key:"output.with_source" help:"add the file and the line of each record to its decision"`
	// Only lists the decisions to print. Empty prints all.
	Only []string `flag:"only" key:"output.only" split:"," help:"print only these {DECISIONS} (BLOCK,REVIEW)"`
	// DecisionLog is a file to append every decision to.
	DecisionLog string `flag:"decision-log" key:"output.decision_log" help:"append every decision, with the time and the rules' version, to {FILE}"`
	// DeadLetterLog is a file to append every rejected record to.
	DeadLetterLog string `flag:"dead-letter-log" key:"output.dead_letter_log" help:"append every bad record, with its bytes, place and reason, to {FILE}"`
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

// Progress shows how far a run has come.
type Progress interface {
	// Update gives the bytes done and the bytes in all, or -1 if that is unknown.
	Update(done, total int64)
	// Clear is called when the input has ended, before any closing output.
	Clear()
}

func (c Console) warnf(format string, args ...any) {
	if c.Warn != nil {
		c.Warn(fmt.Sprintf(format, args...))
	}
}

// maxWorkers is a limit that only a slip of the finger passes.
const maxWorkers = 4096

// The values of Engine.IngestErrorMode.
const (
	SkipAndCount     = "skip_and_count"
	SkipToDeadLetter = "skip_to_dead_letter"
	HardFail         = "hard_fail"
)

// HostOptions checks every setting, reading no file, and returns those that go
// to [host.Load]. The logger takes the plugins' logs.
func (e Engine) HostOptions(logger *slog.Logger) (host.Options, error) {
	options := host.Options{SIMD: strings.ToLower(e.SIMDBackend), Logger: logger, CacheDir: e.CacheDir, DedupeKeys: e.DedupeKeys, Models: e.Models}
	options.DedupeTTL = time.Duration(min(e.DedupeTTLSeconds, math.MaxInt32)) * time.Second
	switch {
	case e.Rules == "":
		return options, errors.New("no rules: name a rule file with --rules")
	case e.Workers < 0 || e.Workers > maxWorkers:
		return options, fmt.Errorf("--workers is %d; it must be from 0 to %d", e.Workers, maxWorkers)
	}
	err := e.Check()
	if err != nil {
		return options, err
	}
	for _, choice := range []struct {
		kind, name string
		valid      []string
	}{
		{"ingest error mode", e.IngestErrorMode, []string{SkipAndCount, SkipToDeadLetter, HardFail}},
		{"output detail", e.OutputDetail, []string{"counts", "codes", "decisions", "bitmasks"}},
	} {
		_, err = suggest.Choose(choice.kind, choice.name, choice.valid)
		if choice.name != "" && err != nil {
			return options, err
		}
	}
	if e.TypeMismatchMode != "" {
		if options.Mismatch, err = host.ParseMismatchMode(e.TypeMismatchMode); err != nil {
			return options, err
		}
	}
	options.EventNow = strings.EqualFold(e.Now, "event")
	if e.Now != "" && !options.EventNow {
		now, err := host.ParseTime(e.Now)
		if err != nil {
			return options, fmt.Errorf(`--now takes a time or "event": %w`, err)
		}
		options.Now = func() time.Time { return now }
	}
	return options, nil
}

// Budget returns a new budget of WindowMaxMB, within what the process has for state.
func (e Engine) Budget() *host.Budget {
	return host.ProcessMemory().State.Part(cmp.Or(int64(min(e.WindowMaxMB, math.MaxInt32))<<20, host.DefaultStateBytes))
}

// RunnerConfig returns the config of a runner for some rules, as far as the settings give it.
func (e Engine) RunnerConfig(rules *host.Ruleset) pipeline.Config {
	return pipeline.Config{
		Rules: func() *host.Ruleset { return rules }, Workers: e.Workers, Budget: e.Budget(),
		StopAtFault: strings.EqualFold(e.IngestErrorMode, HardFail), MaxSamples: e.MaxErrorSamples,
	}
}
