package input

import (
	"slices"

	"github.com/sluice-rules/sluice/codecs"
)

type compression struct {
	name       string
	extensions []string
	// starts reports whether the bytes so far agree with the magic number.
	starts     func(head []byte) bool
	magicBytes int
}

var compressions = []compression{
	{
		name: "gzip", extensions: []string{".gz", ".gzip"}, magicBytes: 3,
		starts: func(head []byte) bool { return agrees(head, "\x1f\x8b\x08") },
	},
	{
		name: "zstd", extensions: []string{".zst", ".zstd"}, magicBytes: 4,
		// The second is a skippable frame, with which parallel compressors start.
		starts: func(head []byte) bool {
			return agrees(head, "\x28\xb5\x2f\xfd") || head[0]&0xf0 == 0x50 && agrees(head[1:], "\x2a\x4d\x18")
		},
	},
}

// Compressions lists the compressions that this build undoes.
func Compressions() []string {
	var names []string
	for _, c := range compressions {
		names = append(names, c.name)
	}
	return names
}

func agrees(head []byte, magic string) bool {
	n := min(len(head), len(magic))
	return string(head[:n]) == magic[:n]
}

// unpack returns the content of a compressed stream, or nil if it is not compressed.
func unpack(in *peeker) codecs.Decompressed {
	head := in.peek(func(head []byte) bool {
		return !slices.ContainsFunc(compressions, func(c compression) bool { return len(head) < c.magicBytes && c.starts(head) })
	})
	for _, c := range compressions {
		if len(head) >= c.magicBytes && c.starts(head) {
			return codecs.Decompress(c.name, in)
		}
	}
	return nil
}
