package stream

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline"
	"github.com/sluice-rules/sluice/pipeline/internal/words"
)

const (
	slotBits = 19
	slotMask = 1<<slotBits - 1
)

// splits finds entities whose records are counted in more than one partition. Of the
// partitions of other processes it sees only the cause: an entity that does not follow
// the message key. It remembers the last entity of each slot, so it can miss a
// split, and with a hash of 63 bits it does not invent one. A nil one finds nothing.
type splits struct {
	seed  maphash.Seed
	slots func() *[1 << slotBits]slot

	mu             sync.Mutex
	split, unkeyed map[string]int64
}

// slot has, in each word, the rest of an entity's hash and a short hash of where it was seen.
type slot struct{ partition, key atomic.Uint64 }

func newSplits() *splits {
	return &splits{
		seed: maphash.MakeSeed(), split: map[string]int64{}, unkeyed: map[string]int64{},
		slots: sync.OnceValue(func() *[1 << slotBits]slot { return new([1 << slotBits]slot) }),
	}
}

// NewEncoder implements [pipeline.Sink]. Its encoders show each batch to the outlet's splits.
func (o *outlet) NewEncoder(rules *host.Ruleset, kept []string) (pipeline.Encoder, error) {
	encoder, err := o.Messages.NewEncoder(rules, kept)
	if o.splits == nil || err != nil || len(rules.Windows()) == 0 {
		return encoder, err
	}
	return &watcher{encoder, o.splits, rules.Windows()}, nil
}

type watcher struct {
	pipeline.Encoder
	*splits
	windows []host.Window
}

func (w *watcher) Encode(b *pipeline.Batch, out *pipeline.Output) error {
	if b.Records == 0 {
		return w.Encoder.Encode(b, out)
	}
	slots := w.slots()
	partition := maphash.String(w.seed, b.Work.Origin) + uint64(b.Work.Partition)
	for i, window := range w.windows {
		if slices.ContainsFunc(w.windows[:i], func(earlier host.Window) bool { return slices.Equal(earlier.Entity, window.Entity) }) {
			continue
		}
		name := entityName(window)
		salt := maphash.String(w.seed, name)
		var split, unkeyed int64
		for row, hash := range b.Result.Entities(i) {
			if hash == 0 {
				continue
			}
			hash = (hash ^ salt) >> 1
			slot, key := &slots[hash&slotMask], b.Work.Chunk.Metadata[b.Rows.Place(row).Message].Key
			if moved(&slot.partition, hash, partition) {
				split++
			}
			if key == nil || moved(&slot.key, hash, maphash.Bytes(w.seed, key)) {
				unkeyed++
			}
		}
		w.mu.Lock()
		w.split[name] += split
		w.unkeyed[name] += unkeyed
		w.mu.Unlock()
	}
	return w.Encoder.Encode(b, out)
}

// moved stores an entity's place, and reports whether it was last seen in another.
func moved(word *atomic.Uint64, entity, place uint64) bool {
	now := entity&^slotMask | place&slotMask
	was := word.Swap(now)
	return was != now && was&^slotMask == now&^slotMask
}

func (s *splits) counts() (split, unkeyed map[string]int64) {
	if s == nil {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.split), maps.Clone(s.unkeyed)
}

func (s *splits) findings() (findings []words.Finding) {
	add := func(kind, format string, counts map[string]int64) {
		for name, n := range counts {
			if n > 0 {
				text := fmt.Sprintf(format, name, words.Plural(n, "record")) + "; key the topic by it, or use --window-scope process"
				findings = append(findings, words.Finding{Kind: kind, Name: name, Count: n, Text: text})
			}
		}
	}
	split, unkeyed := s.counts()
	add("window_split", "WARNING: windows by %s count too little: %s had an entity that was last seen in another partition", split)
	add("window_unkeyed", "WARNING: windows by %s may count too little: %s had no message key, or another than their entity had before", unkeyed)
	return findings
}
