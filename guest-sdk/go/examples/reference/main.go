// Reference is a plugin that uses every part of the SDK. Its functions are in
// package predicates, and this file registers them.
package main

import (
	"errors"

	sluice "github.com/sluice-rules/sluice/guest-sdk/go"

	"github.com/sluice-rules/sluice/guest-sdk/internal/predicates"
)

var brands []string

func init() {
	sluice.Predicate1("luhn_valid", predicates.LuhnValid)
	sluice.Predicate1("iban_valid", predicates.IBANValid)
	sluice.Number1("entropy", predicates.Entropy)
	sluice.Number1("brand_distance", func(name string) float64 { return predicates.BrandDistance(name, brands) })
	sluice.Predicate1("is_positive", predicates.IsPositive)
	sluice.Columns2("above", func(a, b []float64, out sluice.Results[bool]) error {
		predicates.Above(a, b, out.Values)
		return nil
	})
	sluice.Predicate1("is_weekend", predicates.IsWeekend)
	sluice.Number1("checksum", predicates.Checksum)
	sluice.Number1("sum", predicates.Sum)
	sluice.Predicate2("has_tag", predicates.HasTag[sluice.Optional[string]])
	sluice.Predicate2("differ", predicates.Differ)
	sluice.Func1("checked", func(v int64) (bool, error) { return predicates.Checked(v, logInfo) })

	// The pointers tell a null from "".
	sluice.Configure(func(config struct{ Brands []*string }) error {
		for _, brand := range config.Brands {
			if brand == nil {
				return errors.New("brands must be a list of strings")
			}
			brands = append(brands, *brand)
		}
		return nil
	})
}

func logInfo(message string) { sluice.Log(sluice.Info, message) }

func main() {}
