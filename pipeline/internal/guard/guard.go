// Package guard turns a panic into an error, so that it ends one run, job or load and
// not the process.
package guard

import "fmt"

// Call returns f's error, or one that tells of its panic.
func Call(f func() error) error { return call("internal error", f) }

// In is [Call] with an error that names the part at fault, such as "the sink".
func In(part string, f func() error) error { return call("internal error in "+part, f) }

func call(heading string, f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%s: %v", heading, p)
		}
	}()
	return f()
}
