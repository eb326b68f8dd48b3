// Package closing keeps the error of a deferred Close.
package closing

import (
	"cmp"
	"io"
)

// Into closes c, and puts its error in err unless that has one already.
func Into(err *error, c io.Closer) { *err = cmp.Or(*err, c.Close()) }
