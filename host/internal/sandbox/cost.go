package sandbox

import (
	"context"
	"math/bits"
	"slices"
	"time"
)

// Cost is what a function takes for a row, with the host's share.
type Cost struct {
	Function                string
	NanosPerRow, FuelPerRow float64
	Rows, Failed            int
}

// Measure times a function on batches of plausible values, through a Caller as
// a rule would. The time is that of the median batch. A batch in which rows fail
// is measured alone. The first is small, since failures can take milliseconds each.
func (m *Module) Measure(ctx context.Context, function int) (Cost, error) {
	const firstRows, batchRows, duration = 256, 8192, 200 * time.Millisecond
	f := &m.manifest.Functions[function]
	j := m.sampleJob(function, newSampler(false).rows(f, batchRows))
	need := slices.Repeat([]uint64{lowBits(64)}, words(batchRows))
	c := m.NewCaller()
	defer c.Close()

	cost := Cost{Function: f.Name}
	var times []time.Duration
	var total time.Duration
	rows := 0
	for batch := 0; total < duration && cost.Failed == 0; batch++ {
		rows = batchRows
		if batch == 0 {
			rows = firstRows
		}
		began := time.Now()
		c.NextBatch()
		if err := c.Call(ctx, function, j.args, rows, need, j.out); err != nil {
			return Cost{}, err
		}
		took := time.Since(began)
		for _, word := range j.out.Failed {
			cost.Failed += bits.OnesCount64(word)
		}
		// The first batch of each size only warms up.
		if batch > 1 || cost.Failed > 0 {
			times, total = append(times, took), total+took
		} else {
			c.fuel = 0
		}
	}
	slices.Sort(times)
	cost.Rows = len(times) * rows
	cost.NanosPerRow = float64(times[len(times)/2]) / float64(rows)
	cost.FuelPerRow = float64(c.fuel) / float64(cost.Rows)
	return cost, nil
}
