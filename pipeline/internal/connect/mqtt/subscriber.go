package mqtt

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/internal/connect/push"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

const (
	partition = 0
	// logPrefix starts the name of a subscriber's folder.
	logPrefix = "log."
	// refusedRetry is the pause after a broker has refused a subscriber, unless a reader is opened.
	refusedRetry = 30 * time.Second
)

// subscriber copies the messages of one session at the broker into a log.
type subscriber struct {
	env     connect.Env
	name    string
	log     *push.Log
	history *history
	readers atomic.Int64
	// retry ends a pause between two attempts to connect.
	retry sleep.Signal

	// source is the one that it receives from until stop is called. The input's changing guards both.
	source *Source
	stop   func()

	mu         sync.Mutex
	subscribed bool
	// linkErr is why the last link ended, and logErr why the log takes nothing.
	linkErr, logErr error
	// reported is closed and replaced at each outcome of an attempt.
	reported chan struct{}
	// accepted ends, with the cause, when the broker refuses the subscriber.
	accepted context.Context
	refuse   context.CancelCauseFunc
}

func openSubscriber(env connect.Env, name string) *subscriber {
	s := &subscriber{env: env, name: name, retry: sleep.NewSignal(), stop: func() {}, reported: make(chan struct{})}
	s.accepted, s.refuse = context.WithCancelCause(context.Background())
	env.Dir = filepath.Join(env.Dir, logPrefix+name)
	s.log = push.Open(env)
	s.history = loadHistory(env, s.log)
	s.log.BeforeTrim = s.history.save
	return s
}

// startLog makes the first log of jobs that have read the broker without one.
func (s *subscriber) startLog(saved map[string]connect.Saved) {
	end := connect.Furthest(saved)
	if err := s.log.StartAt(end); err != nil {
		s.env.Logger.Error("cannot make the stream's log", "error", err)
		return
	}
	// A repeat can be left out of the log only if every job has had it.
	var seen []byte
	for _, job := range saved {
		if job.Position[partition] < end {
			seen = nil
			break
		}
		if len(job.Seen) > len(seen) {
			seen = job.Seen
		}
	}
	s.history.start(end, seen)
}

// receiveFrom ends the receiving from any other source. With nil nothing is received.
func (s *subscriber) receiveFrom(source *Source) {
	if source == s.source {
		return
	}
	s.stop()
	s.source, s.stop = source, func() {}
	if source == nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { s.run(ctx, source) })
	s.stop = func() {
		cancel()
		running.Wait()
	}
}

// run receives on one link after another until ctx ends.
func (s *subscriber) run(ctx context.Context, source *Source) {
	defer s.report(false, nil)
	backoff := sleep.Backoff{Least: firstRetry, Most: slowestRetry, Jitter: true}
	for {
		began := time.Now()
		err := s.connect(ctx, source)
		if ctx.Err() != nil {
			return
		}
		err = source.broker.fault(err)
		s.report(false, err)
		s.env.Logger.Warn("connecting to the broker again", "error", err)
		pause := backoff.NextAfter(began)
		if isRefusal(err) {
			pause = refusedRetry
		}
		select {
		case <-time.After(pause):
		case <-s.retry:
		case <-ctx.Done():
			return
		}
	}
}

func (s *subscriber) report(subscribed bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.subscribed, s.linkErr = subscribed, err
	if isRefusal(err) {
		s.refuse(err)
	} else if s.accepted.Err() != nil {
		s.accepted, s.refuse = context.WithCancelCause(context.Background())
	}
	close(s.reported)
	s.reported = make(chan struct{})
}

func (s *subscriber) reportLog(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.logErr = err
}

func (s *subscriber) fault() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.logErr, s.linkErr)
}

func (s *subscriber) untilRefused() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted
}

// awaitSubscription returns at once if there is one, and else the outcome of the next attempt.
func (s *subscriber) awaitSubscription(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.linkErr != nil {
		s.retry.Send()
	}
	for !s.subscribed {
		reported := s.reported
		s.mu.Unlock()
		sleep.Until(ctx, reported)
		s.mu.Lock()
		if s.linkErr != nil {
			return s.linkErr
		}
		if ctx.Err() != nil {
			return errors.Join(errors.New("the broker did not answer"), ctx.Err())
		}
	}
	return nil
}

func (s *subscriber) close(forget bool) error {
	s.receiveFrom(nil)
	if !forget {
		s.history.save()
	}
	return s.log.Close(forget)
}
