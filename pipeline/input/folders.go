package input

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// list returns the files that a path stands for, and logs those that it leaves out.
func (c *catalog) list(ctx context.Context, name string) ([]storage.Entry, error) {
	const mostNamed = 5
	found, leftOut, err := c.store.ListEvents(ctx, name)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	if len(leftOut) > 0 && c.Logger != nil {
		c.Logger.Info("left out files that are hidden or no data; name one to read it", "count", len(leftOut), "first", leftOut[:min(len(leftOut), mostNamed)])
	}
	return found, nil
}

// setPartitions gives each file the keys of the folders above it. A key is an
// integer if all its values are, so that it has one type in every record.
func setPartitions(files []*file) {
	isText := map[string]bool{}
	for _, f := range files {
		f.fields = partitionsOf(f.parts[0].Name)
		for _, field := range f.fields {
			n, _ := strconv.ParseInt(field.Text, 10, 64)
			isText[field.Name] = isText[field.Name] || (!field.Null && strconv.FormatInt(n, 10) != field.Text)
		}
	}
	for _, f := range files {
		for i := range f.fields {
			f.fields[i].Integer = !isText[f.fields[i].Name]
		}
	}
}

// partitionsOf reads folders such as country=SE, as Hive names them. Of two with one key, the inner counts.
func partitionsOf(name string) (fields []pipeline.Field) {
	for folder := range strings.SplitSeq(path.Dir(filepath.ToSlash(name)), "/") {
		key, value, found := strings.Cut(folder, "=")
		if !found || key == "" || !utf8.ValidString(folder) {
			continue
		}
		// Most writers spell null as Hive does, and some as SQL does.
		field := pipeline.Field{Name: unescape(key), Text: unescape(value), Null: value == "__HIVE_DEFAULT_PARTITION__" || value == "NULL"}
		fields = slices.DeleteFunc(fields, func(outer pipeline.Field) bool { return outer.Name == field.Name })
		fields = append(fields, field)
	}
	return fields
}

// unescape leaves text as it is if its percent signs are no escapes.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil && utf8.ValidString(plain) {
		return plain
	}
	return text
}
