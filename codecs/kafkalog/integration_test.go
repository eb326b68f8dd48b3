//go:build integration

package kafkalog

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
)

// find returns the files that match a pattern in the folder that a variable names.
func find(t *testing.T, variable, pattern string) []string {
	paths := must(filepath.Glob(filepath.Join(os.Getenv(variable), pattern)))
	if len(paths) == 0 {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%s holds no %s", variable, pattern)
		}
		t.Skipf("%s does not name a folder that holds %s", variable, pattern)
	}
	return paths
}

// recordsOf returns the last field of a fetch reply, which its length precedes.
func recordsOf(t *testing.T, reply entry) []byte {
	for start := 4; start < len(reply); start++ {
		if reply.int32(start-4) == len(reply)-start && Sniff(reply[start:]) {
			return reply[start:]
		}
	}
	t.Fatal("the reply has no records")
	return nil
}

func TestKafkaRustCorpus(t *testing.T) {
	for _, path := range find(t, "SLUICE_CORPUS", "kafka-rust/fetch*.mytopic.*") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			name, _, _ := strings.Cut(filepath.Base(path), ".")
			var got []byte
			for i, m := range must(ParseSet(recordsOf(t, must(os.ReadFile(path))))) {
				got = append(append(got, m.Value...), '\n')
				if m.Offset != int64(i) {
					t.Errorf("message %d has offset %d", i, m.Offset)
				}
			}
			if want := must(os.ReadFile(filepath.Join(filepath.Dir(path), name+".txt"))); !bytes.Equal(bytes.TrimSpace(got), bytes.TrimSpace(want)) {
				t.Errorf("got %q\nwant %q", got, want)
			}
		})
	}
	path := find(t, "SLUICE_CORPUS", "kafka-rust/fetch1.snappy.chunked.4k")[0]
	if got := must(inflateSnappy(nil, must(os.ReadFile(path)), 1<<20)); !bytes.Equal(got, must(os.ReadFile(filepath.Join(filepath.Dir(path), "fetch1.txt")))) {
		t.Errorf("the snappy blocks give %q", got)
	}
}

func TestKafkaGoCorpus(t *testing.T) {
	for _, path := range find(t, "SLUICE_CORPUS", "kafka-go/*.hex") {
		t.Run(filepath.Base(path), func(t *testing.T) {
			log := recordsOf(t, must(hex.DecodeString(strings.TrimSpace(string(must(os.ReadFile(path)))))))
			messages := must(ParseSet(log))
			var offsets []string
			for i, m := range messages {
				// The filler repeats a letter that goes with the key.
				letter := map[string]string{"alpha": "a", "beta": "b", "gamma": "c", "delta": "d", "epsilon": "e", "zeta": "f", "eta": "g", "theta": "h"}[string(m.Key)]
				if letter == "" || !bytes.HasSuffix(m.Value, []byte(strings.Repeat(letter, 10)+`"}`)) || m.Time.Year() != 2021 {
					t.Errorf("message %d: %s = %s at %v", i, m.Key, m.Value, m.Time)
				}
				offsets = append(offsets, fmt.Sprint(i))
			}
			if got := replayAllWays(t, log); got != (outcome{records: strings.Join(offsets, " ")}) || len(messages) < 4 {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestKafkaPythonBothWays(t *testing.T) {
	python, folder := find(t, "SLUICE_TOOLS", "python/bin/python")[0], t.TempDir()
	want := map[string][]Message{}
	for version := range 3 {
		messages := make([]Message, 50)
		for i := range messages {
			m := Message{bytes.Repeat([]byte("v"), 100*i), codecs.Metadata{Offset: int64(i), Key: fmt.Append(nil, "k", i)}}
			if version > 0 {
				m.Time = time.UnixMilli(int64(1000 + i)).UTC()
			}
			if version == 2 {
				m.Headers = []codecs.Header{{Name: "h", Value: fmt.Append(nil, i)}}
			}
			messages[i] = m
		}
		for codec := None; codec.existsIn(version) == nil; codec++ {
			path := filepath.Join(folder, fmt.Sprintf("%d-%d", version, codec))
			if err := os.WriteFile(path, set(version, codec, messages), 0o600); err != nil {
				t.Fatal(err)
			}
			want[path+".python"] = messages
		}
	}
	if out, err := exec.CommandContext(t.Context(), python, "testdata/sets.py", folder).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for path, messages := range want {
		if got, err := ParseSet(must(os.ReadFile(path))); err != nil || !reflect.DeepEqual(got, messages) {
			t.Errorf("%s: the messages differ (%v)", filepath.Base(path), err)
		}
	}
}
