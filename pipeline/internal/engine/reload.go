package engine

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-rules/sluice/host"
	"github.com/sluice-rules/sluice/pipeline/internal/guard"
	"github.com/sluice-rules/sluice/pipeline/storage"
)

// Options configure [Start]. Only Path is required.
type Options struct {
	// Path names the rule file, on disk or in S3.
	Path string
	// Host configures each load. Its Resolver is replaced.
	Host host.Options
	// Store reads the files. The default has the standard AWS settings.
	Store *storage.Store
	// Watch reloads whenever a file changes, and not only on [Rules.Reload].
	Watch bool
	// Logger hears of each version, loaded or refused. By default nothing does.
	Logger *slog.Logger
	// Check, if set, may refuse a version that compiles, the first one too. It gets the names of its files.
	Check func(rules *host.Ruleset, files []string) error
}

type timing struct {
	// settle is how long files must stay as they were read.
	settle time.Duration
	// poll paces the looks at local files, and slowPoll those at S3 and the
	// retries of a file that is there and cannot be read.
	poll, slowPoll time.Duration
	// patience bounds the wait of the first load for a writer.
	patience time.Duration
}

var defaultTiming = timing{settle: 500 * time.Millisecond, poll: 500 * time.Millisecond, slowPoll: 10 * time.Second, patience: 30 * time.Second}

// Rules is the succession of a rule file's versions. A new one is compiled beside the running
// one, and takes its place only if it is whole and valid. It is safe for concurrent use.
type Rules struct {
	opts   Options
	timing timing
	asked  chan struct{}
	stop   context.CancelFunc
	done   chan struct{}

	// status is replaced whole, and after the start only by follow.
	status atomic.Pointer[Status]
}

// Status describes the version in force.
type Status struct {
	Ruleset *host.Ruleset
	// Since is when it came into force.
	Since time.Time
	// Behind says that the files hold another version, which was refused.
	Behind bool
	// Loaded counts the versions that have come into force after the first, and Refused the others.
	Loaded, Refused int64
}

// Start loads the first version, and looks after later ones until ctx ends or the
// rules are closed.
func Start(ctx context.Context, opts Options) (*Rules, error) { return start(ctx, opts, defaultTiming) }

func start(ctx context.Context, opts Options, timing timing) (*Rules, error) {
	opts.Store = cmp.Or(opts.Store, storage.New(storage.AWS{}))
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	r := &Rules{opts: opts, timing: timing, asked: make(chan struct{}, 1), done: make(chan struct{})}
	first := r.load(ctx, true)
	if err := r.check(first); err != nil {
		return nil, err
	}
	r.status.Store(&Status{Ruleset: first.rules, Since: time.Now()})
	r.announce("rules loaded", first.rules)
	first.rules = nil
	ctx, r.stop = context.WithCancel(ctx)
	go r.follow(ctx, first)
	return r, nil
}

// Current returns the version in force. It is closed once it is replaced, so whoever
// evaluates it must retain it, as a runner does.
func (r *Rules) Current() *host.Ruleset { return r.Status().Ruleset }

// Reload asks for the files to be read again, and returns at once.
func (r *Rules) Reload() {
	select {
	case r.asked <- struct{}{}:
	default:
	}
}

// Status describes the version in force.
func (r *Rules) Status() Status { return *r.status.Load() }

// Close stops reloading and closes the version in force.
func (r *Rules) Close() error {
	r.stop()
	<-r.done
	return r.Current().Close()
}

// follow makes every attempt after the first.
func (r *Rules) follow(ctx context.Context, last *attempt) {
	defer close(r.done)
	var poll, slowPoll <-chan time.Time
	if r.opts.Watch {
		poll, slowPoll = time.Tick(r.timing.poll), time.Tick(r.timing.slowPoll)
	}
	for {
		var asked, due bool
		select {
		case <-ctx.Done():
			return
		case <-r.asked:
			asked = true
		case <-poll:
			due = !maps.Equal(last.files, r.look(ctx, last.files, false)) || r.globsChanged(ctx, last, false)
		case <-slowPoll:
			due = last.mayPass || !maps.Equal(last.files, r.look(ctx, last.files, true)) || r.globsChanged(ctx, last, true)
		}
		if !asked && !due {
			continue
		}
		next := r.load(ctx, false)
		if ctx.Err() != nil {
			r.discard(next.rules)
			return
		}
		if repeated := next.err != nil && last.err != nil && maps.Equal(next.files, last.files); asked || !repeated {
			r.adopt(next)
		}
		// Of an attempt only its account of the files is kept.
		last, next.rules = next, nil
	}
}

// adopt puts an attempt's rules in force, or says why not.
func (r *Rules) adopt(a *attempt) {
	status := r.Status()
	old := status.Ruleset
	inForce := slog.Group("", "path", r.opts.Path, "ruleset_version", old.Version(), "ruleset_hash", old.Hash())
	if a.err == nil && a.rules.Hash() == old.Hash() {
		r.discard(a.rules)
		status.Behind = false
		r.status.Store(&status)
		r.opts.Logger.Info("rules unchanged", inForce)
		return
	}
	if err := r.check(a); err != nil {
		r.opts.Logger.Error("new rules refused; the old ones keep running", inForce, "error", err.Error())
		status.Behind, status.Refused = true, status.Refused+1
		r.status.Store(&status)
		return
	}
	r.status.Store(&Status{Ruleset: a.rules, Since: time.Now(), Loaded: status.Loaded + 1, Refused: status.Refused})
	r.announce("rules reloaded", a.rules, "previous_version", old.Version(), "previous_hash", old.Hash())
	r.discard(old)
}

// check returns why an attempt's rules cannot be used, and then closes them.
func (r *Rules) check(a *attempt) error {
	if a.err != nil || r.opts.Check == nil {
		return a.err
	}
	err := guard.In("loading the rules", func() error { return r.opts.Check(a.rules, slices.Sorted(maps.Keys(a.files))) })
	if err != nil {
		r.discard(a.rules)
	}
	return err
}

func (r *Rules) announce(message string, rules *host.Ruleset, more ...any) {
	log := r.opts.Logger
	log.Info(message, append([]any{
		"path", r.opts.Path, "ruleset", rules.Name(), "ruleset_version", rules.Version(), "ruleset_hash", rules.Hash(),
		"rules", len(rules.Rules()), "plugins", len(rules.Plugins()),
	}, more...)...)
	for _, lookup := range rules.Lookups() {
		log.Info("lookup loaded", "lookup", lookup.Name, "entries", lookup.Entries)
	}
	for _, warning := range rules.Warnings() {
		log.Warn("rules have a warning", "warning", warning.String())
	}
}

func (r *Rules) discard(rules *host.Ruleset) {
	if rules == nil {
		return
	}
	if err := rules.Close(); err != nil {
		r.opts.Logger.Warn("cannot free old rules", "ruleset_hash", rules.Hash(), "error", err.Error())
	}
}
