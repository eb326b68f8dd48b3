package main

import (
	"strings"
	"testing"
)

func TestBashCompletion(t *testing.T) {
	for _, c := range [][2]string{
		{"va", "validate"},
		{"plugin b", "build bench"},
		{"stream ''", "kafka"},
		{"validate --str", "--strict"},
		{"stream kafka --delivery ''", "at-least-once exactly-once"},
		{"stream kafka --output-mode gr", "grouped"},
		{"eval --ingest-error-mode ''", "skip_and_count skip_to_dead_letter hard_fail"},
		{"eval --input a", "auto arrow-ipc avro"},
		{"eval --output = ta", "table"},
		{"plugin init --lang =", "go rust c zig assemblyscript"},
		{"completion ''", "bash zsh fish"},
		{"eval --rules ''", "-o default"},
		{"eval --stdin ev", "-o default"},
		{"test ''", "-o default"},
		{"eval --simd-backend ''", "auto scalar avx2"},
		{"stream kafka --format k", ""},
		{"eval --format k", "kafka-log"},
		{"stream kafka --window-scope ''", "process partition"},
		{"token create --role ''", "deploy ingest read admin"},
		{"eval --records ''", ""},
		{"job stop ''", ""},
		{"plugin check ''", "-o default"},
		{"eval --workers ''", ""},
		{"nonsense ''", ""},
	} {
		// compopt works only under readline, so here it shows what it is asked for.
		got := shell(t, t.TempDir(), `eval "$(sluice completion bash)"; compopt() { echo "$@"; }; complete -p sluice >/dev/null &&
			COMP_WORDS=(sluice `+c[0]+`) && COMP_CWORD=$((${#COMP_WORDS[@]}-1)) && _sluice && echo "${COMPREPLY[@]}"`)
		got = strings.TrimSpace(got)
		if got != c[1] {
			t.Errorf("sluice %s offers %q, want %q", c[0], got, c[1])
		}
	}
}
