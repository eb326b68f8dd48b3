package stream

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/secret"
)

var reference = regexp.MustCompile(`\$\{(env|file):([^}]*)\}`)

// merge lays one client's settings over the shared ones, and resolves the
// references in their values, which so become secrets.
func (p *plan) merge(shared, own map[string]string) (_ map[string]string, err error) {
	merged := map[string]string{}
	maps.Copy(merged, shared)
	maps.Copy(merged, own)
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		merged[key] = reference.ReplaceAllStringFunc(merged[key], func(text string) string {
			match := reference.FindStringSubmatch(text)
			value, failure := resolve(match[1], match[2])
			if failure != nil && err == nil {
				err = fmt.Errorf("the Kafka setting %s: %w", key, failure)
			}
			p.kafka.Secrets.Add(value)
			return value
		})
	}
	p.kafka.Secrets.AddSettings(merged)
	return merged, err
}

// resolve leaves the name out of its errors, in case the secret itself was given for it.
func resolve(kind, name string) (string, error) {
	if kind == "env" {
		value, ok := os.LookupEnv(name)
		if !ok {
			return "", errors.New("the variable of its ${env:NAME} is not set")
		}
		return value, nil
	}
	value, err := secret.ReadFile(name)
	if err != nil {
		return "", fmt.Errorf("cannot read the file of its ${file:PATH}: %w", err)
	}
	return value, nil
}
