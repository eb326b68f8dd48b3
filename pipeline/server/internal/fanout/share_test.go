package fanout_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// counting is JSON that counts its decodings, and refuses to read the field "refused". It fails on "encrypted" only when it decodes.
type counting struct {
	json.Format
	decodings atomic.Int64
}

type countingDecoder struct {
	codecs.Decoder
	format    *counting
	encrypted bool
}

func (c *counting) NewDecoder(request codecs.Request) (codecs.Decoder, error) {
	if request.Views.HasField("refused") {
		return nil, errors.New("refused")
	}
	decoder, err := c.Format.NewDecoder(request)
	return countingDecoder{decoder, c, request.Views.HasField("encrypted")}, err
}

func (d countingDecoder) Decode(ctx context.Context, chunk *codecs.Chunk) (*codecs.Batch, error) {
	d.format.decodings.Add(1)
	if d.encrypted {
		return nil, errors.New("encrypted")
	}
	return d.Decoder.Decode(ctx, chunk)
}

// blocker is a runner that blocks what an SQL condition matches.
type blocker struct {
	*pipeline.Runner
	rules *host.Ruleset
}

func newBlocker(t *testing.T, condition string) blocker {
	path := filepath.Join(t.TempDir(), "rules.yaml")
	must(t, os.WriteFile(path, fmt.Appendf(nil, "rules: [{id: r, action: block, conditions: {sql: %q}}]", condition), 0o600))
	rules, err := host.Load(path, host.Options{})
	must(t, err)
	runner := pipeline.NewRunner(pipeline.Config{Rules: func() *host.Ruleset { return rules }})
	t.Cleanup(func() { must(t, runner.Close()) })
	return blocker{runner, rules}
}

func (b blocker) decide(chunk *fanout.Chunk, use func(*pipeline.Batch) error) error {
	return b.Decide(context.Background(), &pipeline.Work{Chunk: chunk.Lend(0), Format: fanout.Lent, Domain: new(pipeline.Domain)}, use)
}

func (b blocker) expect(t *testing.T, chunk *fanout.Chunk, want ...bool) {
	t.Helper()
	var got []bool
	must(t, b.decide(chunk, func(batch *pipeline.Batch) error {
		for row := range batch.Result.Len() {
			got = append(got, batch.Result.Decision(row).Matched)
		}
		return nil
	}))
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func chunkOf(messages ...string) *codecs.Chunk {
	chunk := &codecs.Chunk{Metadata: make([]codecs.Metadata, len(messages))}
	for _, m := range messages {
		chunk.Messages = append(chunk.Messages, []byte(m))
	}
	return chunk
}

func TestOnlyARunnersOwnRulesMakeAWrapper(t *testing.T) {
	pool := fanout.NewPool(json.Format{}, nil)
	amounts, countries := newBlocker(t, "amount > 1"), newBlocker(t, "country = 'SE'")
	prices := newBlocker(t, "items[].amount > 1")
	for _, others := range []blocker{countries, prices, countries} {
		chunk := pool.Share(chunkOf(`{"amount":5,"country":"SE"}`, `{"items":[{"amount":5}]}`))
		amounts.expect(t, chunk, true)
		others.expect(t, chunk, others == countries, others == prices)
		amounts.expect(t, chunk, true)
		chunk.Release()
	}
}

func TestAChunkIsDecodedOnceForTheUnion(t *testing.T) {
	format := new(counting)
	pool := fanout.NewPool(format, nil)
	a, b, spoiler := newBlocker(t, "a > 1"), newBlocker(t, "any_match(items, x -> x.n = 2)"), newBlocker(t, "refused > 1")
	released := 0
	round := func() int64 {
		before, raw := format.decodings.Load(), chunkOf(`{"a":2,"items":[{"n":1}]}`, `{"a":0,"items":[{"n":2}]}`)
		raw.OnRelease = func() { released++ }
		chunk := pool.Share(raw)
		defer chunk.Release()
		a.expect(t, chunk, true, false)
		if spoiler.decide(chunk, nil) == nil {
			t.Error("a request that the format refuses was served")
		}
		b.expect(t, chunk, false, true)
		return format.decodings.Load() - before
	}
	if got := []int64{round(), round(), round()}; !slices.Equal(got, []int64{2, 1, 1}) || released != 3 {
		t.Errorf("decodings %v, releases %d", got, released)
	}

	whole := pool.Share(chunkOf(`{"a":2}`, `{"a":0}`, `{"a":3}`))
	rest := whole.Only([]int{1, 2})
	whole.Release()
	a.expect(t, rest, false, true)
	rest.Release()
}

func TestFiltersMatchWholeLevels(t *testing.T) {
	for _, c := range []struct {
		filter, topic string
		want          bool
	}{
		{"a/+", "a/b", true}, {"a/+", "xa/b/c", false}, {"a/+", "a/b/c", false}, {"a/+", "a", false},
		{"a/#", "a", true}, {"a/#", "a/b/c", true}, {"a/#", "ab", false}, {"+/b", "/b", true}, {"#", "a", true}, {"a", "a/b", false},
	} {
		if connect.Matches(c.filter, c.topic) != c.want {
			t.Errorf("%+v", c)
		}
	}
	for _, filter := range []string{"", "a/#/b", "a+", "a/b#"} {
		if _, err := new(fanout.Topics).Input(filter); err == nil {
			t.Errorf("the filter %q was taken", filter)
		}
	}
}

func TestAFieldThatCannotBeDecodedFailsOnlyItsReader(t *testing.T) {
	format := new(counting)
	pool, sound, failing := fanout.NewPool(format, nil), newBlocker(t, "a > 1"), newBlocker(t, "encrypted > 1")
	for range 3 {
		chunk := pool.Share(&codecs.Chunk{Messages: [][]byte{[]byte(`{"a":2}`)}, Metadata: make([]codecs.Metadata, 1)})
		if err := failing.decide(chunk, func(*pipeline.Batch) error { return nil }); err == nil {
			t.Error("the encrypted field was read")
		}
		before := format.decodings.Load()
		sound.expect(t, chunk, true)
		if n := format.decodings.Load() - before; n != 1 {
			t.Errorf("the other runner needed %d decodings", n)
		}
		chunk.Release()
	}
	chunk := pool.Share(&codecs.Chunk{Messages: [][]byte{[]byte(`{"a":2}`)}, Metadata: make([]codecs.Metadata, 1)})
	defer chunk.Release()
	if err := failing.decide(chunk, func(*pipeline.Batch) error { return nil }); err == nil {
		t.Error("the encrypted field was read")
	}
	newBlocker(t, "1 = 1").expect(t, chunk, true)
}
