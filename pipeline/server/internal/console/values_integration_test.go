//go:build integration

package console_test

import (
	"testing"

	"github.com/chromedp/chromedp"
)

func TestValuesShowWhereTheyCameFrom(t *testing.T) {
	r := start(t)
	r.call("PUT", acme, `{}`)
	r.call("PUT", acme+"/files/caps.csv", "card,cap\nb,100\n")
	r.call("PUT", acme+"/files/shared.yaml", `lookups: {caps: {type: table, path: caps.csv}}
values: {cap: "caps[card].cap", id: id, said: lower(note)}
rules: [{id: over, action: block, conditions: amount > cap}]`)
	r.call("PUT", acme+"/files/main.yaml", "include: [shared.yaml]\noutputs: [id, said]\nrules: []")
	r.call("PUT", acme+"/streams/payments", `{"source":{"type":"http"}}`)
	r.call("PUT", acme+"/jobs/screen", `{"streams":["payments"],"rules":"main.yaml"}`)
	r.Do(chromedp.Navigate(r.url + "/"))
	r.signIn(adminToken)
	r.count(".jobs [data-state=running]", 1)
	r.push()

	r.click(".dag a", "screen")
	r.click(".tabs a", "Decisions")
	r.click(".choices button", "BLOCK")
	r.click(".records button", "Why")
	r.see("dialog dd", `{"id":9007199254740993,"said":`)
	r.see("dialog summary", "over", "shared.yaml:3")
	r.see("dialog summary", "said is", "<img src=x>", "output", "shared.yaml:2")
	r.sound()
	r.click("dialog a", "Try it in the playground")
	r.click(".outcome summary", "cap is", "caps.csv:2")
	r.see(".outcome .test", "caps[card].cap", `card is "b"`)
	r.sound()
}
