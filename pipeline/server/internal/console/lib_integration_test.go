//go:build integration

package console_test

import (
	"net/http/httptest"
	"os"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/testbed"
	"github.com/sluice-rules/sluice/pipeline/server/internal/console"
)

func TestAlgorithms(t *testing.T) {
	web := httptest.NewServer(console.Handler())
	t.Cleanup(web.Close)
	checks, err := os.ReadFile("testdata/properties.js")
	if err != nil {
		t.Fatal(err)
	}
	// The graph must link just the topics that the server links.
	var pairs [][]any
	for _, filter := range []string{"#", "+", "a", "a/#", "a/+", "+/b", "a/b", "+/+/#", "a/+/c", "/+"} {
		for _, topic := range []string{"a", "b", "a/", "/a", "a/b", "a/c", "a//c", "a/b/c", "ab/b"} {
			pairs = append(pairs, []any{filter, topic, connect.Matches(filter, topic)})
		}
	}
	topics := `import("/console/lib/graph.js").then(({matches}) => ` + quote(pairs) + `.find(([filter, topic, want]) => matches(filter, topic) !== want))`

	browser := testbed.StartBrowser(t)
	browser.Do(chromedp.Navigate(web.URL + "/console/"))
	for _, check := range []string{"diffIsShortest()", "eventsStayText()", "graphsAreReadable()", topics} {
		script := "(() => {" + string(checks) + "return " + check + `.then(found => String(found ?? "none"))})()`
		found, err := chromedp.Run(browser.Context, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
		if err != nil || found != "none" {
			t.Errorf("%.40s fails on %s, %v", check, found, err)
		}
	}
}
