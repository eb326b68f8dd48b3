package mqtt

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	sessionVersion = 1
	sessionSuffix  = ".session"
)

// session is the note of what a broker keeps under a client id, which the protocol
// gives no way to ask. It is saved before the broker is told.
type session struct {
	Version  int    `json:"version"`
	ClientID string `json:"client_id"`
	// Filters may be subscribed to.
	Filters []string `json:"filters,omitempty"`
	// Lost is a gap that no acknowledged delivery has reported yet.
	Lost string `json:"lost,omitempty"`
	// ReusesIDs says that the broker does not count its packet ids up, so they identify nothing.
	ReusesIDs bool `json:"reuses_ids,omitempty"`
}

func sessionPath(dir, id string) string {
	return filepath.Join(dir, fmt.Sprintf("%.16x", sha256.Sum256([]byte(id)))+sessionSuffix)
}

// sessionPaths lists the notes in a stream's folder, which may not exist.
func sessionPaths(dir string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == sessionSuffix {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// loadSession gives an empty session when there is no file.
func loadSession(path string) (session, error) {
	var s session
	data, err := os.ReadFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s, nil
	case err != nil:
		return s, storeFault(err)
	case json.Unmarshal(data, &s) != nil || s.Version != sessionVersion:
		return s, refuse("the note of the stream's session is damaged, or from a later release; delete the stream and make it again")
	}
	return s, nil
}

func (s session) save(dir string) error {
	s.Version = sessionVersion
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return storeFault(err)
	}
	path := sessionPath(dir, s.ClientID)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return storeFault(err)
	}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	return storeFault(err)
}

// storeFault leaves out the host's paths.
func storeFault(err error) error {
	if err == nil {
		return nil
	}
	if path, ok := errors.AsType[*fs.PathError](err); ok {
		err = path.Err
	} else if rename, ok := errors.AsType[*os.LinkError](err); ok {
		err = rename.Err
	}
	return refuse("cannot keep the note of the stream's session: %w", err)
}
