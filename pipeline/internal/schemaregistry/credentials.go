package schemaregistry

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"unicode"

	"github.com/sluice-rules/sluice/pipeline/internal/secret"
)

// credentials make the Authorization header of each request.
type credentials struct {
	user            string
	password, token renewable
}

// renewable is a secret that may come from a file, which something else may renew.
type renewable struct {
	file string
	last atomic.Pointer[string]
}

func newCredentials(opts Options, inURL *url.Userinfo) (*credentials, error) {
	password, _ := inURL.Password()
	c := &credentials{user: cmp.Or(opts.User, inURL.Username())}
	if err := c.password.start(opts.PasswordFile, cmp.Or(opts.Password, password)); err != nil {
		return nil, fmt.Errorf("cannot read the password file: %w", err)
	}
	if err := c.token.start(opts.TokenFile, opts.Token); err != nil {
		return nil, fmt.Errorf("cannot read the token file: %w", err)
	}
	_, err := c.authorization()
	return c, err
}

func (c *credentials) authorization() (string, error) {
	password, token := c.password.current(), strings.TrimSpace(c.token.current())
	switch {
	case token != "" && c.user+password != "":
		return "", errors.New("give either a token or a user and password, not both")
	case strings.ContainsFunc(token, unicode.IsControl):
		return "", errors.New("the token holds a line break or another control character")
	case token != "":
		return "Bearer " + token, nil
	case c.user != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(c.user+":"+password)), nil
	case password != "":
		return "", errors.New("a password needs a user")
	}
	return "", nil
}

// start takes the text of the file, if one is named, and else the given text.
func (s *renewable) start(file, text string) (err error) {
	if file != "" {
		if text, err = secret.ReadFile(file); err != nil {
			return err
		}
	}
	s.file = file
	s.last.Store(&text)
	return nil
}

// current reads the file again. The last text stands while the file is missing or
// empty, as it is for a moment when it is replaced, and for good if it is a pipe.
func (s *renewable) current() string {
	if info, err := os.Stat(s.file); err == nil && info.Mode().IsRegular() {
		if text, err := secret.ReadFile(s.file); err == nil && text != "" {
			s.last.Store(&text)
		}
	}
	return *s.last.Load()
}
