package host

import "github.com/sluice-rules/sluice/host/internal/syntax"

// JSONSchema returns a JSON Schema (draft 7) of rule files, for editors. It checks
// keys, operators and types; [Load] checks more.
func JSONSchema() []byte { return syntax.Schema() }
