package client

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server"
)

const oneJob = `
streams: [{name: in, source: {type: http}}]
jobs:
  - name: screen
    streams: [in]
    rules: rules.yaml
`

func TestTheManualsExample(t *testing.T) {
	page, err := os.ReadFile("../../../docs/deploy.md")
	must(t, err)
	_, example, _ := strings.Cut(string(page), "```yaml\n")
	example, _, _ = strings.Cut(example, "```")
	paged := make(chan string, 10)
	pager := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		paged <- r.Header.Get("Authorization") + " " + string(body)
	}))
	defer pager.Close()
	if !strings.Contains(example, "https://pager.example.com") {
		t.Fatal("the example has another webhook, which this test must replace with its own")
	}
	example = strings.ReplaceAll(example, "https://pager.example.com", pager.URL)

	u := newAdmin(t, server.Options{})
	u.write("archive/.keep", "")
	t.Setenv("ARCHIVE_DIR", u.path("archive"))
	t.Setenv("PAGER_TOKEN", "hunter2")
	u.write("app/rules/screen.yaml", blocks("amount > 100"))
	u.write("app/rules/alerts.yaml", strings.Replace(blocks("event.amount > 1000"), "block", "flag", 1))
	u.says(u.apply(example, ApplyOptions{DryRun: true}), "would create connection pager", `\+    prefix: payments/`, "would create job payments/screen", "9 changes to make", "!hunter2")
	u.says(u.ListTenants(u.ctx), "!payments")
	u.says(u.apply(example, ApplyOptions{}), "(?s)job payments/alerts: revision 1, stopped.*job payments/screen: revision 1, running", "9 changes made", "!hunter2")
	u.says(u.apply(example, ApplyOptions{DryRun: true}), "nothing to change")
	u.says(u.apply(example, ApplyOptions{}), "unchanged job payments/screen: revision 1, running", "nothing to change")

	admin := u
	u = u.withRole("payments", "deploy")
	u.says(u.StartJob(u.ctx, "alerts"))
	since := u.status("alerts").Since
	admin.says(admin.apply(strings.Replace(example, "state: stopped", "", 1), ApplyOptions{}), "nothing to change")
	if now := u.status("alerts"); !now.Since.Equal(since) {
		t.Errorf("the same secret restarts a job: %+v", now)
	}
	must(t, u.Push(u.ctx, "payments", "cards", []byte(`{"id":"a","amount":5}`+"\n"+`{"id":"b","amount":5000}`)))
	eventually(t, "both decisions", func() bool { return u.status("screen").Counters.Records == 2 && len(paged) > 0 })
	matches(t, <-paged, `^Bearer hunter2 .*"FLAG"`)
	archived, err := os.ReadFile(u.path("archive/payments/decisions.ndjson"))
	must(t, err)
	matches(t, string(archived), `"APPROVE".*"a"`, `"BLOCK".*"b"`)
}

func TestApplyUploadsWhatRulesName(t *testing.T) {
	_, u := newTenant(t)
	wasm, err := os.ReadFile("../demo/project/payments/luhn.wasm")
	must(t, err)
	u.write("app/plugins/luhn.wasm", string(wasm))
	u.write("shared/list.csv", "value\nmallory\n")
	u.write("app/rules.yaml", "lookups: {bad: {type: string_set, path: ../shared/list.csv}}\nplugins: {cards: {path: plugins/luhn.wasm}}\n"+
		blocks("NOT cards.luhn_valid(card)")+"    - {id: listed, action: review, conditions: {field: user, op: in_lookup, lookup: bad}}\n")
	u.says(u.apply(oneJob, ApplyOptions{}), "created file acme/app/plugins/luhn.wasm", "created file acme/shared/list.csv", "created file acme/app/rules.yaml")
	u.decides(`{"card":"4111111111111112"}`, "BLOCK")
	u.decides(`{"card":"4111111111111111","user":"eve"}`, "APPROVE")
	u.says(u.apply(oneJob, ApplyOptions{}), "!file", "revision 1", "nothing to change")

	u.write("shared/list.csv", "value\neve\n")
	u.says(u.apply(oneJob+"    dedupe_keys: [id]\n", ApplyOptions{DryRun: true}), "^    -mallory$", `^    \+eve$`, `^    \+dedupe_keys:$`, "with the new shared/list.csv")
	u.says(u.apply(oneJob, ApplyOptions{}), "updated file acme/shared/list.csv", "!luhn", "updated job acme/screen: revision 2, running")
	u.decides(`{"card":"4111111111111111","user":"eve"}`, "REVIEW")

	u.says(u.Rollback(u.ctx, "screen", 0))
	u.says(u.apply(oneJob, ApplyOptions{DryRun: true}), "!update file", "^    -mallory$")
	u.says(u.apply(oneJob, ApplyOptions{}), "revision 4, running")
}

