//go:build integration

package console_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/engine"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	markup = `"'></td></svg><script>alert(1)</script><img src=x><u>`
	acme   = "/tenants/acme"
)

// Were the console to round the event's id, the first rule would not match it.
func rules(limit int) string {
	return fmt.Sprintf(`schema_version: "2.1"
ruleset:
  name: payments
  rules:
    - id: %q
      action: block
      conditions:
        and:
          - {field: amount, op: gt, value: %d}
          - {field: id, op: eq, value: 9007199254740993}
          - {field: note, op: contains, value: script}
    - id: burst
      action: flag
      conditions: {window: {entity_field: card, function: count, duration_seconds: 600, op: gt, value: 1000}}
`, "large"+markup, limit)
}

var screen = spec.Job{Name: "screen", Streams: []string{"payments"}, Settings: engine.Settings{Rules: "rules/main.yaml"}, Sinks: []connect.SinkDefinition{
	{Type: connect.Memory, Topic: "alerts/cards", Options: output.Options{Keep: []string{"amount"}}},
	{Type: connect.Memory, Topic: "audit/cards/all", Options: output.Options{Keep: []string{"amount"}}},
}}

// deploy makes a pipeline of two jobs, and sends it five good events and a bad one.
func (r *rig) deploy() {
	r.call("PUT", acme, spec.Tenant{Name: "acme"})
	r.call("PUT", "/tenants/zenith", spec.Tenant{Name: "zenith"})
	r.call("PUT", acme+"/files/rules/main.yaml", rules(1000))
	r.call("PUT", acme+"/files/next.yaml", `{schema_version: "2.1", ruleset: {name: next, rules: [{id: any, conditions: {field: event.amount, op: gt, value: 0}}]}}`)
	r.call("POST", acme+"/streams", spec.Stream{Name: "payments", Source: connect.SourceDefinition{Type: connect.HTTP}})
	r.call("POST", acme+"/streams", spec.Stream{Name: "alerts", Source: connect.SourceDefinition{Type: connect.Memory, Topic: "alerts/+"}})
	r.call("POST", acme+"/jobs", screen)
	r.call("POST", acme+"/jobs", spec.Job{Name: "escalate", Streams: []string{"alerts"}, Settings: engine.Settings{Rules: "next.yaml"}})
	r.Do(chromedp.Navigate(r.url + "/"))
	r.signIn(adminToken)
	r.count(".jobs [data-state=running]", 2)
	r.push()
	r.call("POST", acme+"/streams/payments/events", `{"amount":`+markup+"\n")
}

func (r *rig) push() {
	r.call("POST", acme+"/streams/payments/events", strings.Repeat(`{"amount":5,"card":"a"}`+"\n", 4)+
		fmt.Sprintf(`{"amount":2500,"card":"b","id":9007199254740993,"note":%q}`+"\n", markup))
}

