// Package host decides on events that are held in Arrow columns.
//
// [Load] compiles a rule file into an immutable [Ruleset]. Each goroutine makes
// its own [Shard] from it, and [Shard.Evaluate] turns a record batch into a
// [Result] with a decision for each row.
//
// The batch may be any Arrow data: a dotted field name reaches into structs and
// maps, and a value is read as the type that its rule needs. [Ruleset.Views]
// tells a decoder which fields those are.
package host

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/host/internal/kernel"
)

// Options configure [Load]. The zero value is a good default.
type Options struct {
	// Resolver reads the rule file and the files that it names. The default is [LocalFiles].
	Resolver Resolver
	// Models has the path of each ONNX model, by the name that rules use. Only
	// those that a rule uses are read. A model runs outside the sandbox, and opening
	// ONNX Runtime sets ORT_DISABLE_TELEMETRY in this process's environment.
	Models map[string]string
	// Mismatch says what becomes of a value that has the wrong type.
	Mismatch MismatchMode
	// SIMD names the kernels to use: auto (the default), scalar or avx2. The
	// choice changes only the speed.
	SIMD string
	// Now is the clock of within_last and of windows, read once a batch. The default is [time.Now].
	Now func() time.Time
	// EventNow makes each record's time.field its "now", as a replay needs.
	EventNow bool
	// DedupeKeys are the fields that identify a record. For DedupeTTL after the first
	// record with their values, on the windows' clock, others are left out as
	// duplicates. A record that lacks one of them never is.
	DedupeKeys []string
	// DedupeTTL is in whole seconds, up to ten years. The default is a day.
	DedupeTTL time.Duration
	// Logger receives what plugins log. By default that is dropped.
	Logger *slog.Logger
	// CacheDir keeps compiled plugins between runs. It holds native code, so only
	// this process's user may be able to write to it. It is pruned to 512 MiB. By
	// default nothing is kept.
	CacheDir string
	// Limits bound what the rule file may ask for. By default there are none.
	Limits Limits
	// SettingName writes a setting of the calling program, by its key and with a value, in
	// advice to its users. The one key is "model". By default advice names these options.
	SettingName func(key, value string) string
}

// MismatchMode says what becomes of a value that does not have the type that a
// rule needs, and of a missing field that is not nullable. Each mode counts them
// in [Result.Fields].
type MismatchMode uint8

const (
	// Coerce makes lossless conversions, and otherwise reads null.
	Coerce MismatchMode = iota
	// NullOnTypeError converts nothing, and reads null.
	NullOnTypeError
	// DeadLetterOnTypeError converts nothing, and rejects the row.
	DeadLetterOnTypeError
	// FailOnTypeError converts nothing, and makes the rejection fatal.
	FailOnTypeError
)

var mismatchModes = []string{"coerce", "null_on_type_error", "dead_letter", "hard_fail_type"}

// ParseMismatchMode reads coerce, null_on_type_error, dead_letter or
// hard_fail_type, in any case.
func ParseMismatchMode(name string) (MismatchMode, error) {
	for mode, known := range mismatchModes {
		if strings.EqualFold(name, known) {
			return MismatchMode(mode), nil
		}
	}
	hint := "use one of " + strings.Join(mismatchModes, ", ")
	if nearest := human.Nearest(name, mismatchModes); nearest != "" {
		hint = fmt.Sprintf("did you mean %q?", nearest)
	}
	return 0, fmt.Errorf("unknown type mismatch mode %q; %s", name, hint)
}

// SIMDBackend returns the kernels that [Options.SIMD] would choose on this machine.
func SIMDBackend(name string) (string, error) {
	backend, err := kernel.Choose(name)
	return backend.String(), err
}

// CPUFeatures reports the processor features that bear on that choice.
func CPUFeatures() map[string]bool { return kernel.Features() }
