//go:build integration

package backtest_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice-rules/sluice/pipeline/backtest"
	"github.com/sluice-rules/sluice/pipeline/eval"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
)

func TestReportInABrowser(t *testing.T) {
	const markup = `"'></td></title></svg></style><script>document.title='ran'</script><img src=x.png>{{.}}`
	rules := func(over int) string {
		text := fmt.Sprintf("schema_version: \"2.1\"\nruleset:\n  name: %q\n  rules:\n", "name"+markup)
		for i := range 1000 {
			text += fmt.Sprintf("  - {id: %q, label: %q, conditions: {and: [{field: n, op: eq, value: %d}, {field: amount, op: gt, value: %d}]}}\n",
				fmt.Sprint("rule", i, markup), fmt.Sprint("label", i%20, markup), i, over)
		}
		return write(t, "<img src=y.png>.yaml", text)
	}
	var events strings.Builder
	for i := range 4000 {
		fmt.Fprintf(&events, `{"n":%d,"amount":%d,"<b>":%q,"<i>":%t}`+"\n", i%1000, i/1000, "value"+markup+strings.Repeat("w", 200), i >= 3000)
	}
	fmt.Fprintf(&events, `{"amount":%q}`, markup)
	report := filepath.Join(t.TempDir(), "report.html")
	_, err := backtest.Run(t.Context(), backtest.Options{
		RulesA: rules(1), RulesB: rules(2), Paths: []string{write(t, "<u>.ndjson", events.String())},
		Samples: 2, Keep: []string{"<b>"}, LabelColumn: "<i>", Report: report,
	}, eval.Console{})
	must(t, err)

	browser := testbed.StartBrowser(t)
	browser.Do(chromedp.Navigate("file://" + report))
	for expression, want := range map[string]string{
		`document.querySelector("h1").innerText`:                         "Rules B change the decision on 1,000 of 4,001 records (25.0%)",
		`document.querySelectorAll("script,img,i,u,link,iframe").length`: "0",
		`document.querySelectorAll(".rules tbody tr").length`:            "1000",
		`document.querySelectorAll(".matrix tbody tr").length`:           "9",
		// The policy lets the page's own style through.
		`getComputedStyle(document.querySelector(".tiles")).display`: "grid",
		// Precision goes from 50% to 100%.
		`[...document.querySelectorAll(".gauge")[0].querySelectorAll("rect.a,rect.b")].map(r => Math.round(100 * r.getBBox().width / r.previousSibling.getBBox().width))`: "50,100",
	} {
		if got := browser.Text(expression); got != want {
			t.Errorf("%s is %s, want %s", expression, got, want)
		}
	}
	text := browser.Text("document.body.innerText")
	for _, want := range []string{"name" + markup, "rule0" + markup, "value" + markup, "<img src=y.png>.yaml", "<u>.ndjson", "<b>", "<i>"} {
		if !strings.Contains(text, want) {
			t.Errorf("the page does not show %s", want)
		}
	}
	for _, width := range []int64{1280, 390} {
		browser.Do(chromedp.EmulateViewport(width, 800))
		if over := browser.Text("document.documentElement.scrollWidth - document.documentElement.clientWidth"); over != "0" {
			t.Errorf("in %d pixels the page is %s too wide", width, over)
		}
	}
	if requests, errors := browser.Seen(); !slices.Equal(requests, []string{"file://" + report}) || len(errors) > 0 {
		t.Errorf("the page asked for %q, with the errors %q", requests, errors)
	}
	// Were markup ever to get in, the policy would stop it.
	browser.Text(`document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = 1"}))`)
	if ran := browser.Text("window.ran"); ran != "undefined" {
		t.Error("the policy lets a script run")
	}
}
