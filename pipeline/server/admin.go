package server

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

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
	path := filepath.Join(o.DataDir, "admin-token")
	if err := writeSecret(path, generated); err != nil {
		// A token that nobody knows would keep the next start from making one.
		if token, ok := core.Authenticate(generated); ok {
			err = errors.Join(err, core.RevokeToken("", token.ID))
		}
		return fmt.Errorf("cannot save the admin's token: %w", err)
	}
	log.Warn("made the admin's token; keep it somewhere safe, and delete this file", "file", path)
	return nil
}

// writeSecret makes a new file, because an old one may be readable by others.
func writeSecret(path, secret string) error {
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(secret + "\n")
	return errors.Join(err, file.Sync(), file.Close())
}
