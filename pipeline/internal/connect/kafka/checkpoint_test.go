//go:build cgo && !nokafka

package kafka

import (
	"testing"

	"github.com/sluice-rules/sluice/pipeline/internal/replay"
)

func TestTheMetadataOfEachVersionIsRead(t *testing.T) {
	for metadata, want := range map[string]checkpoint{
		"sluice.windows.v1 from=5":                 {offset: 9, windows: replay.Start{From: 5}, windowed: true},
		"sluice.v2 topic=id":                       {offset: 9, topicID: "id"},
		"sluice.v2 topic=id from=5 forgotten=-170": {offset: 9, topicID: "id", windows: replay.Start{From: 5, Forgotten: -170, Forgot: true}, windowed: true},
		"sluice.v9 topic=id from=5":                {offset: 9},
		"":                                         {offset: 9},
	} {
		got := readCheckpoint(9, metadata)
		if got != want || got.topicID != "" && got.metadata() != metadata {
			t.Errorf("%q gives %+v, which is stored as %q", metadata, got, got.metadata())
		}
	}
}

func FuzzCheckpoint(f *testing.F) {
	f.Add("sluice.v2 topic=id from=5 forgotten=3", int64(9))
	f.Add("sluice.v2 topic= from=10", int64(9))
	f.Add("sluice.windows.v1 from=-2", int64(9))
	f.Fuzz(func(t *testing.T, metadata string, offset int64) {
		c := readCheckpoint(offset, metadata)
		again := readCheckpoint(offset, c.metadata())
		if c.windowed && (c.windows.From < 0 || c.windows.From > offset || again.windows.From != c.windows.From) || again.topicID != c.topicID {
			t.Errorf("%q at offset %d gives %+v", metadata, offset, c)
		}
	})
}
