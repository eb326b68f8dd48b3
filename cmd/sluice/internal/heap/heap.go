// Package heap lets the heap of "sluice eval" reach 32 MB, not 4, before it is first
// collected, unless GOGC is set. A run starts by allocating buffers that it keeps, so
// the early collections would free little.
//
// It is a package of its own because the first collection would otherwise start
// while the libraries are initialised, before main.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "eval" || os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(800)
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
