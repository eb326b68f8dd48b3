package fanout_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/codecs/json"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/suite"
	"github.com/sluice-rules/sluice/pipeline/output"
	"github.com/sluice-rules/sluice/pipeline/server/internal/fanout"
)

// sender is a job with a memory sink, and that sink as a [connect.Output].
type sender struct {
	pipeline.Sink
	t    *testing.T
	job  blocker
	pool *fanout.Pool
}

func newSender(t *testing.T, topics *fanout.Topics, format codecs.Format, condition string, definition connect.SinkDefinition) *sender {
	sink, err := topics.Output("out", definition)
	must(t, err)
	return &sender{sink.(pipeline.Sink), t, newBlocker(t, condition), fanout.NewPool(format, nil)}
}

func (s *sender) Open(context.Context) (connect.Writer, error) { return s, nil }

func (s *sender) Close() error { return nil }

func (s *sender) encode(raw *codecs.Chunk) *pipeline.Output {
	out := new(pipeline.Output)
	encoder, err := s.NewEncoder(s.job.rules, nil)
	if err == nil {
		err = s.job.decide(s.pool.Share(raw), func(b *pipeline.Batch) error { return encoder.Encode(b, out) })
	}
	if err != nil {
		s.t.Error(err)
	}
	return out
}

func (s *sender) batch(messages [][]byte) *pipeline.Output {
	return s.encode(&codecs.Chunk{Messages: messages, Metadata: make([]codecs.Metadata, len(messages))})
}

// values returns a field of each record of a delivery, or the records themselves.
func values(d *pipeline.Work, field string) (all [][]byte, _ error) {
	decoder, err := fanout.Decisions.NewDecoder(codecs.Request{Views: arrow.NewSchema(nil, nil), Keep: []string{field}})
	if err != nil {
		return nil, err
	}
	batch, err := decoder.Decode(context.Background(), d.Chunk)
	for row := 0; err == nil && row < len(d.Chunk.Messages); row++ {
		var value []byte
		if field == "" {
			value, err = batch.Rows.AppendJSON(nil, row)
		} else {
			value, err = batch.Rows.AppendKept(nil, row, 0)
		}
		all = append(all, value)
	}
	return all, err
}

func subscribe(t *testing.T, topics *fanout.Topics, filter string) (connect.Input, connect.Reader) {
	input, err := topics.Input(filter)
	must(t, err)
	reader, err := input.Open(t.Context(), "", nil)
	must(t, err)
	return input, reader
}

func next(t *testing.T, reader connect.Reader) *pipeline.Work {
	d, err := reader.Next(t.Context())
	must(t, err)
	return d
}

var everything = connect.SinkDefinition{Topic: "a/b", Options: output.Options{Keep: []string{"*"}}}

func TestASubscriberGetsTheRowsThatTheSenderDecided(t *testing.T) {
	topics := new(fanout.Topics)
	s := newSender(t, topics, json.Format{}, "n > 0", everything)
	_, reader := subscribe(t, topics, "#")
	s.Write(t.Context(), s.encode(chunkOf(`{"a":[{"n":1}]}`, `{"b":[{"m":1}]}`, `{"n":1,"m":2}`)), func(error) {})
	chunk := fanout.NewPool(fanout.Decisions, nil).Share(next(t, reader).Chunk)
	newBlocker(t, "event.m > 0").expect(t, chunk, false, true)
}

func TestMemoryAsASource(t *testing.T) {
	suite.Input(t, func(t *testing.T) suite.Source {
		topics := new(fanout.Topics)
		s := newSender(t, topics, json.Format{}, "n > 0", everything)
		return suite.Source{
			New: func() (connect.Input, error) { return topics.Input("a/+") },
			Put: func(messages [][]byte) error {
				for some := range slices.Chunk(messages, connect.MaxMessages) {
					s.Write(t.Context(), s.batch(some), func(error) {})
				}
				return nil
			},
			Contents: func(d *pipeline.Work) ([][]byte, error) { return values(d, "event") },
			Volatile: true,
		}
	})
}

func TestMemoryAsASink(t *testing.T) {
	suite.Output(t, func(t *testing.T) suite.Destination {
		topics := new(fanout.Topics)
		s := newSender(t, topics, json.Format{}, "n > 0", everything)
		_, reader := subscribe(t, topics, "#")
		var mu sync.Mutex
		var received [][]byte
		go func() {
			for d, err := reader.Next(t.Context()); err == nil; d, err = reader.Next(t.Context()) {
				events, _ := values(d, "event")
				mu.Lock()
				received = append(received, events...)
				mu.Unlock()
				_ = reader.Ack(d)
			}
		}()
		return suite.Destination{
			Output: s, Batch: s.batch,
			Received: func() ([][]byte, error) {
				mu.Lock()
				defer mu.Unlock()
				return slices.Clone(received), nil
			},
			Interrupt: func() func() {
				mu.Lock()
				return mu.Unlock
			},
		}
	})
}

