package mqtt

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
)

const (
	// A note of version 1 is the same, without Log and HadQoS0.
	sessionVersion = 2
	sessionSuffix  = ".session"
)

// session is the note of what a broker keeps under a client id, which the protocol
// gives no way to ask. It is saved before the broker is told.
type session struct {
	Version  int    `json:"version"`
	ClientID string `json:"client_id"`
	// Filters may be subscribed to.
	Filters []string `json:"filters,omitempty"`
	// Log names the folder that its messages are written to.
	Log string `json:"log,omitempty"`
	// HadQoS0 says that some of them came at QoS 0, as they do from a publisher that sends them so.
	HadQoS0 bool `json:"had_qos_0,omitempty"`
	// Lost is a gap that is not in the log yet.
	Lost string `json:"lost,omitempty"`
	// ReusesIDs says that the broker does not count its packet ids up, so they identify nothing.
	ReusesIDs bool `json:"reuses_ids,omitempty"`
}

func sessionPath(dir, id string) string {
	return filepath.Join(dir, fmt.Sprintf("%.16x", sha256.Sum256([]byte(id)))+sessionSuffix)
}

// loadSessions returns the notes in a stream's folder, which may not exist, by their paths. One that cannot be read is empty.
func loadSessions(dir string) (map[string]session, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	notes := map[string]session{}
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); filepath.Ext(path) == sessionSuffix {
			notes[path], _ = loadSession(path)
		}
	}
	return notes, storeFault(err)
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
	case json.Unmarshal(data, &s) != nil || s.Version < 1 || s.Version > sessionVersion:
		return session{}, refuse("the note of the stream's session is damaged, or from a later release; delete the stream and make it again")
	}
	return s, nil
}

func (s session) save(dir string) error {
	s.Version = sessionVersion
	return storeFault(folder.ReplaceJSON(dir, filepath.Base(sessionPath(dir, s.ClientID)), s))
}

// storeFault leaves out the host's paths.
func storeFault(err error) error {
	if err == nil {
		return nil
	}
	return refuse("cannot keep the note of the stream's session: %w", folder.Cause(err))
}
