package abi

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"
)

// The limits of a manifest.
const (
	MaxManifestBytes = 1 << 20
	MaxFunctions     = 1024
	MaxArgs          = 64
)

// Manifest lists what a plugin offers. A function is called by its index in Functions.
type Manifest struct {
	ABI       int        `json:"abi"`
	Functions []Function `json:"functions"`
}

// Function is the signature of one function of a plugin.
type Function struct {
	Name    string `json:"name"`
	Args    []Type `json:"args"`
	Returns Type   `json:"returns"` // Bool or Float64
	// Nulls says that the function answers for rows with a null argument,
	// which are otherwise unknown.
	Nulls bool `json:"nulls,omitempty"`
}

// A name is an identifier so that SQL conditions can call it.
var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// ParseManifest decodes and validates a manifest. It ignores keys that it does not know.
func ParseManifest(text []byte) (Manifest, error) {
	if len(text) > MaxManifestBytes {
		return Manifest{}, fmt.Errorf("the manifest has %d bytes; the limit is %d", len(text), MaxManifestBytes)
	}
	if !utf8.Valid(text) {
		return Manifest{}, errors.New("the manifest is not UTF-8")
	}
	var m Manifest
	err := json.Unmarshal(text, &m)
	// The version comes first, since another version may have another shape.
	if m.ABI != 0 && m.ABI != Version {
		return Manifest{}, fmt.Errorf("the plugin speaks ABI version %d, and this host speaks version %d", m.ABI, Version)
	}
	if err == nil {
		err = m.validate()
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("bad manifest: %w", err)
	}
	return m, nil
}

func (m Manifest) validate() error {
	if m.ABI != Version {
		return fmt.Errorf(`"abi" must give the ABI version, %d`, Version)
	}
	if n := len(m.Functions); n == 0 || n > MaxFunctions {
		return fmt.Errorf("it lists %d functions, and must list 1 to %d", n, MaxFunctions)
	}
	seen := make(map[string]bool, len(m.Functions))
	for _, f := range m.Functions {
		if len(f.Name) > 128 || !identifier.MatchString(f.Name) {
			return fmt.Errorf("function name %.128q must be 1 to 128 letters, digits or underscores, and not start with a digit", f.Name)
		}
		if seen[f.Name] {
			return fmt.Errorf("function %s is listed twice", f.Name)
		}
		seen[f.Name] = true
		if len(f.Args) > MaxArgs {
			return fmt.Errorf("function %s has %d arguments; the limit is %d", f.Name, len(f.Args), MaxArgs)
		}
		for i, t := range f.Args {
			if !t.valid() {
				return fmt.Errorf("argument %d of function %s has type %.64q; use bool, int64, float64, timestamp, string, bytes, or list<T> of one of those", i+1, f.Name, t)
			}
		}
		if f.Returns != Bool && f.Returns != Float64 {
			return fmt.Errorf("function %s returns %.64q; use bool or float64", f.Name, f.Returns)
		}
	}
	return nil
}
