package demo

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/sluice-rules/sluice/pipeline/server/client"
)

const (
	tick = 100 * time.Millisecond
	// The first stolenCards cards are those of stolen_cards.csv.
	stolenCards = 12
	cards       = 200_000
	// badEvery is how many events there are to each that is broken.
	badEvery = 900
)

// traffic makes up events. Their rates swell and ebb, and every so often an attack comes on top.
type traffic struct {
	*rand.Rand
	count int
	now   time.Time
	// age is the seconds since the start.
	age float64
}

// generate pushes events until ctx ends. A refusal does not end it, since people may
// stop or delete whatever they like.
func generate(ctx context.Context, c *client.Client, log *slog.Logger) error {
	t, start := &traffic{Rand: rand.New(rand.NewPCG(1, 2))}, time.Now()
	feeds := []struct {
		tenant, stream string
		events         func() []byte
		refused        bool
	}{{tenant: "payments", stream: "card-payments", events: t.payments}, {tenant: "identity", stream: "logins", events: t.logins}}
	for ticks := time.Tick(tick); ; {
		t.now, t.age = time.Now(), time.Since(start).Seconds()
		for i := range feeds {
			feed := &feeds[i]
			err := c.Push(ctx, feed.tenant, feed.stream, feed.events())
			if err != nil && !feed.refused && ctx.Err() == nil {
				log.Warn("the demo's events are refused", "tenant", feed.tenant, "stream", feed.stream, "error", err)
			}
			feed.refused = err != nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticks:
		}
	}
}

// due returns the number of events in one tick, at a rate that moves about its mean.
func (t *traffic) due(perSecond, period float64) int {
	swell := 1 + 0.3*math.Sin(2*math.Pi*t.age/period) + 0.1*math.Sin(2*math.Pi*t.age/(period/4.3)) + 0.08*t.NormFloat64()
	return max(1, int(perSecond*swell*tick.Seconds()+t.Float64()))
}

// attack returns the number of the latest attack, and its events in this tick.
func (t *traffic) attack(every, seconds, perSecond float64) (number, events int) {
	if into := math.Mod(t.age, every) - 6; into > 0 && into < seconds {
		events = int(perSecond*tick.Seconds()*math.Sin(math.Pi*into/seconds) + t.Float64())
	}
	return int(t.age / every), events
}

func (t *traffic) chance(p float64) bool { return t.Float64() < p }

var (
	countries = []string{"US", "US", "US", "GB", "GB", "DE", "DE", "FR", "SE", "BR", "JP", "IN"}
	merchants = []struct {
		name, category  string
		typical, online float64
	}{
		{"corner-grocer", "grocery", 32, 0.1}, {"fresh-market", "grocery", 54, 0.2}, {"daily-brew", "dining", 8, 0.05},
		{"noodle-bar", "dining", 24, 0.4}, {"city-transit", "transport", 6, 0.5}, {"fuel-stop", "transport", 58, 0},
		{"gadget-depot", "electronics", 260, 0.8}, {"skyway-travel", "travel", 420, 0.95}, {"page-turner", "books", 21, 0.7},
		{"lucky-spin", "gambling", 90, 1}, {"gift-cards-now", "digital", 35, 1},
	}
)

// cardNumber returns a made-up number with a right check digit.
func cardNumber(n int) string {
	number, sum := fmt.Sprintf("400000%09d", n), 0
	for i, c := range number {
		digit := int(c-'0') * (2 - i%2)
		sum += digit/10 + digit%10
	}
	return number + strconv.Itoa((10-sum%10)%10)
}

func (t *traffic) payments() (lines []byte) {
	pay := func(card, home, country string, merchant int, amount string, online bool) {
		t.count++
		m, channel := merchants[merchant], map[bool]string{true: "online", false: "in_store"}[online]
		lines = fmt.Appendf(lines, `{"id":"pay_%07d","time":%d,"card":%q,"card_country":%q,"merchant":%q,"category":%q,"channel":%q,"country":%q,"amount":%s}`+"\n",
			t.count, t.now.UnixMilli(), card, home, m.name, m.category, channel, country, amount)
	}
	for range t.due(400, 70) {
		holder, merchant := stolenCards+t.IntN(cards), t.IntN(len(merchants))
		if t.chance(0.006) {
			holder = t.IntN(stolenCards)
		}
		card, home := cardNumber(holder), countries[holder%len(countries)]
		if t.chance(0.008) {
			card = card[:15] + strconv.Itoa((int(card[15]-'0')+1+t.IntN(9))%10)
		}
		country := home
		if t.chance(0.15) {
			country = countries[t.IntN(len(countries))]
		}
		amount := fmt.Sprintf("%.2f", merchants[merchant].typical*math.Exp(0.7*t.NormFloat64()))
		if t.IntN(badEvery) == 0 {
			amount = [...]string{`"n/a"`, "12,50"}[t.IntN(2)]
		}
		pay(card, home, country, merchant, amount, t.chance(merchants[merchant].online))
	}
	attack, events := t.attack(45, 12, 160)
	for range events {
		holder := stolenCards + cards + 40*attack + t.IntN(40)
		pay(cardNumber(holder), "US", "US", len(merchants)-1, fmt.Sprintf("%.2f", 0.5+2*t.Float64()), true)
	}
	return lines
}

var agents = []string{"Chrome/140 (Windows)", "Chrome/140 (Android)", "Safari/26 (iPhone)", "Safari/26 (Macintosh)", "Firefox/143 (Linux)"}

// logins come from addresses that are set aside for examples.
func (t *traffic) logins() (lines []byte) {
	login := func(user int, ip, agent string, newDevice bool) {
		t.count++
		lines = fmt.Appendf(lines, `{"id":"login_%07d","time":%d,"user":"user_%05d","ip":%q,"agent":%q,"new_device":%t,"mfa":%t}`+"\n",
			t.count, t.now.UnixMilli(), user, ip, agent, newDevice, user%5 < 3)
	}
	for range t.due(120, 95) {
		user := t.IntN(50_000)
		ip, agent := fmt.Sprintf("2001:db8:1:%x::1", user), agents[user%len(agents)]
		if t.chance(0.03) {
			ip = fmt.Sprintf("198.51.100.%d", 1+t.IntN(254))
		} else if t.chance(0.01) {
			agent = "curl/8.5.0"
		}
		login(user, ip, agent, t.chance(0.15))
		if t.IntN(badEvery) == 0 {
			lines = append(lines[:len(lines)-20], '\n')
		}
	}
	attack, events := t.attack(65, 18, 90)
	for range events {
		login(t.IntN(50_000), fmt.Sprintf("203.0.113.%d", 1+(4*attack+t.IntN(4))%254), agents[0], true)
	}
	return lines
}
