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
func (t trail) MarshalText() ([]byte, error) { return pack([]uint64(t)) }

// UnmarshalText undoes MarshalText.
func (t *trail) UnmarshalText(text []byte) (err error) {
	*t, err = unpack[uint64](text)
	return err
}

// pack gives values of a fixed size as text.
func pack[T any](values []T) ([]byte, error) {
	data, err := binary.Append(nil, binary.BigEndian, values)
	return base64.StdEncoding.AppendEncode(nil, data), err
}

func unpack[T any](text []byte) ([]T, error) {
	data, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(data)/binary.Size(new(T)))
	_, err = binary.Decode(data, binary.BigEndian, values)
	return values, err
}

// repeatsUnseen says that the source can repeat messages which pass for new ones.
// That is known only while it is read.
func (in *input) repeatsUnseen() bool {
	d := in.feed
	return d != nil && d.open && !d.replays && (d.recogniser == nil || !d.recogniser.Recognises())
}
