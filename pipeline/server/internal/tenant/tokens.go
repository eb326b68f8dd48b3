package tenant

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	shortTokenBytes   = 16
	maxTokenNameBytes = 128
)

type tokenRecord struct {
	spec.Token
	SHA256 []byte `json:"sha256"`
}

// hashToken needs no salt and no slow function, since a secret is 256 random bits.
// The time that a look-up takes tells only of the hash.
func hashToken(secret string) string {
	hash := sha256.Sum256([]byte(secret))
	return string(hash[:])
}

func (s *Server) loadTokens(given string) (generated string, err error) {
	records, err := tokenTable.List(s.store, "")
	if err != nil {
		return "", s.store.Damaged(err)
	}
	for _, record := range records {
		s.tokens.put(string(record.SHA256), record.Token)
	}
	if given != "" {
		given = strings.TrimSpace(given)
		if given == "" {
			return "", errors.New("SLUICE_ADMIN_TOKEN is blank; give it a long random value, or unset it to have one made")
		}
		if len(given) < shortTokenBytes {
			s.logger.Warn("SLUICE_ADMIN_TOKEN is short, and so easy to guess; use at least 16 random characters")
		}
		s.given = hashToken(given)
		return "", nil
	}
	if slices.ContainsFunc(records, func(r tokenRecord) bool { return r.Role == spec.Admin }) {
		return "", nil
	}
	token, err := s.CreateToken(spec.Token{Role: spec.Admin, Name: "admin"})
	return token.Secret, err
}

// Authenticate returns the token that has a secret.
func (s *Server) Authenticate(secret string) (spec.Token, bool) {
	hash := hashToken(secret)
	if hash == s.given {
		return spec.Token{ID: "environment", Role: spec.Admin, Name: "admin"}, true
	}
	token, err := s.tokens.get(hash)
	return token, err == nil
}

// CreateToken makes a token with the given Tenant, Role and Name.
func (s *Server) CreateToken(wanted spec.Token) (spec.Token, error) {
	switch {
	case wanted.Tenant == "" && wanted.Role != spec.Admin:
		return spec.Token{}, apierror.Errorf(apierror.Invalid, "a token that belongs to no tenant has the role admin")
	case wanted.Tenant != "" && !slices.Contains([]string{spec.Deploy, spec.Ingest, spec.Read}, wanted.Role):
		return spec.Token{}, apierror.Errorf(apierror.Invalid, "a tenant's token has the role deploy, ingest or read")
	case len(wanted.Name) > maxTokenNameBytes || strings.ContainsFunc(wanted.Name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return spec.Token{}, apierror.Errorf(apierror.Invalid, "a token's name has at most %d bytes, and no control character", maxTokenNameBytes)
	}
	token := spec.Token{ID: randomHex(8), Tenant: wanted.Tenant, Role: wanted.Role, Name: wanted.Name, Created: time.Now().UTC()}
	secret := "sluice_" + randomHex(32)
	hash := hashToken(secret)
	err := s.administer(func() error {
		if token.Tenant != "" && s.tenants.entries[token.Tenant] == nil {
			return notFound("tenant", token.Tenant)
		}
		if err := s.store.Write(tokenTable.Put(token.ID, tokenRecord{token, []byte(hash)})); err != nil {
			return err
		}
		s.tokens.put(hash, token)
		return nil
	})
	if err != nil {
		return spec.Token{}, err
	}
	token.Secret = secret
	return token, nil
}

func randomHex(bytes int) string {
	random := make([]byte, bytes)
	_, _ = rand.Read(random) // It never fails.
	return hex.EncodeToString(random)
}

// Tokens lists a tenant's tokens, or for "" the admin's.
func (s *Server) Tokens(tenant string) ([]spec.Token, error) {
	if _, err := s.Tenant(tenant); tenant != "" && err != nil {
		return nil, err
	}
	tokens := slices.DeleteFunc(s.tokens.all(), func(token spec.Token) bool { return token.Tenant != tenant })
	slices.SortFunc(tokens, func(a, b spec.Token) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.ID, b.ID)) })
	return tokens, nil
}

// RevokeToken ends one of those tokens.
func (s *Server) RevokeToken(tenant, id string) error {
	return s.administer(func() error {
		for hash, token := range s.tokens.entries {
			if token.ID != id || token.Tenant != tenant {
				continue
			}
			if err := s.store.Write(tokenTable.Delete(id)); err != nil {
				return err
			}
			s.tokens.remove(hash)
			return nil
		}
		return notFound("token", id)
	})
}