func TestASubscriberReadsTheSendersColumns(t *testing.T) {
	topics, format := new(fanout.Topics), new(counting)
	s := newSender(t, topics, format, "amount > 10", connect.SinkDefinition{Topic: "t", Options: output.Options{Only: []string{"block"}, Keep: []string{"card", "id"}, MatchedRules: true}})
	_, reader := subscribe(t, topics, "t")
	pool := fanout.NewPool(fanout.Decisions, nil)
	second := newBlocker(t, "decision = 'BLOCK' AND matched_rules = 'r' AND score = 10 AND event.card.bin = 42")
	snoop := newBlocker(t, "event.amount > 0")
	for round, want := range []int64{2, 1} {
		before := format.decodings.Load()
		s.Write(t.Context(), s.encode(chunkOf(
			`{"id":1,"amount":1,"card":{"bin":42}}`, `{"id":2,"amount":20,"card":{"bin":7}}`, `{`, `{"id":9007199254740993,"amount":30,"card":{"bin":"42"}}`,
		)), func(error) {})
		d := next(t, reader)
		chunk := pool.Share(d.Chunk)
		second.expect(t, chunk, false, true)
		snoop.expect(t, chunk, false, false)
		if got := format.decodings.Load() - before; got != want {
			t.Errorf("round %d took %d decodings", round, got)
		}
		records, err := values(d, "")
		must(t, err)
		const want = `{"matched":true,"decision":"BLOCK","score":10,"risk_band":"HIGH","winning_rule_id":"r","matched_rules":["r"],"event":{"card":{"bin":"42"},"id":9007199254740993}}`
		if string(records[1]) != want {
			t.Errorf("got %s", records[1])
		}
	}
}

func TestASubscriberReadsTheSendersCaveats(t *testing.T) {
	topics := new(fanout.Topics)
	s := newSender(t, topics, json.Format{}, "amount > 10", connect.SinkDefinition{Topic: "t", Options: output.Options{Only: []string{"approve"}}})
	_, reader := subscribe(t, topics, "t")
	s.Write(t.Context(), s.encode(chunkOf(`{"amount":20}`, `{"amount":1}`, `{"amount":"much"}`)), func(error) {})
	d := next(t, reader)
	chunk := fanout.NewPool(fanout.Decisions, nil).Share(d.Chunk)
	newBlocker(t, "mismatched_fields = 'amount' AND failed_rules IS NULL").expect(t, chunk, false, true)
	records, err := values(d, "")
	must(t, err)
	const clean = `{"matched":false,"decision":"APPROVE","score":0,"risk_band":"LOW","winning_rule_id":null`
	if string(records[0]) != clean+"}" || string(records[1]) != clean+`,"mismatched_fields":["amount"]}` {
		t.Errorf("got %s", records)
	}
}

func TestASenderWaitsForEverySubscriberThatIsToRun(t *testing.T) {
	topics := new(fanout.Topics)
	s := newSender(t, topics, json.Format{}, "n > 0", everything)
	_, quick := subscribe(t, topics, "a/#")
	input, slow := subscribe(t, topics, "+/b")
	confirmed := make(chan error, 1)
	send := func() {
		s.Write(t.Context(), s.encode(chunkOf(`{"n":1}`, `{"n":2}`)), func(err error) { confirmed <- err })
		must(t, quick.Ack(next(t, quick)))
	}
	send()
	if len(confirmed) > 0 {
		t.Fatal("confirmed before the second subscriber had finished")
	}
	input.Demand(connect.Demand{})
	must(t, <-confirmed)
	send()
	must(t, <-confirmed)

	input.Demand(connect.Demand{Wanted: true})
	send()
	if d := next(t, slow); d.Gap == nil || d.Gap.Messages != 4 {
		t.Errorf("after a stop: %+v", d)
	}
	must(t, input.Close(false))
	if <-confirmed == nil {
		t.Error("what a closed stream had not finished was confirmed")
	}
}

func TestASenderThatGivesUpWithdrawsAllItsBatchesAtOnce(t *testing.T) {
	topics := new(fanout.Topics)
	s := newSender(t, topics, json.Format{}, "n > 0", everything)
	_, reader := subscribe(t, topics, "#")
	ctx, giveUp := context.WithCancel(t.Context())
	for range 100 {
		s.Write(ctx, s.encode(chunkOf(`{"n":1}`)), func(error) {})
	}
	giveUp()
	if d, err := reader.Next(ctx); err == nil {
		t.Errorf("a batch that was given up is delivered: %+v", d)
	}
}
