package pipeline

import (
	"testing"
	"time"
)

// Journals hold these bytes, so they must stay readable.
const storedOpener = "\x01\x0e\x04\x02\x00\x04in\x06\x02\x02\x54\xd0\x0f\x02k\x04id\x06\"a\""

func TestAStoredOpenerIsRead(t *testing.T) {
	records := &openers{data: []byte(storedOpener), starts: []int{0, len(storedOpener)}, keep: []string{"added", "id"}}
	o := records.at(0)
	if o.Row != 7 || o.BatchRow != 2 || o.Topic != "in" || o.Partition != 3 || o.Index != 1 ||
		o.metadata.Offset != 42 || o.metadata.Time.UnixMilli() != 1000 || string(o.metadata.Key) != "k" {
		t.Errorf("got %+v", o)
	}
	for field, want := range []string{"null", `"a"`} {
		if got, _ := records.AppendKept(nil, 0, field); string(got) != want {
			t.Errorf("%s is %s, want %s", records.keep[field], got, want)
		}
	}
}

func FuzzOpener(f *testing.F) {
	f.Add([]byte(storedOpener))
	f.Fuzz(func(t *testing.T, data []byte) {
		records := &openers{data: data, starts: []int{0, len(data)}, keep: []string{"id"}}
		if event, err := records.AppendJSON(nil, 0); err != nil || len(event) == 0 {
			t.Errorf("got %q, %v", event, err)
		}
		_, _ = records.AppendKept(nil, 0, 0) // It must not panic.
	})
}

func TestAnOutageIsNoIdleTime(t *testing.T) {
	now := time.Now()
	clock := IdleClock{Idle: time.Second, looked: now.Add(-time.Hour)}
	if _, ok := clock.CaughtUp(now.Add(-time.Minute)); ok {
		t.Error("time passes for a stream that is a minute behind")
	}
	// Moments in the future keep the test from depending on its own speed.
	clock.CaughtUp(now.Add(time.Hour))
	if passage, _ := clock.CaughtUp(now.Add(time.Hour + IdlePace)); passage.Idle != time.Second+IdlePace {
		t.Errorf("the stream has been idle for %v", passage.Idle)
	}
}
