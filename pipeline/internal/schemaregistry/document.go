package schemaregistry

import (
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/codecs/confluent"
)

// document is the body of a response, good or bad.
type document struct {
	Subject    string `json:"subject"`
	Schema     string `json:"schema"`
	Type       string `json:"schemaType"`
	References []struct {
		Name string `json:"name"`
		version
	} `json:"references"`
	Metadata struct {
		// Tags has the tags of the fields whose full names fit each key.
		Tags map[string][]string `json:"tags"`
	} `json:"metadata"`
	RuleSet struct {
		Domain   []rule `json:"domainRules"`
		Encoding []rule `json:"encodingRules"`
	} `json:"ruleSet"`
	ErrorCode int `json:"error_code"`
}

// rule is something that a serializer does to each message of a schema.
type rule struct {
	Type     string   `json:"type"`
	Mode     string   `json:"mode"`
	Tags     []string `json:"tags"`
	Disabled bool     `json:"disabled"`
}

func (d *document) encryption() (e confluent.Encryption) {
	for _, r := range slices.Concat(d.RuleSet.Domain, d.RuleSet.Encoding) {
		switch {
		case r.Disabled || r.Mode == "READ":
		case strings.EqualFold(r.Type, "ENCRYPT_PAYLOAD"):
			e.Payload = true
		case strings.EqualFold(r.Type, "ENCRYPT"):
			e.AllText, e.Tags = e.AllText || len(r.Tags) == 0, append(e.Tags, r.Tags...)
		}
	}
	for name, tags := range d.Metadata.Tags {
		if slices.ContainsFunc(tags, func(tag string) bool { return slices.Contains(e.Tags, tag) }) {
			e.Names = append(e.Names, name)
		}
	}
	return e
}

// qualify puts a subject that names no context into that of its parent. A subject
// in a context has the form :.context:name.
func qualify(subject, parent string) string {
	rest, inContext := strings.CutPrefix(parent, ":.")
	context, _, _ := strings.Cut(rest, ":")
	if !inContext || strings.HasPrefix(subject, ":.") {
		return subject
	}
	return ":." + context + ":" + subject
}
