package spec

import (
	"cmp"
	"fmt"
	"reflect"
	"sync"
	"unicode"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// Spelling writes settings as tenants do, by their API keys.
var Spelling = &codecs.Spelling{Name: func(key, value string) string {
	name := cmp.Or(apiNames()[key], key)
	if value == "" || unicode.IsUpper(rune(value[0])) {
		return name
	}
	return fmt.Sprintf("%q: %q", name, value)
}}

var apiNames = sync.OnceValue(func() map[string]string {
	names := map[string]string{}
	for _, t := range []reflect.Type{reflect.TypeFor[Format](), reflect.TypeFor[engine.Settings](), reflect.TypeFor[output.Options]()} {
		for _, s := range settings.InAPI(t) {
			names[s.Key()] = s.APIKey
		}
	}
	// Advice about these two is met by another setting in a server.
	names["format"], names["window_max_mb"] = names["input"], "the tenant's window_bytes"
	return names
})
