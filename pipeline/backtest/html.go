package backtest

import (
	"bufio"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"html/template"
	"io"
	"sync"
)

var (
	//go:embed report.html
	reportHTML string
	//go:embed report.css
	reportCSS string
)

var report = sync.OnceValue(func() *template.Template {
	// The page's policy allows this one style sheet by its hash, and nothing else.
	hash := sha256.Sum256([]byte(reportCSS))
	return template.Must(template.New("report").Funcs(template.FuncMap{
		"style":     func() template.CSS { return template.CSS(reportCSS) }, //nolint:gosec // It is our own file.
		"styleHash": func() string { return base64.StdEncoding.EncodeToString(hash[:]) },
		"number":    number, "counted": counted,
	}).Parse(reportHTML))
})

// WriteHTML writes the report: one page that needs no other file and no script.
func (r *Result) WriteHTML(to io.Writer) error {
	w := bufio.NewWriter(to)
	if err := report().Execute(w, newPage(r)); err != nil {
		return err
	}
	return w.Flush()
}
