package spec_test

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
	"github.com/sluice-rules/sluice/pipeline/settings"
)

// A shared setting that lacked a json tag would be stored, and shown to tenants, under its Go name.
func TestDefinitionsHoldOnlyTheirAPIKeys(t *testing.T) {
	for want, definition := range map[string]any{
		`{}`: spec.Format{}, `{"name":"","rules":""}`: spec.Job{}, `{"type":""}`: connect.SinkDefinition{},
	} {
		if got, err := json.Marshal(definition); string(got) != want {
			t.Errorf("got %s, %v, want %s", got, err, want)
		}
	}
}

func TestSpelling(t *testing.T) {
	const template = "{csv_date_order dmy}, {schema_registry URL}, {format}, {model NAME=PATH}, {output_key}, {window_max_mb}"
	for got, want := range map[string]string{
		spec.Spelling.Text(template):  `"date_order": "dmy", registry, type, models, key, the tenant's window_bytes`,
		settings.Flags.Text(template): "--csv-date-order dmy, --schema-registry URL, --format, --model NAME=PATH, --output-key, --window-max-mb",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestCodecsAndTheHostNameOnlyKeysThatTenantsHave(t *testing.T) {
	inAPI := map[string]bool{}
	for _, s := range append(settings.InAPI(reflect.TypeFor[spec.Format]()), settings.InAPI(reflect.TypeFor[engine.Settings]())...) {
		inAPI[s.Key()] = true
	}
	literal := regexp.MustCompile("\"(?:[^\"\\\\\n]|\\\\.)*\"|`[^`]*`")
	flag, key, keys := regexp.MustCompile(`--[a-z][a-z-]+[ ",;]`), regexp.MustCompile(` \{([a-z_]+)[ }]`), 0
	for _, top := range []string{"codecs", "host"} {
		err := filepath.WalkDir("../../../../"+top, func(path string, _ fs.DirEntry, err error) error {
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
				return err
			}
			source, err := os.ReadFile(path)
			for _, text := range literal.FindAllString(string(source), -1) {
				if flag.MatchString(text) {
					t.Errorf("%s names a flag: %s", path, text)
				}
				for _, match := range key.FindAllStringSubmatch(text, -1) {
					keys++
					if top == "codecs" && !inAPI[match[1]] {
						t.Errorf("%s names %s, which is no setting of the API", path, match[1])
					}
				}
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if keys < 30 {
		t.Errorf("found only %d keys", keys)
	}
}
