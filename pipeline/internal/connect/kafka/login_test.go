//go:build cgo && !nokafka

package kafka_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka"
)

// takeTokens has the broker take any bearer token, for a session of a second. The result counts the logins by token.
func (b *bed) takeTokens() func() map[string]int {
	var mu sync.Mutex
	logins := map[string]int{}
	b.cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLHandshakeResponse)
		response.SupportedMechanisms = []string{"OAUTHBEARER"}
		return response, nil, true
	})
	b.cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.cluster.KeepControl()
		_, token, _ := strings.Cut(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), "auth=Bearer ")
		mu.Lock()
		defer mu.Unlock()
		logins[strings.TrimRight(token, "\x01")]++
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.SessionLifetimeMillis = 1000
		return response, nil, true
	})
	b.config.ConsumerConf["security.protocol"], b.config.ConsumerConf["sasl.mechanism"] = "SASL_PLAINTEXT", "OAUTHBEARER"
	return func() map[string]int {
		mu.Lock()
		defer mu.Unlock()
		return maps.Clone(logins)
	}
}

func webToken(life time.Duration) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, time.Now().Add(life).Unix())) + ".c2lnbmVk"
}

func TestATokenIsRenewedBeforeItExpires(t *testing.T) {
	tests := map[string]func(*testing.T){}
	for name, prefix := range map[string]string{"file": "", "command": "cat "} {
		tests[name] = func(t *testing.T) {
			b, path := newBed(t, 1), filepath.Join(t.TempDir(), "token")
			logins, first, second := b.takeTokens(), webToken(20*time.Second), webToken(time.Hour)
			b.config.ConsumerConf["sasl.oauthbearer.token."+name], b.config.ConsumerConf["debug"] = prefix+path, "security"
			b.wantError(b.connectError(), "cannot get a token", "sasl.oauthbearer.token."+name)
			b.must(os.WriteFile(path, []byte(webToken(-time.Minute)), 0o600))
			b.wantError(b.connectError(), "the token expired at")

			b.must(os.WriteFile(path, []byte(first+"\r\n"), 0o600))
			m := b.start()
			b.must(os.WriteFile(path, []byte(second), 0o600))
			b.eventually("the new token is used", func() bool { return logins()[second] >= 4 })
			b.put(numbered(0, 5, 1)...)
			b.eventually("all is committed", func() bool { return b.committed() == 5 })
			b.must(m.finish())
			if got := logins(); len(got) != 2 || got[first] < 2 || strings.Contains(b.logs.String(), "c2lnbmVk") {
				t.Errorf("a token is in the log, or the logins are wrong: %v", got)
			}
		}
	}
	waiting(t, tests)
}

// The signature is worked out here by AWS's description of version 4, without its SDK.
func TestMSKGetsASignedURL(t *testing.T) {
	empty := filepath.Join(t.TempDir(), "none")
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "AKIDTEST", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_SESSION_TOKEN": "a session/1", "AWS_EC2_METADATA_DISABLED": "true",
		"AWS_CONFIG_FILE": empty, "AWS_SHARED_CREDENTIALS_FILE": empty, "AWS_REGION": "", "AWS_DEFAULT_REGION": "", "AWS_PROFILE": "",
	} {
		t.Setenv(name, value)
	}
	b := newBed(t, 1)
	logins := b.takeTokens()
	b.config.ConsumerConf["sasl.mechanism"] = "AWS_MSK_IAM"
	b.wantError(b.connectError(), "needs the cluster's region")
	b.config.ConsumerConf["sasl.aws.region"] = "eu-north-1"
	b.must(b.connectError())

	if len(logins()) != 1 {
		t.Fatalf("the logins are %v", logins())
	}
	for token := range logins() {
		text, err := base64.RawURLEncoding.DecodeString(token)
		b.must(err)
		signed, err := url.Parse(string(text))
		b.must(err)
		query := signed.Query()
		got, date := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
		scope := date[:8] + "/eu-north-1/kafka-cluster/aws4_request"
		canonical := "Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=" + url.QueryEscape("AKIDTEST/"+scope) +
			"&X-Amz-Date=" + date + "&X-Amz-Expires=900&X-Amz-Security-Token=a%20session%2F1&X-Amz-SignedHeaders=host"
		request := fmt.Appendf(nil, "GET\n/\n%s\nhost:kafka.eu-north-1.amazonaws.com\n\nhost\n%x", canonical, sha256.Sum256(nil))
		key := []byte("AWS4test-secret")
		for _, step := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, scope, sha256.Sum256(request))) {
			mac := hmac.New(sha256.New, key)
			mac.Write([]byte(step))
			key = mac.Sum(nil)
		}
		if got != fmt.Sprintf("%x", key) || signed.Host != "kafka.eu-north-1.amazonaws.com" || query.Get("User-Agent") == "" {
			t.Errorf("got %s, want the signature %x", signed, key)
		}
	}
}

func TestALoginThatCannotWorkIsRefused(t *testing.T) {
	for properties, want := range map[string]string{
		"sasl.password=hush":                                    "set sasl.mechanism to one of PLAIN",
		"sasl.mechanisms=GSSAPI":                                "this build lacks the SASL mechanism GSSAPI",
		"sasl.mechanism=hush":                                   "this build lacks the SASL mechanism that",
		"sasl.mechanism=OAUTHBEARER":                            "needs one source of tokens",
		"sasl.oauthbearer.token.file=":                          "set sasl.mechanism",
		"sasl.mechanism=PLAIN sasl.oauthbearer.token.file=hush": "need sasl.mechanism=OAUTHBEARER",
		"sasl.mechanism=OAUTHBEARER sasl.oauthbearer.token.file=a sasl.oauthbearer.token.command=b":  "needs one source of tokens",
		"sasl.mechanism=OAUTHBEARER sasl.oauthbearer.token.file=a sasl.oauthbearer.method=oidc":      "needs one source of tokens",
		"sasl.mechanism=AWS_MSK_IAM security.protocol=SSL":                                           "needs security.protocol=SASL_SSL",
		"sasl.mechanism=OAUTHBEARER sasl.oauthbearer.method=oidc sasl.oauthbearer.client.secret=abc": "",
	} {
		given := map[string]string{"security.protocol": "SASL_SSL"}
		for pair := range strings.FieldsSeq(properties) {
			name, value, _ := strings.Cut(pair, "=")
			given[name] = value
		}
		if got := fmt.Sprint(kafka.Connector.CheckConnection(connect.Connection{Address: "broker", Settings: given})); !strings.Contains(got, want) || want == "" && got != "<nil>" || strings.Contains(got, "hush") {
			t.Errorf("%s gives %s, want %q", properties, got, want)
		}
	}
}
