//go:build integration

package demo

import (
	"bytes"
	"os/exec"
	"testing"
)

func TestThePluginComesFromItsSource(t *testing.T) {
	built, err := exec.CommandContext(t.Context(), "wat2wasm", "--output=-", "project/payments/luhn.wat").Output()
	must(t, err)
	embedded, err := project.ReadFile("project/payments/luhn.wasm")
	must(t, err)
	if !bytes.Equal(built, embedded) {
		t.Error("luhn.wasm is not what wat2wasm makes of luhn.wat; run go generate")
	}
}
