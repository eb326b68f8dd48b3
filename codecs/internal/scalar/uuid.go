package scalar

import "encoding/hex"

// The lengths of a UUID as it is stored and as text.
const (
	UUIDBytes     = 16
	UUIDTextBytes = 36
)

// AppendUUID appends the usual text of a stored UUID.
func AppendUUID(dst, id []byte) []byte {
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10]} {
		dst = append(hex.AppendEncode(dst, group), '-')
	}
	return hex.AppendEncode(dst, id[10:UUIDBytes])
}
