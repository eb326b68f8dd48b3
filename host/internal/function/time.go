package function

import "github.com/sluice-rules/sluice/host/internal/timestamp"

const hour = timestamp.Day / 24

var (
	instant = Param{Name: "time", Type: Time}

	_ = add(Entry{
		Name: "epoch", Params: []Param{instant}, Result: Number, Cost: Simple,
		Doc: "The seconds since 1970, with their fraction.",
		Row: func(c *Call, row int) bool {
			t := &c.Args[0]
			return c.putFloat(row, float64(t.Millis[t.index(row)])/1000)
		},
	})
	_ = add(Entry{
		Name: "hour", Params: []Param{instant}, Result: Number, Cost: Simple, NeverNegative: true,
		Doc: "The hour in `time.zone`, from 0 to 23.",
		Row: func(c *Call, row int) bool {
			_, clock := c.calendar(row)
			return c.putFloat(row, float64(clock/hour))
		},
	})
	_ = add(Entry{
		Name: "isodow", Params: []Param{instant}, Result: Number, Cost: Simple, NeverNegative: true,
		Doc: "The day of the week in `time.zone`, from 1 for Monday to 7 for Sunday.",
		Row: func(c *Call, row int) bool { return c.putFloat(row, float64((c.weekday(row)+6)%7+1)) },
	})

	// DayOfWeekIn takes the days as bits, of which bit 0 is Sunday.
	DayOfWeekIn = add(Entry{
		Name: "day_of_week_in", Form: Test, Params: []Param{instant, whole("days")}, Result: Boolean, Cost: Simple,
		Doc: "A time on one of these days. 0 and 7 are Sunday.",
		Row: func(c *Call, row int) bool { return c.putBool(row, int(c.Args[1].float(row))>>c.weekday(row)&1 != 0) },
	})
	// TimeOfDayBetween takes its bounds in milliseconds.
	TimeOfDayBetween = add(Entry{
		Name: "time_of_day_between", Form: Test, Params: []Param{instant, whole("from"), whole("to")}, Result: Boolean, Cost: Simple,
		Doc: "A time within value: [from, to], in hours. It may wrap past midnight.",
		Row: func(c *Call, row int) bool {
			_, clock := c.calendar(row)
			from, to := int64(c.Args[1].float(row)), int64(c.Args[2].float(row))
			if from > to {
				return c.putBool(row, clock >= from || clock <= to)
			}
			return c.putBool(row, clock >= from && clock <= to)
		},
	})
)

// calendar returns the first argument's day since the epoch, and the milliseconds into it.
func (c *Call) calendar(row int) (day, clock int64) {
	t := &c.Args[0]
	row = t.index(row)
	if !t.Dates.Has(row) {
		return c.Zone.Split(t.Millis[row])
	}
	// A date keeps its own day. That is the nearest midnight, as a choice between
	// fields may hold dates that were placed in different zones.
	day, clock = t.DateZone.Split(t.Millis[row])
	return day + clock/(12*hour), 0
}

// weekday returns 0 for Sunday.
func (c *Call) weekday(row int) int64 {
	const thursday = 4 // the day of the epoch
	day, _ := c.calendar(row)
	return (day%7 + 7 + thursday) % 7
}
