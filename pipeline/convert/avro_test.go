package convert_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
)

const oddNames = `{"a b":1,"a_b":2,"a-b":3,"1st":{"é":[1,"x",null,{"k":true},[2.5]]},"":null}`

func TestAvroKeepsNamesThatItDoesNotAllow(t *testing.T) {
	out, warnings := to(t, "avro", file(t, "in.ndjson", oddNames))
	if got := lines(t, out); got != oddNames {
		t.Errorf("got %s", got)
	}
	for _, want := range []string{`"a b" has a name`, "as a_b_1\n", "as a_b_3\n", "as _1st\n", `"1st.é" has a name`} {
		if !strings.Contains(warnings, want) {
			t.Errorf("no %q in:\n%s", want, warnings)
		}
	}
}

// everyScalar has a column of each scalar type that Avro holds, and a row of nulls.
func everyScalar(t *testing.T) string {
	p, w := arrow.PrimitiveTypes, arrow.FixedWidthTypes
	return arrowFile(t, `[{"a":-128,"b":65535,"c":4294967295,"d":"18446744073709551615","e":"-0.05","f":"12345678901234567890123456789012345678901.5",
		"g":"0001-01-01T00:00:01Z","h":"2026-01-02T03:04:05.678","i":"2026-01-02T03:04:05.123456789Z","j":"9999-12-31T23:59:59.999999Z",
		"k":"23:59:59","l":"01:02:03.000004","m":"1969-12-31","n":"/wA=","o":"é","p":true,"q":"-1.28"},{}]`,
		p.Int8, p.Uint16, p.Uint32, p.Uint64, &arrow.Decimal128Type{Precision: 5, Scale: 2}, &arrow.Decimal256Type{Precision: 50, Scale: 1},
		w.Timestamp_s, &arrow.TimestampType{Unit: arrow.Millisecond}, w.Timestamp_ns, w.Timestamp_us,
		w.Time32s, w.Time64us, w.Date32, &arrow.FixedSizeBinaryType{ByteWidth: 2}, arrow.BinaryTypes.LargeString, w.Boolean, &arrow.Decimal128Type{Precision: 5, Scale: 2})
}

func TestAvroKeepsEveryValue(t *testing.T) {
	lacking := arrowFile(t, `[{"a":5,"b":"01:02:03.000000004","c":[{"key":1,"value":"x"}]}]`,
		arrow.FixedWidthTypes.Duration_ms, arrow.FixedWidthTypes.Time64ns, arrow.MapOf(arrow.PrimitiveTypes.Int32, arrow.BinaryTypes.String))
	for in, warned := range map[string]int{everyScalar(t): 0, storedFile(t): 0, lacking: 2} {
		out, warnings := to(t, "avro", in)
		if got, want := lines(t, out), lines(t, in); got != want || strings.Count(warnings, "\n") != warned {
			t.Errorf("Avro holds\n%s, want\n%s\n%s", got, want, warnings)
		}
	}
}

func TestNarrowDecimalsStayExact(t *testing.T) {
	in := arrowFile(t, `[{"a":"1234567890123456.75","b":"-1.50"},{}]`, &arrow.Decimal64Type{Precision: 18, Scale: 2}, &arrow.Decimal32Type{Precision: 9, Scale: 2})
	for _, format := range []string{"avro", "parquet"} {
		out, warnings := to(t, format, in)
		if got, want := lines(t, out), lines(t, in); got != want || warnings != "" {
			t.Errorf("%s holds\n%s, want\n%s\n%s", format, got, want, warnings)
		}
	}
}

func TestAvroKeepsEachObjectOfEveryBlock(t *testing.T) {
	var records []string
	for i := range 600 {
		records = append(records, fmt.Sprintf(`{"text":"%01000d","one":{"n":%d},"many":[{"n":%d},{"n":null},{"n":-1}]}`, i, i, i))
	}
	want := strings.Join(records, " ")
	if out, _ := to(t, "avro", file(t, "in.ndjson", want)); lines(t, out) != want {
		t.Error("the records differ")
	}
}