func TestApplyFollowsIncludes(t *testing.T) {
	_, u := newTenant(t)
	u.write("app/rules.yaml", "include: [../shared/common.yaml, 'teams/*.yaml']")
	u.write("shared/common.yaml", "lookups: {bad: {type: string_set, path: list.csv}}")
	u.write("shared/list.csv", "value\nmallory\n")
	u.write("app/teams/a.yaml", "rules: [{id: a, action: review, conditions: {field: user, op: in_lookup, lookup: bad}}]")
	u.says(u.apply(oneJob, ApplyOptions{}), "created file acme/shared/list.csv", "created file acme/app/teams/a.yaml")
	u.says(u.apply(oneJob, ApplyOptions{}), "nothing to change")
	u.write("app/teams/b.yaml", blocks("amount > 1"))
	u.says(u.apply(oneJob, ApplyOptions{}), "revision 2, running")
	u.decides(`{"user":"mallory","amount":2}`, "BLOCK")

	must(t, os.Remove(u.path("app/teams/b.yaml")))
	matches(t, fmt.Sprint(u.apply(oneJob, ApplyOptions{})), "matches app/teams/b.yaml, which the server has.*--prune")
	u.says(u.apply(oneJob, ApplyOptions{Prune: true}), "deleted file acme/app/teams/b.yaml", "revision 3, running")
	u.decides(`{"user":"mallory","amount":2}`, "REVIEW")
}

func TestApplyUploadsProtoImports(t *testing.T) {
	_, u := newTenant(t)
	u.write("app/proto/shop/order.proto", `syntax = "proto3"; import "common/money.proto"; import "google/protobuf/timestamp.proto";
		message Order { Money total = 1; google.protobuf.Timestamp at = 2; }`)
	u.write("app/proto/common/money.proto", `syntax = "proto3"; message Money { int64 cents = 1; }`)
	file := "streams: [{name: orders, source: {type: http}, format: {type: protobuf, descriptor: proto/shop/order.proto, message: Order}}]"
	u.says(u.apply(file, ApplyOptions{}), "created file acme/proto/common/money.proto", "created stream acme/orders")
	u.says(u.apply(file, ApplyOptions{}), "nothing to change")
	u.write("app/proto/common/money.proto", `syntax = "proto3"; message Money { int64 cents = 1; string currency = 2; }`)
	u.says(u.apply(file, ApplyOptions{}), "updated stream acme/orders: its schema differs")
}

