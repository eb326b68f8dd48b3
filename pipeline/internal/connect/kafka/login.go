//go:build cgo && !nokafka

package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/kafka/internal/native"
)

// Of these properties, librdkafka knows only the first. Sluice gets the tokens that the others describe.
const (
	mechanismProperty = "sasl.mechanism"
	tokenFile         = "sasl.oauthbearer.token.file"
	tokenCommand      = "sasl.oauthbearer.token.command"
	awsRegion         = "sasl.aws.region"
	awsProfile        = "sasl.aws.profile"

	oauthBearer, awsIAM = "OAUTHBEARER", "AWS_MSK_IAM"
)

var mechanisms = []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", oauthBearer, awsIAM}

// checkLogin says why a client could not log in with its properties. It quotes no value, which may be a misplaced secret.
func checkLogin(properties map[string]string) error {
	mechanism, known := properties[mechanismProperty], strings.Join(mechanisms, ", ")
	usesSASL := strings.HasPrefix(strings.ToLower(properties["security.protocol"]), "sasl")
	file, command := properties[tokenFile] != "", properties[tokenCommand] != ""
	builtIn := strings.EqualFold(properties["sasl.oauthbearer.method"], "oidc") || slices.Contains(on, properties["enable.sasl.oauthbearer.unsecure.jwt"])
	switch {
	case !usesSASL && (file || command || mechanism == awsIAM):
		return errors.New("logging in with a token needs security.protocol=SASL_SSL")
	case !usesSASL:
	case (file || command) && mechanism != oauthBearer:
		return fmt.Errorf("%s and %s need %s=%s", tokenFile, tokenCommand, mechanismProperty, oauthBearer)
	case mechanism == oauthBearer && (file == command) != builtIn, file && command:
		return fmt.Errorf("%s needs one source of tokens: %s, %s or sasl.oauthbearer.method=oidc", oauthBearer, tokenFile, tokenCommand)
	case slices.Contains(mechanisms, mechanism), cmp.Or(mechanism, "GSSAPI") == "GSSAPI" && native.HasFeature("sasl_gssapi"):
	case mechanism == "":
		return fmt.Errorf("security.protocol asks for SASL, so set %s to one of %s", mechanismProperty, known)
	case mechanism == "GSSAPI":
		return fmt.Errorf("this build lacks the SASL mechanism GSSAPI (Kerberos); it has %s", known)
	default:
		return fmt.Errorf("this build lacks the SASL mechanism that %s names; it has %s", mechanismProperty, known)
	}
	return nil
}

// forLibrdkafka returns properties without Sluice's own. MSK takes its signature as a bearer token.
func forLibrdkafka(properties map[string]string) map[string]string {
	properties = maps.Clone(properties)
	for _, name := range []string{tokenFile, tokenCommand, awsRegion, awsProfile} {
		delete(properties, name)
	}
	if properties[mechanismProperty] == awsIAM {
		properties[mechanismProperty] = oauthBearer
	}
	return properties
}
