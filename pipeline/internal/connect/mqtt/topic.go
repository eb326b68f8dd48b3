package mqtt

import (
	"net/url"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
)

const (
	maxTopicBytes = 4096
	sharePrefix   = "$share/"
)

// filter is a checked topic filter.
type filter struct {
	// wire is what the broker is asked for, and text the same without a shared subscription's group.
	wire, text, prefix string
}

func newFilter(text, prefix, tenant string) (*filter, error) {
	f := &filter{wire: text, prefix: prefix}
	if rest, shared := strings.CutPrefix(text, sharePrefix); shared {
		group, inner, _ := strings.Cut(rest, "/")
		if group == "" || len(group) > 256 || !isText(group) || strings.ContainsAny(group, "+#") {
			return nil, apierror.Errorf(apierror.Invalid, "topic %q: a shared subscription is $share/GROUP/FILTER, with no + or # in the group", text)
		}
		// Members of a group take messages from each other, so no two tenants may be in one.
		f.wire, text = sharePrefix+url.QueryEscape(tenant)+":"+rest, inner
	}
	if err := checkTopic(text, prefix); err != nil {
		return nil, err
	}
	f.text = text
	return f, connect.CheckWildcards(text, true)
}

// unshared returns the filter within a shared subscription, and any other as it is.
func unshared(filter string) string {
	if rest, shared := strings.CutPrefix(filter, sharePrefix); shared {
		_, filter, _ = strings.Cut(rest, "/")
	}
	return filter
}

// checkTopic checks what topics and filters have in common.
func checkTopic(topic, prefix string) error {
	switch {
	case topic == "" || len(topic) > maxTopicBytes || !isText(topic):
		return apierror.Errorf(apierror.Invalid, "an MQTT topic must be 1 to %d bytes of text without control characters", maxTopicBytes)
	case strings.ContainsAny(prefix, "+#") || strings.HasPrefix(prefix, "$share"):
		return apierror.Errorf(apierror.Invalid, "the grant's prefix %q cannot hold +, # or $share; ask the admin to change it", prefix)
	case within([]byte(topic), prefix):
		return nil
	case prefix == "":
		return apierror.Errorf(apierror.Forbidden, "topic %q: one that starts with $ needs a grant whose prefix names it", topic)
	}
	return apierror.Errorf(apierror.Forbidden, "topic %q must start with %q, the prefix of the grant", topic, strings.TrimSuffix(prefix, "/")+"/")
}

// within takes the prefix as whole levels. Brokers give topics that start with $
// meanings of their own, so the empty prefix leaves those out.
func within(topic []byte, prefix string) bool {
	n := len(prefix)
	if n == 0 {
		return len(topic) > 0 && topic[0] != '$'
	}
	return len(topic) >= n && string(topic[:n]) == prefix && (prefix[n-1] == '/' || len(topic) == n || topic[n] == '/')
}

// admits says whether a message is the stream's. A session can hold others, from an
// earlier filter or grant, and "a/#" also matches "a".
func (f *filter) admits(topic []byte) bool {
	return within(topic, f.prefix) && connect.Matches(f.text, string(topic))
}

func isText(s string) bool { return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl) }
