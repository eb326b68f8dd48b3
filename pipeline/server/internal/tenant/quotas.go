package tenant

import (
	"context"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	// maxQuota is the largest max among [spec.Quotas].
	maxQuota = 1 << 50
	// maxWaiting bounds the calls that wait at one gate.
	maxWaiting = 1024
	// maxDebtSeconds bounds how long one request can use up a tenant's rate.
	maxDebtSeconds = 60
)

func overQuota(name string, needed, limit int64) error {
	return apierror.Errorf(apierror.OverQuota, "this needs %d of the tenant's quota %s, which is %d", needed, name, limit)
}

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
func (t *scope) admit(events int) error {
	perSecond := t.terms.Load().quotas.EventsPerSecond
	if most := perSecond * maxDebtSeconds; int64(events) > most {
		return apierror.Errorf(apierror.TooLarge, "the request holds %d events, which is more than %d seconds of the tenant's quota events_per_second (%d); "+
			"split it into requests of at most %d", events, maxDebtSeconds, perSecond, most)
	}
	if wait := t.ingest.take(max(events, 1)); wait > 0 {
		return &apierror.Error{Code: apierror.Full, RetryAfter: wait, Message: fmt.Sprintf(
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
		return apierror.Errorf(apierror.Full, "the tenant has %d such calls waiting; try again shortly", maxWaiting)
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
	return apierror.Errorf(apierror.Unavailable, "the call was cancelled, or the server is shutting down")
}
