package function

import "math"

// EarthRadius is that of the sphere on which distances are measured, in kilometres.
const EarthRadius = 6371.0088

var (
	// DistanceKm is the haversine distance.
	DistanceKm = add(Entry{
		Name: "distance_km", Params: []Param{numeric("lat"), numeric("lon"), numeric("lat2"), numeric("lon2")},
		Result: Number, Cost: Dear, NeverNegative: true,
		Doc: "The distance between two points on the Earth, which are given in degrees.",
		Row: func(c *Call, row int) bool {
			a := c.Args[:4]
			return c.putFloat(row, haversine(a[0].float(row), a[1].float(row), a[2].float(row), a[3].float(row)))
		},
	})
	// InSubnet becomes the test ip_in_subnet.
	InSubnet = add(Entry{
		Name: "in_subnet", Params: []Param{{Name: "ip"}, {Name: "cidr", Type: Text, Literal: true}}, Result: Boolean,
		Doc: "Whether `ip` is an address in the IPv4 or IPv6 network.",
	})
)

// Each product is converted to float64, which forbids the compiler to fuse it with an
// addition and so keeps results the same on every processor.
func haversine(lat, lon, otherLat, otherLon float64) float64 {
	const radians = math.Pi / 180
	north, east := math.Sin((otherLat-lat)*radians/2), math.Sin((otherLon-lon)*radians/2)
	h := float64(north*north) + float64(math.Cos(lat*radians)*math.Cos(otherLat*radians)*east*east)
	return 2 * EarthRadius * math.Asin(math.Sqrt(min(max(h, 0), 1)))
}
