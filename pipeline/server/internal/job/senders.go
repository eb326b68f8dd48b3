package job

import (
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// maxSenders bounds the senders that a job remembers. The sender that has been silent for longest is forgotten.
const maxSenders = 4096

// maxTimers bounds the timers that it remembers beside them.
const maxTimers = 1024

// senderRanks holds how far a job with windows has had each sender of a memory stream, the
// latest last. It is replaced, never changed, so each step keeps its own.
type senderRanks []fanout.SentRank

// extend adds a delivery's ranks, and lists the messages that the job has not had.
func (t senderRanks) extend(ranks []fanout.SentRank) (_ senderRanks, fresh []int) {
	t, fresh = slices.Clone(t), make([]int, 0, len(ranks))
	for message, rank := range ranks {
		at := len(t) - 1
		for at >= 0 && t[at].Sender != rank.Sender {
			at--
		}
		if at < 0 || rank.After(t[at].Rank) {
			t, fresh = append(slices.Delete(t, max(at, 0), at+1), rank), append(fresh, message)
		}
	}
	timers := 0
	for _, rank := range t {
		if rank.IsTimer() {
			timers++
		}
	}
	t = slices.DeleteFunc(t, func(rank fanout.SentRank) bool {
		if !rank.IsTimer() || timers <= maxTimers {
			return false
		}
		timers--
		return true
	})
	return t[max(0, len(t)-maxSenders-timers):], fresh
}

// MarshalText takes half the room of a list of numbers.
func (t senderRanks) MarshalText() ([]byte, error) {
	data, err := binary.Append(nil, binary.BigEndian, []fanout.SentRank(t))
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText undoes MarshalText.
func (t *senderRanks) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	*t = make(senderRanks, len(data)/binary.Size(fanout.SentRank{}))
	_, err = binary.Decode(data, binary.BigEndian, []fanout.SentRank(*t))
	return err
}
