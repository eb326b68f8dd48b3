package secret

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
)

// MaxBytes is the most that a secret may have.
const MaxBytes = 1 << 20

// ReadFile returns a local file's text without what editors add: a byte order mark, and
// the last line breaks. Its error leaves the path out, in case the secret itself was given for it.
func ReadFile(path string) (string, error) {
	if strings.Contains(path, "://") {
		return "", errors.New("it must be a local file")
	}
	var data []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, MaxBytes+1))
	}
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		return "", withPath.Err
	}
	if len(data) > MaxBytes {
		return "", fmt.Errorf("it is larger than the limit of %d MiB", MaxBytes>>20)
	}
	return strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n"), err
}
