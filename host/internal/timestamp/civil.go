package timestamp

// Day is the length of a day in milliseconds.
const Day = 86_400_000

// civil is a time as it is written.
type civil struct {
	year, month, day             int64
	hour, minute, second, millis int64
	// offset is the seconds east of UTC.
	offset int64
}

// epochMillis reports false for a day or a time of day that does not exist. A leap
// second is the second after it.
func (c *civil) epochMillis() (int64, bool) {
	if c.month < 1 || c.month > 12 || c.day < 1 || c.day > daysIn(c.year, c.month) || c.hour > 23 || c.minute > 59 || c.second > 60 {
		return 0, false
	}
	seconds := (c.hour*60+c.minute)*60 + c.second - c.offset
	return epochDay(c.year, c.month, c.day)*Day + seconds*1000 + c.millis, true
}

func daysIn(year, month int64) int64 {
	switch {
	case month != 2:
		return 30 + (month+month>>3)&1
	case year%4 == 0 && (year%100 != 0 || year%400 == 0):
		return 29
	}
	return 28
}

// epochDay counts years from March, which puts the leap day last, and from one
// 400-year cycle early, which keeps every quotient positive.
func epochDay(year, month, day int64) int64 {
	const daysPerCycle, daysToEpoch = 146_097, 719_468
	year += 400
	if month < 3 {
		year, month = year-1, month+12
	}
	return year*365 + year/4 - year/100 + year/400 + (153*(month-3)+2)/5 + day - 1 - daysPerCycle - daysToEpoch
}
