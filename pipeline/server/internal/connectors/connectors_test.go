package connectors

import (
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

func text(t *testing.T, pattern string) (all string) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all += string(data)
	}
	return all
}

func TestEveryConnectorIsDocumentedAndRunsTheDeliverySuite(t *testing.T) {
	manual := text(t, "../../../../docs/connectors.md")
	for _, c := range All {
		for call, constructors := range map[string][]any{"suite.Input(": {c.NewInput, c.OpenLogs}, "suite.Output(": {c.NewOutput}} {
			for _, constructor := range constructors {
				address := reflect.ValueOf(constructor).Pointer()
				if address == 0 {
					continue
				}
				source, _ := runtime.FuncForPC(address).FileLine(address)
				_, within, _ := strings.Cut(filepath.Dir(source), "/pipeline/")
				if !strings.Contains(text(t, filepath.Join("../../..", within, "*_test.go")), call) {
					t.Errorf("%s: no test in %s calls %s)", c.Type, within, call)
				}
				if c.Doc == "" || !strings.Contains(manual, "\n| `"+c.Type+"` |") {
					t.Errorf("%s lacks its Doc, or its row in the manual", c.Type)
				}
			}
		}
	}
}

func TestCheckRefusesWhatATypeWouldIgnore(t *testing.T) {
	for want, definition := range map[string]any{
		"":                              connect.SourceDefinition{Type: "mqtt", Connection: "c", Topic: "t", QoS: new(0), MaxBytes: 1},
		"type http takes no connection": connect.SourceDefinition{Type: "http", Connection: "c"},
		"type kafka takes no qos":       connect.SinkDefinition{Type: "kafka", QoS: new(0), DeadLetters: true},
		`type of sink "http"`:           connect.SinkDefinition{Type: "http"},
		`type of connection "memory"`:   connect.Connection{Type: "memory"},
	} {
		if err := Check(definition); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", definition, err, want)
		}
	}
}
