package flow

import (
	"encoding/base64"
	"encoding/binary"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
)

// trail holds, in order, the IDs of the last messages that a job with windows has had.
// It only grows at its end and shrinks at its start, so each step keeps its own without a copy.
type trail []uint64

// repeats counts the messages at the start of a delivery that the job has had. They
// must agree with the trail for as long as both last, and otherwise all count as new.
func (t trail) repeats(d *connect.Delivery) int {
	if !d.Repeat {
		return 0
	}
	at := slices.Index(t, d.IDs[0])
	if n := min(len(t)-at, len(d.IDs)); at >= 0 && slices.Equal(t[at:at+n], d.IDs[:n]) {
		return n
	}
	return 0
}

// extend adds what is new in a delivery, and forgets what cannot come again.
func (t trail) extend(d *connect.Delivery, had int) trail {
	if had == len(d.IDs) {
		return t
	}
	t = append(t, d.IDs[had:]...)
	return t[len(t)-int(min(int64(len(t)), d.End-d.Settled, connect.MaxIDs)):]
}

// MarshalText takes half the room of a list of numbers.
func (t trail) MarshalText() ([]byte, error) {
	data, err := binary.Append(nil, binary.BigEndian, []uint64(t))
	return base64.StdEncoding.AppendEncode(nil, data), err
}

// UnmarshalText undoes MarshalText.
func (t *trail) UnmarshalText(text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	*t = make(trail, len(data)/8)
	_, err = binary.Decode(data, binary.BigEndian, []uint64(*t))
	return err
}

// repeatsUnseen says that the source can repeat messages which pass for new ones.
// But for a memory topic, that is known only while it is read.
func (in *input) repeatsUnseen() bool {
	if d := in.feed; d != nil && d.open {
		return !d.replays && (d.recogniser == nil || !d.recogniser.Recognises())
	}
	return in.stream.Borrowed
}
