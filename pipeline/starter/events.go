package starter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

type payment struct {
	second, card, cents int
	country             string
	fraud               bool
}

// events makes up a day of card payments, the same each time. No rule can tell
// all of its fraud from the rest, so a backtest has a trade-off to show.
func events() (ndjson []byte) {
	const day = 24 * 60 * 60
	random := rand.New(rand.NewPCG(1, 1))
	between := func(low, high int) int { return low + int(random.Uint64()%uint64(high-low)) }
	countries := []string{"SE", "SE", "SE", "SE", "SE", "NO", "DK", "DE", "US"}
	var all []payment
	pay := func(second, card, least, most int, fraud bool) {
		all = append(all, payment{second, card, between(100*least, 100*most), countries[between(0, len(countries))], fraud})
	}
	// burst is the payments of one card within a minute or two.
	burst := func(n, card, least, most int, fraud bool) {
		for second := between(0, day-1000); n > 0; n-- {
			second += between(3, 12)
			pay(second, card, least, most, fraud)
		}
	}
	for range 330 {
		pay(between(0, day), between(100, 300), 5, 250, false)
	}
	for range 12 {
		pay(between(0, day), between(100, 300), 400, 1300, false)
	}
	for range 14 {
		pay(between(0, day), between(100, 300), 700, 2500, true)
	}
	for i := range 6 {
		pay(between(0, day), 901+i%3, 20, 600, true) // the cards of stolen_cards.csv
	}
	for i := range 3 {
		burst(10, 701+i, 1, 3, true) // someone tries out a card
	}
	for i := range 2 {
		burst(4, 601+i, 2, 5, false) // someone buys a few tickets
	}
	slices.SortStableFunc(all, func(a, b payment) int { return a.second - b.second })
	for i, p := range all {
		ndjson = fmt.Appendf(ndjson, `{"id":"p%03d","time":%q,"card":"c%d","amount":%d.%02d,"country":%q,"fraud":%t}`+"\n",
			i, time.Date(2026, 3, 2, 0, 0, p.second, 0, time.UTC).Format(time.RFC3339), p.card, p.cents/100, p.cents%100, p.country, p.fraud)
	}
	return ndjson
}
