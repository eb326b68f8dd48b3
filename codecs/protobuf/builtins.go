package protobuf

import (
	"fmt"
	"strings"
)

const (
	proto3     = `syntax = "proto3"; `
	googleType = proto3 + "package google.type; "
)

// builtins declares the files that Confluent's serializers never register, since
// they assume that every reader has them. The compiler has google/protobuf/*.
var builtins = map[string]string{
	"confluent/meta.proto": proto3 + `package confluent;
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }`,
	"confluent/type/decimal.proto": proto3 + `package confluent.type;
		message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"confluent/types/decimal.proto": proto3 + `import public "confluent/type/decimal.proto";`,
	"confluent/type/variant.proto":  proto3 + `package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }`,

	"google/type/calendar_period.proto": enumFile("CalendarPeriod", "CALENDAR_PERIOD_UNSPECIFIED DAY WEEK FORTNIGHT MONTH QUARTER HALF YEAR"),
	"google/type/dayofweek.proto":       enumFile("DayOfWeek", "DAY_OF_WEEK_UNSPECIFIED MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY"),
	"google/type/month.proto": enumFile("Month",
		"MONTH_UNSPECIFIED JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"),

	"google/type/color.proto": googleType + `import "google/protobuf/wrappers.proto";
		message Color { float red = 1; float green = 2; float blue = 3; google.protobuf.FloatValue alpha = 4; }`,
	"google/type/date.proto": googleType + `message Date { int32 year = 1; int32 month = 2; int32 day = 3; }`,
	"google/type/datetime.proto": googleType + `import "google/protobuf/duration.proto";
		message DateTime {
			int32 year = 1; int32 month = 2; int32 day = 3; int32 hours = 4; int32 minutes = 5; int32 seconds = 6; int32 nanos = 7;
			oneof time_offset { google.protobuf.Duration utc_offset = 8; TimeZone time_zone = 9; }
		}
		message TimeZone { string id = 1; string version = 2; }`,
	"google/type/decimal.proto":  googleType + `message Decimal { string value = 1; }`,
	"google/type/expr.proto":     googleType + `message Expr { string expression = 1; string title = 2; string description = 3; string location = 4; }`,
	"google/type/fraction.proto": googleType + `message Fraction { int64 numerator = 1; int64 denominator = 2; }`,
	"google/type/interval.proto": googleType + `import "google/protobuf/timestamp.proto";
		message Interval { google.protobuf.Timestamp start_time = 1; google.protobuf.Timestamp end_time = 2; }`,
	"google/type/latlng.proto":         googleType + `message LatLng { double latitude = 1; double longitude = 2; }`,
	"google/type/localized_text.proto": googleType + `message LocalizedText { string text = 1; string language_code = 2; }`,
	"google/type/money.proto":          googleType + `message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }`,
	"google/type/phone_number.proto": googleType + `message PhoneNumber {
			message ShortCode { string region_code = 1; string number = 2; }
			oneof kind { string e164_number = 1; ShortCode short_code = 2; }
			string extension = 3;
		}`,
	"google/type/postal_address.proto": googleType + `message PostalAddress {
			int32 revision = 1; string region_code = 2; string language_code = 3; string postal_code = 4; string sorting_code = 5;
			string administrative_area = 6; string locality = 7; string sublocality = 8;
			repeated string address_lines = 9; repeated string recipients = 10; string organization = 11;
		}`,
	"google/type/quaternion.proto": googleType + `message Quaternion { double x = 1; double y = 2; double z = 3; double w = 4; }`,
	"google/type/timeofday.proto":  googleType + `message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }`,
}

// enumFile declares an enum of google.type whose values count from 0.
func enumFile(name, values string) string {
	text := fmt.Appendf(nil, "%senum %s {", googleType, name)
	for number, value := range strings.Fields(values) {
		text = fmt.Appendf(text, " %s = %d;", value, number)
	}
	return string(text) + " }"
}
