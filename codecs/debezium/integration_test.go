//go:build integration

package debezium

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
)

func corpus(t *testing.T, name string) string {
	path := filepath.Join(os.Getenv("SLUICE_CORPUS"), name)
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("SLUICE_CORPUS does not name a folder that holds %s", name)
	}
	return path
}

// eventsIn leaves out a file's licence and its messages' keys.
func eventsIn(path string) (events [][]byte) {
	for line := range bytes.Lines(must(os.ReadFile(path))) {
		if line[0] == '{' && bytes.Contains(line, []byte(`"op"`)) {
			events = append(events, line)
		}
	}
	return events
}

func TestDebeziumCorpus(t *testing.T) {
	for name, want := range map[string]string{
		"serde-with-schema":      "'c' 1004 'Anne' null 'customers'",
		"serde-without-schema":   "'c' 1004 'Anne' null 'customers'",
		"serde-unknown-property": "'u' 1004 'Anne' 'Anne-Marie' 'customers'",
		"serde-unwrapped":        "null 1004 'Anne' null null",
	} {
		file := must(os.ReadFile(corpus(t, "debezium/"+name+".json")))
		expect(t, read(t, plain, "__op id first_name __before.first_name __source.table", file, 0).values, want)
	}
}

// Every event must agree with encoding/json on each column that has no logical type.
func TestPaimonCorpus(t *testing.T) {
	rows := 0
	err := filepath.WalkDir(corpus(t, "paimon-debezium"), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) != ".txt" || strings.Contains(path, "debezium-bson") {
			return err
		}
		for _, event := range eventsIn(path) {
			var envelope, got map[string]any
			if err := json.Unmarshal(event, &envelope); err != nil {
				return err
			}
			logical := map[any]bool{}
			if schema, ok := envelope["schema"].(map[string]any); ok {
				for _, field := range schema["fields"].([]any)[1].(map[string]any)["fields"].([]any) {
					name, _ := field.(map[string]any)["name"].(string)
					logical[field.(map[string]any)["field"]] = strings.Contains(name, ".time.")
				}
			}
			if payload, ok := envelope["payload"].(map[string]any); ok {
				envelope = payload
			}
			side := "after"
			if envelope["op"] == "d" {
				side = "before"
			}
			image := maps.Clone(envelope[side].(map[string]any))
			image["__op"], image["__source"], image["__before"] = envelope["op"], envelope["source"], envelope["before"]
			if err := json.Unmarshal([]byte(decode(t, plain, "", event).whole[0]), &got); err != nil {
				return err
			}
			for name, want := range image {
				if !logical[name] && !reflect.DeepEqual(got[name], want) {
					t.Errorf("%s: %s is %v, not %v", path, name, got[name], want)
				}
			}
			rows++
		}
		return nil
	})
	if err != nil || rows < 20 {
		t.Errorf("%d rows, %v", rows, err)
	}
}

func TestPaimonTypes(t *testing.T) {
	const paths = "_date _datetime3 _datetime6 _time _year _varbin _point.x _numeric _timestamp0"
	const common = "day@1679529600000 wall@1679581805123 wall@1679581805123 36803000 2023 x6d6f7265206279746573 1 "
	for name, want := range map[string]string{
		"debezium/table/schema/alltype/debezium-data-1.txt":           "12345.11 @1679555400000",
		"debezium-avro/table/schema/alltype/debezium-avro-data-1.txt": "'12345.110' @1679501400000",
	} {
		expect(t, decode(t, plain, paths, eventsIn(corpus(t, "paimon-debezium/"+name))[0]).values, common+want)
	}
}

func TestPaimonMongoDB(t *testing.T) {
	const same = " '67ab25755c0d5ac87eb8c632' 1736207571013 "
	for name, want := range map[string][]string{
		"insert": {"'c'" + same + "['pending'] null"},
		"update": {"'u'" + same + "['succeed'] null", "'u'" + same + "['succeed'] 1739455297970"},
		"delete": {"'d' null null null null", "'d' null null null null", "'d'" + same + "['pending'] 1739455297970"},
	} {
		events := eventsIn(corpus(t, "paimon-debezium/debezium-bson/table/event/event-"+name+".txt"))
		expect(t, codes(decode(t, plain, "__op _id created_at tags[] __before.updated_at", events...).values), want...)
	}
}