func TestAFailedRevisionFailsApply(t *testing.T) {
	_, u := newTenant(t)
	u.write("app/rules.yaml", blocks("n > 1"))
	u.says(u.apply(oneJob, ApplyOptions{}))

	u.write("app/rules.yaml", strings.Replace(blocks("n > 5"), "action", "actoin", 1))
	u.fails(u.apply(oneJob, ApplyOptions{DryRun: true}), `rules.yaml:7:.*did you mean "action"`)
	u.fails(u.apply(oneJob, ApplyOptions{}), "deploy.yaml:4: job screen", `rules.yaml:7:.*did you mean "action"`)

	// A folder in the file's place passes the checks, and stops the sink from opening.
	u.write("app/rules.yaml", blocks("n > 5"))
	u.write("disk/out/.keep", "")
	unopenable := oneJob + "    sinks: [{type: file, connection: disk, path: out}]\n"
	u.fails(u.apply(unopenable, ApplyOptions{}), "revision 3 failed, and the one before it stays in force: .*out")
	u.fails(u.apply(unopenable, ApplyOptions{}), `revision \d failed`)
	u.says(u.ListJobs(u.ctx), `screen +running +running +1 .*revision \d failed`)
	u.decides(`{"n":3}`, "BLOCK")
	u.write("app/rules.yaml", blocks("n > 1"))
	u.says(u.apply(oneJob, ApplyOptions{}), "updated job")
	u.says(u.apply(oneJob, ApplyOptions{}), "nothing to change")
	u.says(u.ListJobs(u.ctx), "!failed")

	u.write("app/rules.yaml", blocks("n > 5"))
	u.fails(u.apply(strings.Replace(unopenable, "screen", "fresh", 1), ApplyOptions{Prune: true}), "job fresh: revision 1 .*out")
	u.decides(`{"n":3}`, "BLOCK")
	must(t, os.RemoveAll(u.path("disk/out")))
	u.says(u.apply(unopenable, ApplyOptions{}), "updated job acme/screen")
	u.decides(`{"n":3}`, "APPROVE")
	u.says(u.RestartJob(u.ctx, "fresh"), "is running")
}

func TestAPipelineGainsAndLosesAField(t *testing.T) {
	_, u := newTenant(t)
	u.write("app/first.yaml", blocks("a > 0"))
	for _, step := range []struct{ keep, reads string }{{"a", "event.a > 0"}, {"a, b", "event.b > 0"}, {"a", "event.a > 1"}} {
		u.write("app/second.yaml", blocks(step.reads))
		u.says(u.apply(`
streams: [{name: in, source: {type: http}}, {name: next, source: {type: memory, topic: "t/#"}}]
jobs:
  - {name: first, streams: [in], rules: first.yaml, sinks: [{type: memory, topic: t/x, keep: [`+step.keep+`]}]}
  - {name: second, streams: [next], rules: second.yaml}`, ApplyOptions{}), "ted job acme/first", "ted job acme/second")
		matched := u.status("second").Counters.Matched
		must(t, u.Push(u.ctx, "acme", "in", []byte(`{"a":2,"b":2}`)))
		eventually(t, "a match downstream", func() bool { return u.status("second").Counters.Matched == matched+1 })
	}
	u.says(u.Revisions(u.ctx, "second"), "^3 +active", "!failed")
}

func TestTheReaderOfATopicWithAFieldStartsBeforeItsSender(t *testing.T) {
	_, u := newTenant(t)
	u.write("app/rules.yaml", blocks("score > 0"))
	u.says(u.apply(`
streams: [{name: in, source: {type: http}}, {name: next, source: {type: memory, topic: by/north}}]
jobs:
  - {name: first, streams: [in], rules: rules.yaml, sinks: [{type: memory, topic: "by/{site}"}]}
  - {name: second, streams: [next], rules: rules.yaml}`, ApplyOptions{}), "(?s)ted job acme/second.*ted job acme/first")
}

