package mqtt

import (
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
)

const (
	historyFile    = "history"
	historyVersion = 1
	// maxUnconfirmed is how many identities are worth keeping: no run of that many, with the next, has two packet ids alike.
	maxUnconfirmed = maxPacketID - 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// identity is the same when the broker repeats a message. It is stored, so it must not change between releases.
func identity(id uint16, topic, payload []byte) uint64 {
	return uint64(id)<<32 | uint64(crc32.Update(crc32.Checksum(topic, castagnoli), castagnoli, payload))
}

// history knows the messages at the end of a log whose acknowledgements the broker may not have.
//
// It is durable in the same write as they are: an entry's receipt is its packet id, and above
// those 16 bits the number of unconfirmed messages before it. A file holds the history as of
// some offset, and is written before the log deletes entries.
type history struct {
	env connect.Env

	// mu guards the rest. Only the receiver changes it, which so reads without the lock.
	mu sync.Mutex
	savedHistory
	// total counts the messages that have been added since start-up.
	total int64
}

type savedHistory struct {
	Version int `json:"version"`
	// End is the offset in the log that the rest is true of.
	End         int64    `json:"end"`
	Unconfirmed []uint64 `json:"unconfirmed,omitempty"`
	// Heard is the time up to which all that the broker sent is in the log.
	Heard time.Time `json:"heard,omitzero"`
}

// loadHistory makes do with what the log holds if the file is of no use. That can add repeats, and lose nothing.
func loadHistory(env connect.Env, log *push.Log) *history {
	h := &history{env: env}
	data, _ := os.ReadFile(filepath.Join(env.Dir, historyFile))
	if json.Unmarshal(data, &h.savedHistory) != nil || h.Version != historyVersion || h.End > log.End() {
		h.savedHistory = savedHistory{}
	}
	_ = log.Scan(h.End, h.add) // The log reports its own damage.
	h.End = log.End()
	return h
}

// start begins the history of an empty log, with the identities that a checkpoint holds in eight bytes each.
func (h *history) start(end int64, seen []byte) {
	h.mu.Lock()
	h.End = end
	for ; len(seen) >= 8; seen = seen[8:] {
		h.Unconfirmed = append(h.Unconfirmed, binary.BigEndian.Uint64(seen))
	}
	h.mu.Unlock()
	h.save()
}

// append writes entries to the log. The low 16 bits of each receipt are the packet id, or 0 for none.
func (h *history) append(log *push.Log, entries []push.Entry) error {
	unconfirmed := len(h.Unconfirmed)
	for i := range entries {
		if id := uint16(entries[i].Receipt); id != 0 {
			entries[i].Receipt = uint64(unconfirmed)<<16 | uint64(id)
			unconfirmed++
		}
	}
	if err := log.AppendEntries(entries); err != nil {
		return err
	}
	end := log.End()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range entries {
		h.add(e)
	}
	h.End = end
	return nil
}

func (h *history) add(e push.Entry) {
	h.Heard = e.Time
	if id := uint16(e.Receipt); id != 0 {
		h.keepLast(min(int64(e.Receipt>>16), maxUnconfirmed-1))
		h.Unconfirmed = append(h.Unconfirmed, identity(id, e.Key, e.Payload))
		h.total++
	}
}

func (h *history) keepLast(n int64) {
	h.Unconfirmed = h.Unconfirmed[max(0, int64(len(h.Unconfirmed))-n):]
}

// confirm forgets the messages that came before the total was reached.
func (h *history) confirm(total int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.keepLast(h.total - total)
}

// clear is for a new session, which repeats nothing of the last.
func (h *history) clear() {
	if len(h.Unconfirmed) > 0 {
		h.confirm(h.total)
		h.save()
	}
}

func (h *history) hear(at time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Heard = at
}

// save only logs a failure, since a full disk must not keep the log from deleting.
func (h *history) save() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.Version = historyVersion
	if err := folder.ReplaceJSON(h.env.Dir, historyFile, h.savedHistory); err != nil {
		h.env.Logger.Warn("cannot note which messages the broker may repeat", "error", err)
	}
}
