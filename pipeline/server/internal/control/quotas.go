package control

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/spec"
)

const (
	// maxQuota keeps sums and durations far from overflow.
	maxQuota, maxCompileMillis = 1 << 50, 24 * 60 * 60 * 1000
	// maxWaiting bounds the calls that wait at one gate.
	maxWaiting = 1024
	// maxDebtSeconds bounds how long one request can use up a tenant's rate.
	maxDebtSeconds = 60
)

type quota struct {
	name          string
	value         *int64
	usual, utmost int64
}

func quotasOf(q *spec.Quotas) []quota {
	return []quota{
		{"jobs", &q.Jobs, 5000, maxQuota},
		{"plugin_memory_bytes", &q.PluginMemoryBytes, 4 << 30, maxQuota},
		{"fuel_per_row", &q.FuelPerRow, 20_000_000, maxQuota},
		{"fuel_per_byte", &q.FuelPerByte, 1_000_000, maxQuota},
		{"buffered_bytes", &q.BufferedBytes, 256 << 20, maxQuota},
		{"window_bytes", &q.WindowBytes, 2 << 30, maxQuota},
		{"upload_bytes", &q.UploadBytes, 256 << 20, 1 << 30},
		{"compile_millis", &q.CompileMillis, 60_000, maxCompileMillis},
		{"rules", &q.Rules, 1_000_000, maxQuota},
		{"lookup_entries", &q.LookupEntries, 50_000_000, maxQuota},
		{"disk_bytes", &q.DiskBytes, 16 << 30, maxQuota},
		{"events_per_second", &q.EventsPerSecond, 5_000_000, 1_000_000_000},
	}
}

func withDefaults(quotas spec.Quotas) spec.Quotas {
	for _, q := range quotasOf(&quotas) {
		*q.value = cmp.Or(*q.value, q.usual)
	}
	return quotas
}

func checkQuotas(quotas spec.Quotas) error {
	for _, q := range quotasOf(&quotas) {
		if *q.value < 0 || *q.value > q.utmost {
			return spec.Errorf(spec.Invalid, "quota %s is %d; it must be from 1 to %d, or 0 for the default of %d", q.name, *q.value, q.utmost, q.usual)
		}
	}
	return nil
}

func overQuota(name string, needed, limit int64) error {
	return spec.Errorf(spec.OverQuota, "this needs %d of the tenant's quota %s, which is %d", needed, name, limit)
}

// disk is a tenant's storage. As a [connect.Disk] it is what jobs write to, and leaves the last
// sixteenth to files and revisions, so that a tenant whose output has piled up can still mend its job.
type disk struct{ used, limit atomic.Int64 }

func (d *disk) Add(bytes int64) { d.used.Add(bytes) }

func (d *disk) Take(bytes int64) error { return d.take(bytes, d.limit.Load()/16) }

// room fails if jobs have used up their part.
func (d *disk) room() error {
	if used, limit := d.used.Load(), d.limit.Load(); used >= limit-limit/16 {
		return spec.Errorf(spec.OverQuota, "the tenant's quota disk_bytes has no room for more window state: %d of %d are used", used, limit)
	}
	return nil
}

func (d *disk) take(bytes, spare int64) error {
	for {
		used, limit := d.used.Load(), d.limit.Load()
		if bytes > 0 && used+bytes > limit-spare {
			return spec.Errorf(spec.OverQuota, "the tenant's quota disk_bytes has no room for %d more bytes: %d of %d are used", bytes, used, limit)
		}
		if d.used.CompareAndSwap(used, used+bytes) {
			return nil
		}
	}
}

// wholeDisk is the disk as files and revisions see it.
type wholeDisk struct{ *disk }

func (d wholeDisk) Take(bytes int64) error { return d.take(bytes, 0) }

// intakeDisk is the disk as streams see it. It leaves another sixteenth to the jobs, which must write before events can go.
type intakeDisk struct{ *disk }

