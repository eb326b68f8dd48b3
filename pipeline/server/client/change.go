package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"
	"go.yaml.in/yaml/v3"
)

// maxDiffBytes is the size past which a file's lines are not compared.
const maxDiffBytes = 1 << 20

// What apply does to an object.
const (
	create    = "create"
	update    = "update"
	remove    = "delete"
	unchanged = "unchanged"
)

// change is one line of apply's output.
type change struct {
	Action string `json:"action"`
	Kind   string `json:"kind"`
	Tenant string `json:"tenant,omitempty"`
	Name   string `json:"name"`
	Note   string `json:"note,omitempty"`
	Diff   string `json:"diff,omitempty"`
	DryRun bool   `json:"dry_run,omitempty"`
}

// changeOf compares two definitions, of which the old one may be nil.
func changeOf[T any](kind, tenant, name string, old *T, wanted T) change {
	c, before := change{Action: create, Kind: kind, Tenant: tenant, Name: name}, []byte(nil)
	if old != nil {
		c.Action, before = update, asYAML(old)
	}
	c.Diff = difference(before, asYAML(wanted))
	if c.Diff == "" {
		c.Action = unchanged
	}
	return c
}

func (a *applier) report(c change) error {
	c.DryRun = a.DryRun
	if !a.DryRun {
		c.Diff = ""
	}
	if c.Action != unchanged {
		a.changes++
	}
	verb, name := c.Action, c.Name
	if verb != unchanged && a.DryRun {
		verb = "would " + verb
	} else if verb != unchanged {
		verb += "d"
	}
	if c.Tenant != "" {
		name = c.Tenant + "/" + name
	}
	if c.Note != "" {
		name += ": " + c.Note
	}
	p := sentence("%s %s %s", verb, c.Kind, name)
	for line := range strings.Lines(c.Diff) {
		p.line("    %s", strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    "))
	}
	return a.show(c, p)
}

// asYAML renders a definition with its keys in the API's order.
func asYAML(definition any) []byte {
	text, _ := json.Marshal(definition) // Definitions are plain structs, and JSON is YAML.
	var node yaml.Node
	if yaml.Unmarshal(text, &node) != nil {
		return append(text, '\n')
	}
	var unstyle func(*yaml.Node)
	unstyle = func(n *yaml.Node) {
		n.Style = 0
		for _, child := range n.Content {
			unstyle(child)
		}
	}
	unstyle(&node)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if encoder.Encode(&node) != nil || encoder.Close() != nil {
		return append(text, '\n')
	}
	return out.Bytes()
}

// difference returns the hunks of a unified diff.
func difference(before, after []byte) string {
	_, hunks, _ := strings.Cut(string(diff.Diff("a", before, "b", after)), "+++ b\n")
	return hunks
}

// fileDifference compares a local file with the server's copy that has a hash.
func (a *applier) fileDifference(ctx context.Context, stored route, sha256 string, file *upload) (string, error) {
	reply, err := a.open(ctx, http.MethodGet, stored.with("sha256", sha256), nil)
	if err != nil {
		return "", err
	}
	defer reply.Close()
	before, err := io.ReadAll(io.LimitReader(reply, maxDiffBytes+1))
	if err != nil {
		return "", err
	}
	for _, data := range [][]byte{before, file.data} {
		if len(data) > maxDiffBytes || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return fmt.Sprintf("sha256 %.12s becomes %.12s\n", sha256, file.sha256), nil
		}
	}
	return difference(before, file.data), nil
}
