package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/input"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Settings are those of every command that runs rules, and of the server's jobs. Only
// Rules is required, and names may be in any case. The tags describe each setting, as
// package [settings] explains.
type Settings struct {
	// Rules and Models are paths or s3:// URLs.
	Rules  string            `json:"rules" flag:"rules" key:"rules" help:"the rule {FILE}" doc:"An uploaded rule file. The paths in it name other uploaded files."`
	Models map[string]string `json:"models,omitempty" flag:"model" key:"models" is:"unique" help:"register an ONNX model for model_score as {NAME=PATH}" doc:"Uploaded ONNX files, by the name that rules use."`
	// Options are the settings about reading, which in the server belong to streams.
	input.Options    `json:"-"`
	Workers          int      `json:"-" flag:"workers,threads" key:"engine.threads,engine.workers" max:"4096" help:"decide on {N} workers, each with its own buffers and plugin memory; 0 uses all cores"`
	SIMDBackend      string   `json:"-" flag:"simd-backend" key:"engine.simd_backend" env:"BLAZERULES_SIMD_BACKEND" default:"auto" offer:"auto,scalar,avx2" help:"kernels to use, by {NAME}: %s"`
	IngestErrorMode  string   `json:"-" flag:"ingest-error-mode" key:"engine.ingest_error_mode" default:"skip_and_count" enum:"skip_and_count,skip_to_dead_letter,hard_fail" help:"{MODE} for bad records: %s, which stops at the first"`
	TypeMismatchMode string   `json:"type_mismatch_mode,omitempty" flag:"type-mismatch-mode" key:"engine.type_mismatch_mode" default:"coerce" enum:"coerce,null_on_type_error,dead_letter,hard_fail_type" help:"{MODE} for values of the wrong type: %s"`
	MaxErrorSamples  int      `json:"-" flag:"max-error-samples" key:"engine.max_error_samples" default:"16" help:"name the first {N} bad records on standard error; the dead-letter log gets them all"`
	Now              string   `json:"-" flag:"now" key:"engine.now" offer:"event" help:"pin the clock to {TIME} (RFC 3339 or epoch milliseconds), or to each record's own with \"event\""`
	DedupeKeys       []string `json:"dedupe_keys,omitempty" flag:"dedupe-key" key:"dedupe.key_fields" is:"split" help:"leave out a record whose {FIELDS} (a,b.c) equal those of a recent one"`
	DedupeTTLSeconds int      `json:"dedupe_ttl_seconds,omitempty" flag:"dedupe-ttl-seconds" key:"dedupe.ttl_seconds" default:"86400" min:"1" max:"315360000" help:"a key makes duplicates for so many {SECONDS} after its first record, on the windows' clock"`
	WindowMaxMB      int      `json:"-" flag:"window-max-mb" key:"engine.window_max_mb" default:"2048" min:"1" help:"keep at most {N} MiB of window state; a record that needs more is rejected as WINDOW_STATE_FULL"`
	// OutputDetail changes nothing, like the flag of that name.
	OutputDetail string `json:"-"`
	// CacheDir holds compiled plugins. Empty compiles them on every run.
	CacheDir string `json:"-"`
	// ConfigPath is the file that these settings came from, if any. It is not
	// read, only kept from being overwritten.
	ConfigPath string `json:"-"`
}

// HostOptions checks every setting, reading no file, and returns those that go
// to [host.Load]. The logger takes the plugins' logs.
func (s Settings) HostOptions(logger *slog.Logger) (options host.Options, err error) {
	if s.Rules == "" {
		return options, errors.New("no rules: name a rule file with --rules")
	}
	if err := cmp.Or(settings.Check(&s), s.Check()); err != nil {
		return options, err
	}
	options = host.Options{
		SIMD: strings.ToLower(s.SIMDBackend), Logger: logger, CacheDir: s.CacheDir, Models: s.Models,
		DedupeKeys: s.DedupeKeys, DedupeTTL: time.Duration(s.DedupeTTLSeconds) * time.Second,
		EventNow: strings.EqualFold(s.Now, "event"), SettingName: cmp.Or(s.Spelling, settings.Flags).Name,
	}
	if s.Now != "" && !options.EventNow {
		now, err := host.ParseTime(s.Now)
		if err != nil {
			return options, fmt.Errorf(`--now takes a time or "event": %w`, err)
		}
		options.Now = func() time.Time { return now }
	}
	options.Mismatch, err = host.ParseMismatchMode(s.TypeMismatchMode)
	return options, err
}

// Budget returns a new budget of WindowMaxMB, within what the process has for state.
func (s Settings) Budget() *host.Budget {
	settings.SetDefaults(&s)
	return host.ProcessMemory().State.Part(int64(min(s.WindowMaxMB, math.MaxInt32)) << 20)
}

// RunnerConfig returns the config of a runner for some rules, as far as the settings give it.
func (s Settings) RunnerConfig(rules *host.Ruleset) pipeline.Config {
	return pipeline.Config{
		Rules: func() *host.Ruleset { return rules }, Workers: s.Workers, Budget: s.Budget(),
		StopAtFault: strings.EqualFold(s.IngestErrorMode, "hard_fail"), MaxSamples: s.MaxErrorSamples,
	}
}