func (d intakeDisk) Take(bytes int64) error { return d.take(bytes, d.limit.Load()/8) }

// account is one folder's part of the disk, which goes back when the folder is removed.
type account struct {
	disk connect.Disk
	used atomic.Int64
}

func (a *account) Take(bytes int64) error {
	err := a.disk.Take(bytes)
	if err == nil {
		a.used.Add(bytes)
	}
	return err
}

func (a *account) Add(bytes int64) {
	a.used.Add(bytes)
	a.disk.Add(bytes)
}

func (a *account) settle() { a.disk.Add(-a.used.Swap(0)) }

// ingest is a tenant's rate, with a burst of one second. A batch is admitted while
// anything is left, and may leave a debt, so that one larger than the burst can pass.
type ingest struct {
	mu      sync.Mutex
	limiter *rate.Limiter
	// second is the present one, and now and before count its events and those of the last.
	second, now, before int64
}

func (i *ingest) setRate(perSecond int64) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.limiter == nil || i.limiter.Burst() != int(perSecond) {
		i.limiter = rate.NewLimiter(rate.Limit(perSecond), int(perSecond))
	}
}

// take counts events, or else says how long it is until some may come.
func (i *ingest) take(events int) (wait time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if left := i.limiter.Tokens(); left < 1 {
		return time.Millisecond + time.Duration((1-left)/float64(i.limiter.Limit())*float64(time.Second))
	}
	i.count(events)
	return 0
}

// charge counts events that are in already.
func (i *ingest) charge(events int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.count(events)
}

func (i *ingest) count(events int) {
	now := time.Now()
	if second := now.Unix(); second == i.second+1 {
		i.second, i.now, i.before = second, 0, i.now
	} else if second != i.second {
		i.second, i.now, i.before = second, 0, 0
	}
	i.now += int64(events)
	for burst := i.limiter.Burst(); events > 0; events -= burst {
		i.limiter.ReserveN(now, min(events, burst))
	}
}

func (i *ingest) lastSecond() int64 {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.count(0)
	return i.before
}

// admit charges a request's events to the rate, or refuses them all.
func (t *Tenant) admit(events int) error {
	perSecond := t.terms.Load().quotas.EventsPerSecond
	if most := perSecond * maxDebtSeconds; int64(events) > most {
		return spec.Errorf(spec.TooLarge, "the request holds %d events, which is more than %d seconds of the tenant's quota events_per_second (%d); "+
			"split it into requests of at most %d", events, maxDebtSeconds, perSecond, most)
	}
	if wait := t.ingest.take(max(events, 1)); wait > 0 {
		return &spec.Error{Code: spec.Full, RetryAfter: wait, Message: fmt.Sprintf(
			"the tenant is over its quota events_per_second, which is %d; try again in %.0f s", perSecond, math.Ceil(wait.Seconds()))}
	}
	return nil
}

// pace looks again each second at least, since the quota may be raised.
func (i *ingest) pace(ctx context.Context, events int) error {
	for wait := i.take(events); wait > 0; wait = i.take(events) {
		if err := sleep.For(ctx, min(wait, time.Second)); err != nil {
			return err
		}
	}
	return nil
}

// gate lets a few calls through at a time, in order.
type gate struct {
	slots   chan struct{}
	waiting atomic.Int32
}

func newGate(slots int) *gate { return &gate{slots: make(chan struct{}, slots)} }

func (g *gate) enter(ctx context.Context) error {
	defer g.waiting.Add(-1)
	if g.waiting.Add(1) > maxWaiting {
		return spec.Errorf(spec.Full, "the tenant has %d such calls waiting; try again shortly", maxWaiting)
	}
	return g.wait(ctx)
}

// wait is enter for the server's own work, which is never turned away.
func (g *gate) wait(ctx context.Context) error {
	select {
	case g.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return interrupted()
	}
}

func (g *gate) leave() { <-g.slots }

func interrupted() error {
	return spec.Errorf(spec.Unavailable, "the call was cancelled, or the server is shutting down")
}
