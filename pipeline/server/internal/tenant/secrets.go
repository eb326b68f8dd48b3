package tenant

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

const (
	minKeyBytes = 32
	// An encrypted value is this version, and then what AES-256-GCM makes of it with a random nonce.
	encryptionVersion = "\x01"
	// proofName is no connection's. An empty value is stored encrypted under it once the
	// file holds no secret in the clear or under another key, not even in a freed page.
	proofName = "."
)

var (
	connectionTable = store.Table[connectionRecord]{Scope: store.Root, Kind: "connection"}
	proofTable      = store.Table[[]byte]{Scope: store.Root, Kind: "key"}
)

type connectionRecord struct {
	connect.Connection
	// Encrypted, if set, holds the secrets as JSON, and Secrets only their names.
	Encrypted []byte `json:"encrypted_secrets,omitempty"`
}

// keys encrypt with the first, and decrypt with any. A value is bound to a name, so it is of no use under another.
type keys []cipher.AEAD

func newKeys(texts []string) (all keys, _ error) {
	for _, text := range texts {
		if len(text) < minKeyBytes {
			return nil, fmt.Errorf("a key for secrets needs at least %d characters and no spaces; \"openssl rand -hex 32\" makes one", minKeyBytes)
		}
		derived, err := hkdf.Key(sha256.New, []byte(text), nil, "sluice connection secrets", 32)
		if err != nil {
			return nil, err
		}
		block, err := aes.NewCipher(derived)
		if err != nil {
			return nil, err
		}
		key, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		all = append(all, key)
	}
	return all, nil
}

func (k keys) encrypt(name string, plain []byte) []byte {
	return k[0].Seal([]byte(encryptionVersion), nil, plain, []byte(name))
}

func (k keys) decrypt(name string, encrypted []byte) (plain []byte, ok bool) {
	encrypted = bytes.TrimPrefix(encrypted, []byte(encryptionVersion))
	for _, key := range k {
		if plain, err := key.Open(nil, nil, encrypted, []byte(name)); err == nil {
			return plain, true
		}
	}
	return nil, false
}

func (k keys) refusal() error {
	cause := "the key that was given is not theirs"
	if len(k) == 0 {
		cause = "no key was given"
	}
	return errors.New("the connections' secrets are encrypted, and " + cause + ": give their key with --secrets-key-file or SLUICE_SECRETS_KEY. " +
		"If it is lost, start once with --forget-secrets, and put the secrets again")
}

func (k keys) putConnection(c connect.Connection) store.Change {
	record := connectionRecord{Connection: c}
	if len(k) > 0 && len(c.Secrets) > 0 {
		record.Secrets, record.Encrypted = namesOnly(c.Secrets), k.encrypt(c.Name, []byte(encode(c.Secrets)))
	}
	return connectionTable.Put(c.Name, record)
}

func namesOnly(secrets map[string]string) map[string]string {
	secrets = maps.Clone(secrets)
	for name := range secrets {
		secrets[name] = ""
	}
	return secrets
}

// loadConnections leaves all secrets stored under the first key. With forget, those that no key decrypts become empty.
func (s *Server) loadConnections(forget bool) error {
	records, err1 := connectionTable.List(s.store, "")
	proofs, err2 := proofTable.List(s.store, "")
	if err := errors.Join(err1, err2); err != nil {
		return s.store.Damaged(err)
	}
	settled := len(proofs) == 0 && len(s.keys) == 0
	for _, proof := range proofs {
		if _, known := s.keys.decrypt(proofName, proof); !known && !forget {
			return s.keys.refusal()
		}
		_, settled = s.keys[:min(1, len(s.keys))].decrypt(proofName, proof)
	}
	changes := []store.Change{proofTable.Delete(proofName)}
	for _, record := range records {
		c := record.Connection
		switch plain, ok := s.keys.decrypt(c.Name, record.Encrypted); {
		case record.Encrypted == nil:
		case ok:
			if err := json.Unmarshal(plain, &c.Secrets); err != nil {
				return s.store.Damaged(err)
			}
		case !forget:
			return s.keys.refusal()
		default:
			settled = false
			s.logger.Warn("a connection's secrets are forgotten; put them again", "connection", c.Name)
		}
		s.connections.put(c.Name, c)
		changes = append(changes, s.keys.putConnection(c))
	}
	if settled {
		return nil
	}
	err := s.store.Write(changes...)
	if err == nil {
		err = s.store.Rewrite()
	}
	if err == nil && len(s.keys) > 0 {
		err = s.store.Write(proofTable.Put(proofName, s.keys.encrypt(proofName, nil)))
	}
	if err != nil {
		return fmt.Errorf("cannot store the connections' secrets anew: %w", err)
	}
	return nil
}