func TestWatchingAJob(t *testing.T) {
	r := start(t)
	r.deploy()
	r.until(all(".edge")+`.map(e => e.dataset.link).sort().join("; ")`,
		"alerts > escalate; alerts/cards > alerts; payments > screen; screen > alerts/cards; screen > audit/cards/all")
	r.see(".tile", "Decisions", "10", "60.0% matched")
	r.see(".legend", "APPROVE40.0%", "FLAG50.0%", "BLOCK10.0%")
	r.see(".quotas", "Jobs2 of")
	r.sound()

	r.click(".dag a", "screen")
	r.count(".plot .line", 2)
	r.until(all(".plot .bars")+".filter(e => e.getBBox().height > 0).length", "2")
	r.see(".legend", "APPROVE80.0%", "BLOCK20.0%")
	r.see(".matches tr", "large"+markup, "20.0%")
	r.see(".windows tr", "burst", "card", "10 min")
	r.see(".inputs tr", "payments", "attached")
	r.sound()

	r.click(".tabs a", "Decisions")
	r.click(".choices button", "BLOCK")
	r.click(".records button", "Why")
	r.see("dialog .verdict", "BLOCK", "large"+markup+" is the only rule that matched")
	r.see("dialog .test:has([data-result=true])", "amount > 1000", "amount is 2500")
	r.see("dialog", "Windows are shown as they are now")
	r.see("dialog .event", "9007199254740993", "<img src=x>")
	r.sound()
	r.Do(chromedp.KeyEvent("\x1b"))
	r.count("dialog", 0)

	r.click(".tabs a", "Dead letters")
	r.click(".letters button", "View")
	r.see("dialog .event", markup)
	r.sound()
	r.click("dialog button", "Close")
	downloads := t.TempDir()
	if _, err := chromedp.CallBrowser(r.Context, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: downloads}); err != nil {
		t.Fatal(err)
	}
	r.click("button", "Download")
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got, err := os.ReadFile(filepath.Join(downloads, "screen-dead-letters.ndjson"))
		if strings.Contains(string(got), "alert(1)") {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("downloaded %q, %v", got, err)
		}
	}

	r.click("button", "Clear")
	r.click("dialog button", "Clear")
	r.see(".toast", "cleared")
	if kept := r.call("GET", acme+"/jobs/screen/dead-letters/log", ""); kept != "" {
		t.Errorf("the server still keeps %s", kept)
	}

	r.click("button", "Stop")
	r.click("dialog button", "Stop")
	r.see(".head [data-state=stopped]")
	r.click("button", "Start")
	r.see(".head [data-state=running]")
	r.click("button", "Restart")
	r.see(".toast", "Restarting screen")
	r.click(".tabs a", "Logs")
	r.see(".log li")
	r.sound()

	r.fill("#tenant", "zenith")
	r.see(".empty", "No jobs yet")
	r.quiet()

	r.stop()
	r.see("[role=alert]", "out of date", "The server does not answer")
}

func TestChangingAJob(t *testing.T) {
	r := start(t)
	r.deploy()
	r.click(".jobs a", "screen")
	r.see(".matches tr", "large")
	r.call("PUT", acme+"/files/rules/main.yaml", rules(3000))
	r.call("PUT", acme+"/jobs/screen?shadow=true", screen)
	r.see("h2", "Revision 2 in shadow")
	r.push()
	r.see(".changes tr", "BLOCKAPPROVE1")
	r.click("button", "Promote")
	r.click("dialog button", "Promote")
	r.see(".head", "revision 3")

	r.click(".tabs a", "Revisions")
	r.see(".empty", "No difference")
	r.fill("main select", "1")
	r.until(all(".removed, .added")+".map(e => e.textContent.replace(/ +/, ' ')).join('|')",
		"9- - {field: amount, op: gt, value: 1000}|9+ - {field: amount, op: gt, value: 3000}")
	r.click(".revisions button", "Revision 1")
	r.see(".added", `"topic": "alerts/cards"`)
	r.see(".added", "<img src=x>")
	r.sound()
	r.click("button", "Roll back to revision 1")
	r.click("dialog button", "Roll back")
	r.see(".revisions button", "Revision 4", "active")
	if reply := r.call("POST", acme+"/jobs/screen/evaluate", `{"amount":2500,"id":9007199254740993,"note":"script"}`); !strings.Contains(reply, "BLOCK") {
		t.Errorf("after the rollback the job answers %s", reply)
	}

	r.click(".tabs a", "Activity")
	renamed := screen
	renamed.Rules = "rules/new.yaml"
	r.call("PUT", acme+"/files/rules/new.yaml", rules(4000))
	r.call("PUT", acme+"/jobs/screen?shadow=true", renamed)
	r.click("button", "End shadow")
	r.count(".shadow", 0)
	r.click(".tabs a", "Revisions")
	r.see(".diff header", "rules/main.yaml → rules/new.yaml", "+1 −1")

	// The playground starts from the revision in force, and not from the file as last uploaded.
	r.click("a", "Open in playground")
	r.see(".verdict", "BLOCK")
	r.until(`document.querySelector("#rules").value`, rules(1000))
	r.sound()
	r.fill("#rules", rules(9000))
	r.click("button", "Decide")
	r.see(".verdict", "APPROVE")
	r.see(".test:has([data-result=false])", "amount > 9000")
	r.fill("#event", "{")
	r.click("button", "Decide")
	r.see(".outcome", "not valid JSON")
	r.quiet()

	r.fill("main select", "")
	r.see(".verdict", "REVIEW")
	r.fill("#rules", strings.Replace(rules(1), "op: eq", "op: equal", 1))
	r.click("button", "Decide")
	r.see(".gutter mark", "10")
	r.click(".problems button", "Line 10")
	r.until("(e => e.value.slice(e.selectionStart, e.selectionEnd).trim())(document.activeElement)", "- {field: id, op: equal, value: 9007199254740993}")
	r.sound()
	r.quiet("status of 400")
}

