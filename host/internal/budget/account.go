package budget

import (
	"context"
	"fmt"
	"sync/atomic"
)

// Account is what one rule set holds of a budget. A nil Account allows everything.
type Account struct {
	budget *Budget
	held   atomic.Int64
	// ctx is that of the load.
	ctx context.Context
}

// Stop is the value of the panic that ends a load from any depth.
type Stop struct{ Err error }

// Open returns an account for a load that lasts no longer than ctx.
func (b *Budget) Open(ctx context.Context) *Account { return &Account{budget: b, ctx: ctx} }

// Another returns an account of the same budget for something that is built after the load.
func (a *Account) Another(ctx context.Context) *Account {
	if a == nil {
		return nil
	}
	return a.budget.Open(ctx)
}

// Context returns that of the load.
func (a *Account) Context() context.Context {
	if a == nil {
		return context.Background()
	}
	return a.ctx
}

// Charge pays for something that the load is about to build. It panics with a [Stop]
// if there is no room, or if the load's context has ended.
func (a *Account) Charge(bytes int, what string) {
	if err := a.Context().Err(); err != nil {
		panic(Stop{err})
	}
	if !a.Try(bytes) {
		used, room := a.budget.Room()
		held := a.held.Load()
		panic(Stop{fmt.Errorf("not enough memory for %s: the load needs at least %d MiB, and %d MiB are free for it, beside %d MiB of other rules and windows",
			what, (held+int64(bytes))>>20+1, max(held+room, 0)>>20, (used-held)>>20)})
	}
}

// Try pays for something that the rule set can do without. Any goroutine may call it, after the load too.
func (a *Account) Try(bytes int) bool {
	if a == nil {
		return true
	}
	fits := a.budget.Take(int64(bytes))
	if fits {
		a.held.Add(int64(bytes))
	}
	return fits
}

// Refund gives back what was charged for something that is gone.
func (a *Account) Refund(bytes int) {
	if a != nil {
		a.held.Add(-int64(bytes))
		a.budget.Add(-int64(bytes))
	}
}

// Close gives everything back.
func (a *Account) Close() { a.budget.Add(-a.held.Swap(0)) }
