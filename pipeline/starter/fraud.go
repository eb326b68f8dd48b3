package starter

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	hour = 60 * 60
	day  = 24 * hour

	cards, merchants, accounts = 200, 20, 50
)

// month collects the made-up events of the fraud example.
type month struct {
	random *rand.Rand
	events []madeUp
}

type madeUp struct {
	second int
	fields string
	// fraud says that it is part of a scheme, and planted names the rule that must match it.
	fraud   bool
	planted string
}

// cardPayment is the part of a payment that a scheme may change.
type cardPayment struct {
	card, merchant, device, country string
	amount, lat, lon                float64
}

func (p cardPayment) String() string {
	return fmt.Sprintf(`"type":"payment","card":%q,"merchant":%q,"device":%q,"country":%q,"amount":%.2f,"lat":%.3f,"lon":%.3f`,
		p.card, p.merchant, p.device, p.country, p.amount, p.lat, p.lon)
}

// fraudEvents makes up a month of ordinary events and some schemes, the same each time.
// No two events share a second.
func fraudEvents() (ndjson []byte) {
	m := &month{random: rand.New(rand.NewPCG(2, 2))}
	m.addOrdinary()
	for i := range 3 {
		m.addSchemes(i)
	}
	m.addPatterns()
	slices.SortStableFunc(m.events, func(a, b madeUp) int { return a.second - b.second })
	second := -1
	for i, e := range m.events {
		second = max(second+1, e.second)
		ndjson = fmt.Appendf(ndjson, `{"id":"e%04d","created":%q,%s,"fraud":%t`, i, time.Date(2026, 3, 1, 0, 0, second, 0, time.UTC).Format(time.RFC3339), e.fields, e.fraud)
		if e.planted != "" {
			ndjson = fmt.Appendf(ndjson, `,"planted":%q`, e.planted)
		}
		ndjson = append(ndjson, "}\n"...)
	}
	return ndjson
}

func (m *month) below(n int) int { return int(m.random.Uint64() % uint64(n)) }

// payment is a usual one of a card, whose holder has habits of amount, place and device.
func (m *month) payment(card int) cardPayment {
	return cardPayment{
		card: fmt.Sprintf("400000%03d", card), merchant: fmt.Sprint("m", m.below(merchants)), device: fmt.Sprint("d", card), country: "SE",
		amount: float64((20+card%60)*(60+m.below(80))) / 100, lat: float64(59_000+m.below(500)) / 1000, lon: float64(18_000+m.below(500)) / 1000,
	}
}

func transfer(kind string, account, amount int) string {
	return fmt.Sprintf(`"type":%q,"account":"a%d","amount":%d`, kind, account, amount)
}

func signup(email string) string { return fmt.Sprintf(`"type":"signup","email":%q`, email) }

func chargeback(merchant int) string {
	return fmt.Sprintf(`"type":"chargeback","merchant":"m%d"`, merchant)
}

func health(gateway, declined int) string {
	return fmt.Sprintf(`"type":"health","gateway":"g%d","declined":%d`, gateway, declined)
}

func (m *month) addOrdinary() {
	add := func(n int, fields func(i int) string) {
		for i := range n {
			m.events = append(m.events, madeUp{second: m.below(30 * day), fields: fields(i)})
		}
	}
	add(5000, func(int) string { return m.payment(m.below(cards)).String() })
	add(300, func(int) string { return transfer("deposit", m.below(accounts), 100+m.below(3000)) })
	add(300, func(int) string { return transfer("withdrawal", m.below(accounts), 20+m.below(600)) })
	add(200, func(i int) string { return signup(fmt.Sprintf("user%d@mail.example", i)) })
	add(200, func(int) string { return health(0, m.below(12)) })
	add(15, func(i int) string { return chargeback(i) })
}

// addSchemes adds the i'th case of each rule, late enough for the windows to have a history.
func (m *month) addSchemes(i int) {
	start := (22 + 2*i) * day
	add := func(later int, planted, fields string) {
		m.events = append(m.events, madeUp{start + later, fields, true, planted})
	}
	card := 10 + 20*i
	pay := func(planted string, change func(*cardPayment)) {
		card++
		p := m.payment(card)
		change(&p)
		add(m.below(day), planted, p.String())
	}
	pay("large_payment", func(p *cardPayment) { p.amount, p.merchant = 6000, "m2" })
	pay("above_average", func(p *cardPayment) { p.amount *= 7 })
	pay("outlier", func(p *cardPayment) { p.amount, p.merchant = 900, fmt.Sprint("m", 10+i) })
	pay("new_device", func(p *cardPayment) { p.device = fmt.Sprint("unseen", i) })
	pay("foreign_card", func(p *cardPayment) { p.card = fmt.Sprint("40009900", i) })
	pay("over_cap", func(p *cardPayment) { p.amount, p.merchant = 350, "m1" })

	traveller := m.payment(card + 1)
	add(0, "", traveller.String())
	traveller.lat, traveller.lon = 40.7, -74
	add(60, "impossible_travel", traveller.String())

	for n := range 7 {
		add(n*hour, "", chargeback(17+i))
	}
	add(7*hour, "chargeback_rate", chargeback(17+i))

	mule, depositor := accounts+i, 2*accounts+i
	add(hour, "", transfer("deposit", mule, 8000))
	add(3*hour, "pass_through", transfer("withdrawal", mule, 7800))
	add(0, "", transfer("deposit", depositor, 9500))
	add(day, "", transfer("deposit", depositor, 9800))
	add(2*day, "structuring", transfer("deposit", depositor, 9200))

	add(hour, "disposable_email", signup(fmt.Sprintf("Quick%d@Temp.Example", i)))
	add(2*hour, "", signup(fmt.Sprintf("made.up.%d@gmail.com", i)))
	add(3*hour, "repeated_signup", signup(fmt.Sprintf("MadeUp%d+again@gmail.com", i)))

	add(0, "decline_alarm", health(1+i, 30))
	add(hour, "", health(1+i, 15))
	add(2*hour, "", health(1+i, 25))
}

// addPatterns adds customers who log in, pay out and order. Every twentieth is a case of each pattern.
func (m *month) addPatterns() {
	for i := range 60 {
		second, fraud := m.below(29*day), i%20 == 0
		add := func(planted, format string) {
			second += 20
			if !fraud {
				planted = ""
			}
			m.events = append(m.events, madeUp{second, fmt.Sprintf(format, i), fraud, planted})
		}
		failures := i % 5
		if fraud {
			failures = 6
		}
		for range failures {
			add("", `"type":"login","customer":"c%d","success":false`)
		}
		add("", `"type":"login","customer":"c%d","success":true`)
		add("takeover", `"type":"payout","customer":"c%d"`)
		add("unconfirmed", `"type":"payment_started","order":"o%d"`)
		if !fraud {
			add("", `"type":"payment_confirmed","order":"o%d"`)
		}
	}
}
