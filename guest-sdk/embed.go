// Package guestsdk holds the sources of the plugin SDKs and their examples, which
// "sluice plugin init" copies into new projects. It promises nothing to other programs.
package guestsdk

import (
	"embed"

	"github.com/sluice-rules/sluice/guest-sdk/internal/predicates"
)

// Files holds each language's SDK in LANG/sdk (Go's is go/*.go) and its example
// projects in LANG/examples/NAME. The folder starter has the rules and events
// that the examples share, and internal the logic of Go's reference example.
//
//go:embed starter internal go/*.go go/examples/starter go/examples/reference
//go:embed all:rust/sdk all:rust/examples all:c/sdk all:c/examples all:zig/sdk all:zig/examples
//go:embed all:assemblyscript/sdk all:assemblyscript/examples
var Files embed.FS

// Native holds the logic of the reference example, by the names of its functions. Run
// natively, it gives the answers that the example must give in every language.
var Native = map[string]any{
	"luhn_valid": predicates.LuhnValid, "iban_valid": predicates.IBANValid, "checksum": predicates.Checksum,
	"entropy": predicates.Entropy, "brand_distance": predicates.BrandDistance, "has_tag": predicates.HasTag[any],
	"is_positive": predicates.IsPositive, "is_weekend": predicates.IsWeekend,
	"sum": predicates.Sum, "differ": predicates.Differ, "above": predicates.Above,
}
