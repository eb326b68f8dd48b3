package push

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/folder"
	"github.com/sluice-rules/sluice/pipeline/internal/note"
)

const (
	// boundsFile notes the offsets from which and up to which the log must hold messages.
	boundsFile = "bounds"
	// gapSuffix names an empty file that says that the messages before a segment are known to be lost.
	gapSuffix = ".gap"
)

// saveBounds notes that the log starts no earlier than first, and reaches end.
func (l *Log) saveBounds(first, end int64) {
	l.noting.Lock()
	defer l.noting.Unlock()
	l.first, l.end = max(l.first, first), max(l.end, end)
	note.Write(filepath.Join(l.env.Dir, boundsFile), l.first, l.end)
}

// Damage says why the log takes and gives nothing until [Log.Recover], or is nil.
func (l *Log) Damage() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.damage
}

// setDamage keeps the first cause, and returns the refusal.
func (l *Log) setDamage(cause error) error {
	l.mu.Lock()
	known := l.damage != nil
	if !known {
		l.damage = apierror.Errorf(apierror.Unavailable, "the log of stream %q is damaged: %v. The admin can restore a backup, or run "+
			"\"sluice tenant recover %s\" to go on with the events that can still be read", l.env.Owner, cause, l.env.Tenant)
	}
	damage := l.damage
	l.mu.Unlock()
	if !known {
		l.env.Logger.Error("a stream is stopped", "error", damage)
	}
	return damage
}

// Expect implements [connect.Verifier]. A log that ends before a saved position has
// lost events, and would give their offsets to new ones.
func (l *Log) Expect(jobs map[string]connect.Saved) {
	reached := connect.Furthest(jobs)
	l.noting.Lock()
	l.end = max(l.end, reached)
	l.noting.Unlock()
	if end := l.End(); reached > end {
		_ = l.setDamage(fmt.Errorf("it ends at offset %d, but a job has read up to %d", end, reached))
	}
}

// Recover makes a damaged log usable. It keeps every record that can be read, and a
// copy of each damaged segment. Readers report the offsets that are missing as lost.
func (l *Log) Recover() error {
	resume := l.Pause()
	defer resume()
	if l.Damage() == nil {
		return nil
	}
	if l.file != nil {
		_ = l.file.Close() // All that was acknowledged is synced.
	}
	l.file, l.leftover = nil, false
	if err := l.salvage(); err != nil {
		return folder.Cause(err)
	}
	l.mu.Lock()
	mended := &Log{env: l.env, maxBytes: l.maxBytes}
	l.mu.Unlock()
	if err := mended.load(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return errClosed
	}
	l.env.Disk.Add(mended.stored() - l.stored())
	l.segments, l.floor, l.finished, l.damage = mended.segments, mended.floor, mended.finished, nil
	return nil
}

// salvage leaves whole segments that reach the noted end, with each gap marked. It can be repeated after a crash.
func (l *Log) salvage() error {
	firsts, err := l.list()
	if err == nil {
		err = folder.Make(l.env.Dir)
	}
	if err != nil {
		return err
	}
	end := l.first
	add := func(r run) error {
		s := &segment{first: r.first}
		if r.first > end {
			if err := writeDurably(l.path(s)+gapSuffix, nil); err != nil {
				return err
			}
		}
		end = r.end
		if r.stored {
			return nil
		}
		return writeDurably(l.path(s), r.data)
	}
	for i, first := range firsts {
		path, limit := l.path(&segment{first: first}), int64(math.MaxInt64)
		if i+1 < len(firsts) {
			limit = firsts[i+1]
		}
		data, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		runs := readableRuns(data, first, limit)
		runs[0].stored = len(runs[0].data) == len(data)
		if !runs[0].stored {
			if err := writeDurably(path+folder.DamagedSuffix(), data); err != nil {
				return err
			}
		}
		// The first run takes the place of the segment, so the others must be safe before it.
		for j := range runs[1:] {
			later := &runs[j+1]
			later.stored = true
			if err := writeDurably(l.path(&segment{first: later.first}), later.data); err != nil {
				return err
			}
		}
		for _, r := range runs {
			if err := add(r); err != nil {
				return err
			}
		}
	}
	if end < l.end || len(firsts) == 0 {
		return add(run{first: l.end, end: l.end})
	}
	return nil
}

// run is records that follow each other, from the offset first up to end.
type run struct {
	first, end int64
	data       []byte
	stored     bool
}

// readableRuns finds the sound records of a segment below the offset limit. The first run starts at first, and may be empty.
func readableRuns(data []byte, first, limit int64) []run {
	runs := []run{{first: first, end: first}}
	for len(data) >= headerBytes {
		last := &runs[len(runs)-1]
		rec, err := readRecord(bytes.NewReader(data), int64(len(data)), int64(order.Uint64(data[12:])))
		if err != nil || rec.first < last.end || rec.first > limit-rec.count {
			next := bytes.Index(data[1:], []byte(magic))
			if next < 0 {
				break
			}
			data = data[1+next:]
			continue
		}
		if rec.first == last.end {
			last.data, last.end = append(last.data, data[:rec.size]...), rec.first+rec.count
		} else {
			runs = append(runs, run{first: rec.first, end: rec.first + rec.count, data: slices.Clone(data[:rec.size])})
		}
		data = data[rec.size:]
	}
	return runs
}

func (l *Log) followsGap(first int64) bool {
	_, err := os.Stat(l.path(&segment{first: first}) + gapSuffix)
	return !errors.Is(err, fs.ErrNotExist)
}

func writeDurably(path string, data []byte) error {
	return folder.Replace(filepath.Dir(path), filepath.Base(path), data)
}