func TestStateShadowAndPrune(t *testing.T) {
	admin, u := newTenant(t)
	u.write("app/rules.yaml", blocks("n > 1"))
	u.write("app/next.yaml", blocks("n > 5"))
	u.says(u.apply(oneJob+"    state: stopped\n", ApplyOptions{}), "revision 1, stopped")
	u.says(u.apply(oneJob, ApplyOptions{}), "unchanged job acme/screen: revision 1, stopped")
	u.says(u.apply(oneJob+"    state: running\n", ApplyOptions{DryRun: true}), `\+state: running`)
	u.says(u.apply(oneJob+"    state: running\n", ApplyOptions{}), "updated job acme/screen: revision 1, running")

	shadowed := oneJob + "  - {name: screen, streams: [in], rules: next.yaml, shadow: true}\n"
	u.says(u.apply(shadowed, ApplyOptions{}), "created shadow of job acme/screen: revision 2")
	u.says(u.apply(shadowed, ApplyOptions{Prune: true}), "nothing to change")
	must(t, u.Push(u.ctx, "acme", "in", []byte(`{"n":3}`+"\n"+`{"n":9}`)))
	eventually(t, "the comparison", func() bool { return u.status("screen").Shadow.Compared == 2 })
	u.says(u.JobStatus(u.ctx, "screen"), "revision 2 disagrees on 1 of 2", "BLOCK to APPROVE: 1")
	u.says(u.apply(oneJob, ApplyOptions{}), "nothing to change")
	u.says(u.apply(oneJob, ApplyOptions{Prune: true}), "deleted shadow of job acme/screen", "deleted file acme/next.yaml")
	u.says(u.apply(oneJob, ApplyOptions{}), "nothing to change")
	u.says(u.apply(shadowed, ApplyOptions{}), "created shadow")
	u.says(u.apply(strings.Replace(oneJob, "rules.yaml", "next.yaml", 1), ApplyOptions{}), "updated job")
	u.decides(`{"n":3}`, "APPROVE")

	u.says(u.apply("jobs: []", ApplyOptions{}), "nothing to change")
	u.says(u.apply("jobs: []", ApplyOptions{Prune: true, DryRun: true}), "would delete job acme/screen")
	u.says(u.apply("jobs: []", ApplyOptions{Prune: true}), "(?s)deleted job acme/screen.*deleted stream acme/in.*deleted file acme/rules.yaml")
	u.says(u.ListJobs(u.ctx), "!screen")
	admin.says(admin.apply("tenants: [{name: acme, quotas: {jobs: 3}}]", ApplyOptions{Prune: true}), "updated tenant acme", "!connection")
	admin.says(admin.apply("tenants: [{name: acme}]", ApplyOptions{DryRun: true}), "would update tenant acme", `-  jobs: 3`, `\+  jobs: 5000`)
	admin.says(admin.apply("connections: []\ntenants: [{name: other}]", ApplyOptions{Prune: true}), "deleted connection disk", "!acme")
	admin.says(admin.apply("tenants: [{name: acme}]", ApplyOptions{}), "updated tenant acme")
}