func TestTroubleShows(t *testing.T) {
	r := start(t)
	r.deploy()
	r.call("POST", acme+"/streams", spec.Stream{Name: "raw", Source: connect.SourceDefinition{Type: connect.HTTP}})
	r.call("POST", acme+"/jobs", spec.Job{Name: "strict", Streams: []string{"raw"}, Settings: engine.Settings{Rules: "next.yaml", TypeMismatchMode: "hard_fail_type"}})
	r.call("POST", acme+"/jobs", spec.Job{Name: "peer", Streams: []string{"alerts"}, Settings: engine.Settings{Rules: "next.yaml"}})
	r.count(".jobs [data-state=running]", 4)
	r.call("POST", acme+"/streams/raw/events", `{"event":{"amount":"much"}}`)
	r.see(".jobs tbody tr:first-child", "strict", "failed", "expected a number")
	r.see(".node[data-state=failed]", "strict")
	r.click(".jobs a", "strict")
	r.see(".notice.bad", "expected a number", "starts again at")
	r.see(".notice.warn", "event.amount")
	r.sound()

	// A memory topic cannot replay what a stopped job misses while its peer reads on.
	r.Text(`location.hash = "#/acme/jobs/escalate"`)
	r.see("h1", "escalate")
	r.call("POST", acme+"/jobs/escalate/stop", "")
	r.see(".head [data-state=stopped]")
	r.push()
	r.see(".inputs tr", "detached", "Gap", "still open")
	r.sound()
	r.quiet()
}

func TestTokensAndManyJobs(t *testing.T) {
	r := start(t)
	r.deploy()
	for i := range 40 {
		r.call("POST", acme+"/jobs?stopped=true", spec.Job{Name: fmt.Sprintf("many-%02d", i), Streams: []string{"payments"}, Settings: engine.Settings{Rules: "next.yaml"}})
	}
	r.click("button", "Sign out")
	r.until("sessionStorage.length", "0")
	r.signIn(r.token("acme", spec.Ingest).Secret)
	r.see("[role=alert]", "can only send events")
	r.sound()

	reader := r.token("acme", spec.Read)
	r.Text("location.hash = " + quote("#token="+reader.Secret))
	r.see(".node", "41 jobs", "40 stopped", "1 running")
	r.until("location.hash", "#/acme")
	r.count("#tenant", 0)
	r.count(".jobs tbody tr", 15)
	r.click(".pager button", "Next")
	r.see(".pager", "16–30 of 42")
	r.fill("input[type=search]", "many-3")
	r.count(".jobs tbody tr", 10)
	r.fill("input[type=search]", "screen")
	r.count(".node.job", 1)

	r.click(".jobs a", "screen")
	r.see(".head [data-state=running]")
	r.count(".head button, a[href*=playground]", 0)
	r.click(".tabs a", "Decisions")
	r.click(".records button", "Why")
	r.see("dialog .verdict")
	r.Text(`location.hash = "#/zenith"`)
	r.see(".empty", "No such tenant")
	r.quiet()

	r.click("a", "Go to the overview")
	r.see(".jobs")
	r.call("DELETE", acme+"/tokens/"+reader.ID, "")
	r.see("[role=alert]", "does not accept this token")
}
