package push

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
)

var someEntries = []Entry{
	{Time: time.Unix(1, 2), Key: []byte("a/b"), Payload: []byte("{}"), Receipt: 7, Headers: []codecs.Header{{Name: "unit", Value: []byte("°C")}}},
	{Time: time.Unix(5, 0), Key: []byte{}, Gap: &pipeline.Gap{Reason: "down", To: time.Unix(5, 0), From: time.Unix(3, 0), Messages: 2}},
	{Time: time.Unix(6, 0), Key: []byte("c"), Payload: []byte{}},
}

func TestEntriesComeBackAfterARestart(t *testing.T) {
	env := newEnv(t, new(suite.Disk))
	l := openLog(t, env, 0)
	check(t, l.StartAt(40))
	check(t, l.AppendEntries(someEntries))
	check(t, l.Close(false))

	l = openLog(t, env, 0)
	var scanned []Entry
	check(t, l.Scan(0, func(e Entry) { scanned = append(scanned, e) }))
	if !reflect.DeepEqual(scanned, someEntries) {
		t.Errorf("scanned %+v", scanned)
	}
	r, err := l.Open(t.Context(), "", nil)
	check(t, err)
	defer r.Close()
	var got [3]*pipeline.Work
	for i := range got {
		got[i], err = r.Next(t.Context())
		check(t, err)
	}
	first, gap := someEntries[0], got[1]
	if want := []codecs.Metadata{{Offset: 40, Time: first.Time, Key: first.Key, Headers: first.Headers}}; !reflect.DeepEqual(got[0].Chunk.Metadata, want) {
		t.Errorf("the metadata is %+v", got[0].Chunk.Metadata)
	}
	if gap.Gap.Reason != "down" || gap.Gap.Messages != 2 || gap.Gap.From.Unix() != 3 || gap.Gap.To.Unix() != 5 || gap.Position != 42 || got[2].Position != 43 {
		t.Errorf("the gap is %+v, and the next delivery ends at %d", gap, got[2].Position)
	}
}

func FuzzParseEntry(f *testing.F) {
	for _, e := range someEntries {
		f.Add(e.append(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := parseEntry(data)
		if err != nil {
			return
		}
		again, err := parseEntry(e.append(nil))
		if err != nil || !bytes.Equal(again.append(nil), e.append(nil)) {
			t.Fatalf("%+v comes back as %+v (%v)", e, again, err)
		}
	})
}
