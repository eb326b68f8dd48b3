package client

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/sluice-rules/sluice/codecs/human"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

// page is text for people. Whatever goes into it is made safe for a terminal.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) *page {
	p.WriteString(output.Printable(fmt.Sprintf(format, args...)) + "\n")
	return p
}

// row adds cells, which line up with those of the rows next to it.
func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if t, ok := cell.(time.Time); ok {
			cell = t.Local().Format(time.DateTime)
		}
		texts[i] = output.Printable(fmt.Sprint(cell))
		if texts[i] == "" {
			texts[i] = "-"
		}
	}
	p.WriteString(strings.Join(texts, "\t") + "\n")
}

func sentence(format string, args ...any) *page { return new(page).line(format, args...) }

// show prints a result as JSON or as its page.
func (c *Client) show(result any, p *page) error {
	if c.options.JSON {
		return json.NewEncoder(c.out).Encode(result)
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	if _, err := table.Write([]byte(p.String())); err != nil {
		return err
	}
	return table.Flush()
}

// cause returns a message's first line, or a heading with the first item of its list.
func cause(message string) string {
	lines := strings.Split(message, "\n")
	if len(lines) > 1 && strings.HasSuffix(lines[0], ":") {
		lines[1] = lines[0] + " " + lines[1]
		lines = lines[1:]
	}
	if len(lines) > 1 {
		return fmt.Sprintf("%s (and %d more)", lines[0], len(lines)-1)
	}
	return lines[0]
}

// stretch says when a gap was.
func stretch(gap spec.Gap) string {
	from, to := "an unknown time", "now"
	if !gap.From.IsZero() {
		from = gap.From.Local().Format(time.DateTime)
	}
	if !gap.To.IsZero() {
		to = gap.To.Local().Format(time.DateTime)
	}
	return "from " + from + " to " + to
}

// brief returns the start of a message, for a table's last column.
func brief(message string) string { return human.Clip(cause(message), 80) }

// showList prints a list of the API as a table, with a row for each item.
func showList[T any](ctx context.Context, c *Client, at route, header []any, row func(T) []any) error {
	items, err := list[T](ctx, c, at, at.last())
	if err != nil {
		return err
	}
	var p page
	p.row(header...)
	for _, item := range items {
		p.row(row(item)...)
	}
	return c.show(map[string]any{at.last(): items}, &p)
}
