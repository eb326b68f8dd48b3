//go:build cgo && !nokafka

package kafka

import (
	"strings"
	"testing"
	"time"
)

func FuzzReadToken(f *testing.F) {
	for _, seed := range []string{"opaque\r\n", "\ufeffe30.eyJleHAiOjFlMzAwfQ.", "e30.eyJleHAiOi0xfQ.x", "a\x01b", `{"access_token":"x"}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := readToken(string(text))
		inRange := got.expires.IsZero() || time.Unix(0, got.expires.UnixNano()).Equal(got.expires)
		if err == nil && (got.value == "" || strings.ContainsAny(got.value, "\x00\x01 \r\n") || !inRange) {
			t.Errorf("%q gives %+v", text, got)
		}
	})
}
