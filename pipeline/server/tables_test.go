package server_test

import (
	"testing"

	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

func TestCSVStreamsAndLookupsTakeTheirSettings(t *testing.T) {
	s := start(t)
	const acme, lodz = "/v1/tenants/acme", "\xa3\xf3d\x9f"
	s.want(200, "PUT "+acme, `{}`)
	s.want(200, "PUT "+acme+"/files/cities.csv", "id;city\r\n1;"+lodz+"\r\n2;NULL\r\n")
	s.want(200, "PUT "+acme+"/files/r.yaml", `lookups: {cities: {type: string_set, path: cities.csv, column: city, encoding: windows-1250}}
rules: [{id: r, action: block, conditions: {field: city, op: in_lookup, lookup: cities}}]`)
	has(t, s.want(400, "PUT "+acme+"/streams/bad", `{"source":{"type":"http"},"format":{"type":"csv","encoding":"morse"}}`).text, "format: encoding is")

	for name, c := range map[string]struct {
		settings                   string
		decided, matched, rejected int64
	}{
		"plain":    {"", 1, 0, 2},
		"declared": {`,"encoding":"windows-1250","totals":"skip"`, 2, 1, 0},
	} {
		s.want(200, "PUT "+acme+"/streams/"+name, `{"source":{"type":"http"},"format":{"type":"csv"`+c.settings+`}}`)
		s.want(202, "PUT "+acme+"/jobs/"+name, `{"streams":["`+name+`"],"rules":"r.yaml"}`)
		s.await(acme+"/jobs/"+name, running(1))
		s.want(200, "POST "+acme+"/streams/"+name+"/events", "city,n\n"+lodz+",1\nNULL,2\nTotal,3\n")
		s.await(acme+"/jobs/"+name, func(s spec.JobStatus) bool {
			return s.Counters.Decided == c.decided && s.Counters.Matched == c.matched && s.Counters.Rejected == c.rejected
		})
	}
}
