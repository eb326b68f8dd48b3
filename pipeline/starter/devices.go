package starter

import (
	"fmt"
	"time"
)

// deviceEvents makes up a reading a minute from each of some sensors, with the fields of an MQTT message.
func deviceEvents() (ndjson []byte) {
	const sensors, stops, pauses, heats = 12, 3, 5, 8
	for minute := range 4 * 60 {
		for sensor := range sensors {
			value := 40 + float64((7*minute+13*sensor)%50)/10
			switch {
			case sensor == stops && minute > 150, sensor == pauses && minute > 60 && minute < 80:
				continue
			case sensor == heats && minute >= 100 && minute < 190:
				value += 45
			}
			at := time.Date(2026, 3, 1, 8, minute, sensor, 0, time.UTC)
			ndjson = fmt.Appendf(ndjson, `{"__key":"acme/sensors/t%d","__timestamp":%q,"value":%.1f}`+"\n", sensor, at.Format(time.RFC3339), value)
		}
	}
	return ndjson
}
