// Package apierror is the refusals that the server and its connectors give to API callers.
package apierror

import (
	"fmt"
	"time"
)

// Error is a refusal whose text is safe to show to the caller. It is the body of
// every reply that is no success.
type Error struct {
	Code     Code     `json:"code"`
	Message  string   `json:"error"`
	Problems []string `json:"problems,omitempty" doc:"The faults of a rule file, one each."`
	// RetryAfter is how long the caller is to wait, where that is known.
	RetryAfter time.Duration `json:"-"`
}

// Code is a kind of refusal.
type Code string

// The kinds of refusal, with their HTTP statuses.
const (
	Invalid      Code = "invalid"      // 400
	Unauthorized Code = "unauthorized" // 401
	Forbidden    Code = "forbidden"    // 403
	OverQuota    Code = "over_quota"   // 403
	NotFound     Code = "not_found"    // 404
	Conflict     Code = "conflict"     // 409
	TooLarge     Code = "too_large"    // 413
	Full         Code = "full"         // 429
	Internal     Code = "internal"     // 500
	Unavailable  Code = "unavailable"  // 503
)

func (e *Error) Error() string { return e.Message }

// Errorf returns an [*Error].
func Errorf(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}
