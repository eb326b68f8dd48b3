package job

import (
	"encoding/base64"
	"encoding/binary"
	"slices"
	"sort"

	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// maxSenders bounds the senders that a job remembers. The sender that has been silent for longest is forgotten.
const maxSenders = 4096

// senderRanks holds how far a job with windows has had each sender of a memory stream, the
// latest last. It is replaced, never changed, so each step keeps its own.
type senderRanks []senderRank

type senderRank struct {
	Sender uint64
	Last   fanout.Rank
}

func (t senderRanks) find(sender uint64) int {
	return slices.IndexFunc(t, func(r senderRank) bool { return r.Sender == sender })
}

// repeats counts the messages at the start of a delivery that the job has had.
func (t senderRanks) repeats(sender uint64, ranks []fanout.Rank) int {
	i := t.find(sender)
	if i < 0 {
		return 0
	}
	return sort.Search(len(ranks), func(n int) bool { return ranks[n].After(t[i].Last) })
}

// extend adds what is new in a delivery.
func (t senderRanks) extend(sender uint64, ranks []fanout.Rank) senderRanks {
	if len(ranks) == 0 {
		return t
	}
	latest := senderRanks{{sender, ranks[len(ranks)-1]}}
	if i := t.find(sender); i >= 0 {
		return slices.Concat(t[:i], t[i+1:], latest)
	}
	return slices.Concat(t[max(0, len(t)+1-maxSenders):], latest)
}

// MarshalText takes half the room of a list of numbers.
func (t senderRanks) MarshalText() ([]byte, error) {
	data, err := binary.Append(nil, binary.BigEndian, []senderRank(t))
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText undoes MarshalText.
func (t *senderRanks) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	*t = make(senderRanks, len(data)/binary.Size(senderRank{}))
	_, err = binary.Decode(data, binary.BigEndian, []senderRank(*t))
	return err
}
