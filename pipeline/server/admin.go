package server

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/secret"
	"github.com/sluice-rules/sluice/pipeline/server/internal/tenant"
)

func (o *Options) secretKeys() ([]string, error) {
	text := o.SecretsKey
	if o.SecretsKeyFile != "" {
		var err error
		if text, err = secret.ReadFile(o.SecretsKeyFile); err != nil {
			return nil, fmt.Errorf("cannot read --secrets-key-file: %w", err)
		}
	}
	keys := strings.Fields(text)
	if len(keys) == 0 && o.SecretsKey+o.SecretsKeyFile != "" {
		return nil, errors.New("the key for secrets is blank")
	}
	return keys, nil
}

// handOver puts a generated admin token in a file, since logs travel.
func (o *Options) handOver(core *tenant.Server, generated string, log *slog.Logger) error {
	if generated == "" {
		return nil
	}
	const name = "admin-token"
	if err := folder.Replace(o.DataDir, name, []byte(generated+"\n")); err != nil {
		// A token that nobody knows would keep the next start from making one.
		if token, ok := core.Authenticate(generated); ok {
			err = errors.Join(err, core.RevokeToken("", token.ID))
		}
		return fmt.Errorf("cannot save the admin's token: %w", err)
	}
	log.Warn("made the admin's token; keep it somewhere safe, and delete this file", "file", filepath.Join(o.DataDir, name))
	return nil
}
