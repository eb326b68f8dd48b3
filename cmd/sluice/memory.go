package main

import (
	"os"
	"runtime/debug"

	"github.com/sluice-rules/sluice/host"
)

// The collector works harder near the limit, so that garbage does not end the process.
func init() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(host.ProcessMemory().Heap)
	}
}
