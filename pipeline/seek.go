package pipeline

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice-rules/sluice/codecs"
	"github.com/sluice-rules/sluice/host"
)

// Explain reads a source of one domain up to the record with a row number, and
// explains that record as a [Runner] would decide it. The records before it only
// fill the windows, within budget, which may be nil. Nothing is acknowledged.
func Explain(ctx context.Context, source Source, rules *host.Ruleset, row int64, budget *host.Budget) (_ *host.Explanation, _ Location, err error) {
	s := &seeker{
		rules: rules, shard: rules.NewShard(), state: host.NewState(budget), wanted: row,
		envelope: newEnvelope(rules.Views(), nil),
	}
	defer s.state.Clear()
	defer func() { err = errors.Join(err, s.shard.Close()) }()
	for s.found == nil {
		work, err := source.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil, Location{}, fmt.Errorf("there is no row %d: rows count from 0, and the input has %d", row, s.rows)
		} else if err != nil {
			return nil, Location{}, err
		}
		if err := s.take(ctx, work); err != nil {
			return nil, Location{}, fmt.Errorf("%s: %w", work.Origin, err)
		}
	}
	return s.found, s.at, nil
}

// seeker counts rows up to the wanted one, and then holds what it found.
type seeker struct {
	rules    *host.Ruleset
	shard    *host.Shard
	state    *host.State
	envelope envelope
	format   codecs.Format
	decoder  codecs.Decoder

	wanted, rows int64
	found        *host.Explanation
	at           Location
}

func (s *seeker) take(ctx context.Context, work *Work) (err error) {
	defer work.Chunk.Release()
	if s.format != work.Format {
		s.format = work.Format
		if s.decoder, err = s.format.NewDecoder(codecs.Request{Views: s.rules.Views()}); err != nil {
			return err
		}
	}
	decoded, err := s.decoder.Decode(ctx, work.Chunk)
	if err == nil {
		decoded, err = withFields(decoded, work.Fields, nil)
	}
	if err != nil {
		return err
	}
	record := s.wanted - s.rows
	s.rows += int64(decoded.Records())
	// index is the number of readable records before the wanted one.
	index := min(record, int64(decoded.Records()))
	for _, bad := range decoded.Bad {
		if int64(bad.Index) == record {
			s.found = &host.Explanation{Rejected: &host.Refusal{Code: bad.Code, Reason: bad.Reason}, Rules: []host.RuleExplanation{}}
			s.at = work.locate(bad.Place, s.wanted)
			return nil
		} else if int64(bad.Index) < record {
			index--
		}
	}

	columns := s.envelope.columns(decoded, work.Chunk.Metadata)
	defer columns.Release()
	step := host.Step{State: s.state, Times: s.envelope.times(decoded, work.Chunk.Metadata)}
	for row := 0; len(s.rules.Windows()) > 0 && row < int(decoded.Columns.NumRows()); row++ {
		step.Records = append(step.Records, s.wanted-record+int64(recordOf(row, decoded.Bad)))
	}
	if len(s.rules.Windows()) > 0 && index > 0 {
		earlier, replay := columns.NewSlice(0, index), host.Step{State: s.state, Replay: true, Records: step.Records[:index]}
		defer earlier.Release()
		if step.Times != nil {
			replay.Times = step.Times[:index]
		}
		if _, err := s.shard.EvaluateStep(ctx, earlier, replay); err != nil {
			return err
		}
	}
	if s.wanted >= s.rows {
		return nil
	}
	explainer := s.rules.NewExplainer()
	s.at = work.locate(decoded.Rows.Place(int(index)), s.wanted)
	s.found, err = explainer.Explain(ctx, columns, int(index), step)
	return errors.Join(err, explainer.Close())
}