func TestAFaultyFileChangesNothing(t *testing.T) {
	admin, u := newTenant(t)
	u.write("app/rules.yaml", blocks("n > 1"))
	u.write("app/far.yaml", "lookups: {l: {type: string_set, path: /lists/l.csv}}\n"+blocks("n > 1"))
	u.write("app/empty", "\n")
	const good = "tenants: [{name: fresh}]\n---\n"
	for text, want := range map[string]string{
		"jobs:\n  - name: a\n    rule: r.yaml":                                  `deploy.yaml:5: unknown key "rule".*"rules"`,
		"streams: [{name: a, source: {type: htp}}]":                             `deploy.yaml:3: .*"htp".*http`,
		"jobs: [{name: a, rules: r, streams: in}]":                              "streams must be a list",
		"jobs: [{name: a, name: b}]":                                            `"name" is given twice`,
		"jobs: [{name: a, shadow: maybe}]":                                      "shadow takes true or false",
		"tenants: [{name: a, quotas: {jobs: 1KiB}}]":                            "jobs takes a whole number",
		"tenants: [{name: a, quotas: {disk_bytes: 99999999TiB}}]":               "disk_bytes takes a whole number",
		"tenants: [{name: fresh}]":                                              "deploy.yaml:3: the tenant fresh is also on line 1",
		"jobs: [{name: a, rules: rules.yaml}]":                                  "need a tenant",
		"tenant: acme\njobs: [{rules: rules.yaml}]":                             "the job needs a name",
		"tenant: acme\njobs: [{name: a, rules: gone.yaml}]":                     "deploy.yaml:4: .*gone.yaml: no such file",
		"tenant: acme\njobs: [{name: a, rules: far.yaml}]":                      "the path of l must be relative",
		"connections: [{name: c, secrets: {password: hunter2}}]":                "the secret password must not stand in this file",
		"connections: [{name: c, secrets: {password: {hunter2: x}}}]":           "password takes text, or",
		"connections: [{name: c, secrets: {password: '${SLUICE_TEST_UNSET}'}}]": "SLUICE_TEST_UNSET is not set",
		"connections: [{name: c, secrets: {password: {file: empty}}}]":          "empty is empty",
		"connections: [{name: c, settings: {sasl.password: hunter2}}]":          "move it under secrets",
		"jobs: [&a {<<: *a}]":                                                   "inside its own anchor",
		"jobs: [":                                                               `deploy.yaml:\d:\d: invalid YAML`,
	} {
		admin.fails(admin.apply(good+text, ApplyOptions{}), want, "!hunter2")
	}
	admin.fails(admin.apply("# nothing\n", ApplyOptions{Prune: true}), "has no connections, tenants, streams or jobs")
	admin.says(admin.ListTenants(u.ctx), "!fresh")
	u.fails(u.apply("tenant: other\njobs: []", ApplyOptions{}), "for the tenant other, but the token or --tenant is for acme")
	u.fails(u.apply(good, ApplyOptions{}), "admin")
}

func TestAnchorsAndUnits(t *testing.T) {
	documents, err := parse("f", []byte("jobs:\n- &a {name: a, rules: r, buffer: {bytes: 2MiB}}\n- {<<: *a, name: b, state: STOPPED}"))
	must(t, err)
	if b := documents[0].Jobs[1]; b.Name != "b" || b.Rules != "r" || b.Buffer.Bytes != 2<<20 || b.State != "stopped" || b.Line != 3 {
		t.Errorf("got %+v", b)
	}
	_, err = parse("f", []byte("jobs: [&a {<<: ["+strings.Repeat("*a,", 50)+"]}]"))
	if err == nil {
		t.Error("aliases without end are accepted")
	}
}

func TestFilesAreReadAsEditorsSaveThem(t *testing.T) {
	u := &user{t: t, folder: t.TempDir()}
	u.write("secret", "\uFEFFsesame\r\n")
	u.write("l.csv", "value\nx\n")
	u.write("rules.json", `{"lookups": {"l": {"type": "string_set", "path": ".\/l.csv"}}}`)
	documents, err := parse("f", []byte("connections: [{name: c, secrets: {password: {file: secret}}}]\r\njobs: [{name: j, rules: rules.json}]"))
	must(t, err)
	m, err := assemble(u.path("f"), documents, "acme")
	must(t, err)
	c, err := New(Options{TokenFile: u.path("secret")}, nil)
	must(t, err)
	if password, files := m.connections[0].Secrets["password"], m.sections[0].files; password != "sesame" || c.token != "sesame" || files["l.csv"] == nil {
		t.Errorf("got the secret %q, the token %q and the files %v", password, c.token, files)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(oneJob))
	f.Add([]byte("connections: [&c {name: a, type: mqtt, secrets: {p: {file: x}}}, {<<: [*c]}]\n---\ntenants: [{quotas: {disk_bytes: 1GiB}}]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		documents, err := parse("file", text)
		if err != nil && !strings.HasPrefix(err.Error(), "file") || err == nil && len(documents) == 0 {
			t.Errorf("got %d documents and %v", len(documents), err)
		}
	})
}
