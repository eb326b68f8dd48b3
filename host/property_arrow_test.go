package host_test

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// The arrays built here live on Go's heap, so none needs releasing.

// arrowBatch stores records in types that are drawn anew for each batch.
func (g *generator) arrowBatch(records []any) arrow.RecordBatch {
	fields, columns := g.arrowMembers(records)
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, int64(len(records)))
}

func (g *generator) arrowMembers(objects []any) (fields []arrow.Field, columns []arrow.Array) {
	members := map[string][]any{}
	for i, v := range objects {
		object, _ := v.(map[string]any)
		for key, member := range object {
			if members[key] == nil {
				members[key] = make([]any, len(objects))
			}
			members[key][i] = member
		}
	}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		column := g.arrowColumn(members[key])
		fields, columns = append(fields, arrow.Field{Name: key, Type: column.DataType(), Nullable: true}), append(columns, column)
	}
	return fields, columns
}

// arrowColumn stores values, often as a slice of a longer array.
func (g *generator) arrowColumn(values []any) arrow.Array {
	if len(values) == 0 || g.chance(60) {
		return g.arrowArray(values)
	}
	before := make([]any, pick(g, 1, 3, 8, 13))
	for i := range before {
		before[i] = pick(g, values...)
	}
	return array.NewSlice(g.arrowArray(slices.Concat(before, values, before[:1])), int64(len(before)), int64(len(before)+len(values)))
}

func (g *generator) arrowArray(values []any) arrow.Array {
	var types []reflect.Type
	var present []any
	valid := make([]byte, bitutil.BytesForBits(int64(len(values))))
	for i, v := range values {
		if v != nil {
			bitutil.SetBit(valid, i)
			present = append(present, v)
			if !slices.Contains(types, reflect.TypeOf(v)) {
				types = append(types, reflect.TypeOf(v))
			}
		}
	}
	switch {
	case len(types) == 0:
		return array.MakeArrayOfNull(memory.DefaultAllocator, pick[arrow.DataType](g, arrow.Null, arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64), len(values))
	case len(types) > 1:
		return g.arrowUnion(values, types)
	}

	// Real values lie under the nulls, where nothing may read them.
	filled := slices.Clone(values)
	for i := range filled {
		if filled[i] == nil {
			filled[i] = pick(g, present...)
		}
	}
	full := g.arrowDense(filled).Data().(*array.Data)
	if len(present) == len(values) {
		return array.MakeFromData(full)
	}
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(valid)}, full.Buffers()[1:]...)
	data := array.NewData(full.DataType(), len(values), buffers, full.Children(), len(values)-len(present), 0)
	if full.DataType().ID() == arrow.DICTIONARY {
		data.SetDictionary(full.Dictionary())
	}
	return array.MakeFromData(data)
}

func (g *generator) arrowUnion(values []any, types []reflect.Type) arrow.Array {
	dense := g.chance(50)
	ids, offsets, members := make([]int8, len(values)), make([]int32, len(values)), make([][]any, len(types))
	for i, v := range values {
		id := max(slices.Index(types, reflect.TypeOf(v)), 0)
		ids[i], offsets[i] = int8(2*id+1), int32(len(members[id]))
		for j := range members {
			if j == id {
				members[j] = append(members[j], v)
			} else if !dense {
				members[j] = append(members[j], nil)
			}
		}
	}
	var fields []arrow.Field
	var codes []arrow.UnionTypeCode
	var children []arrow.ArrayData
	for id, member := range members {
		child := g.arrowColumn(member)
		fields = append(fields, arrow.Field{Name: fmt.Sprint(id), Type: child.DataType(), Nullable: true})
		codes, children = append(codes, int8(2*id+1)), append(children, child.Data())
	}
	if dense {
		return rawArray(arrow.DenseUnionOf(fields, codes), len(values), children, arrow.GetBytes(ids), arrow.GetBytes(offsets))
	}
	return rawArray(arrow.SparseUnionOf(fields, codes), len(values), children, arrow.GetBytes(ids))
}

// rawArray makes an array with no nulls from the buffers that follow its validity.
func rawArray(t arrow.DataType, length int, children []arrow.ArrayData, contents ...[]byte) arrow.Array {
	buffers := []*memory.Buffer{nil}
	for _, b := range contents {
		buffers = append(buffers, memory.NewBufferBytes(b))
	}
	return array.MakeFromData(array.NewData(t, length, buffers, children, 0, 0))
}

func converted[From, To any](values []From, convert func(From) To) []To {
	result := make([]To, len(values))
	for i, v := range values {
		result[i] = convert(v)
	}
	return result
}

func allAs[T any](values []any) []T { return converted(values, func(v any) T { return v.(T) }) }

func fixedWidth[T arrow.NumericType](t arrow.DataType, values []T) arrow.Array {
	return rawArray(t, len(values), nil, arrow.GetBytes(values))
}

// narrowed stores integers as T, or gives nil if one does not fit.
func narrowed[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](values []int64) arrow.Array {
	if slices.ContainsFunc(values, func(v int64) bool { return int64(T(v)) != v || T(v) > 0 != (v > 0) }) {
		return nil
	}
	return fixedWidth(arrow.GetDataType[T](), converted(values, func(v int64) T { return T(v) }))
}

func (g *generator) arrowIntegers(values []int64) arrow.Array {
	for {
		narrow := pick(g, narrowed[int8], narrowed[int16], narrowed[int32], narrowed[int64], narrowed[uint8], narrowed[uint16], narrowed[uint32], narrowed[uint64])
		if a := narrow(values); a != nil {
			return a
		}
	}
}

// arrowDense stores values of one type, none of them nil, with no offset.
func (g *generator) arrowDense(values []any) arrow.Array {
	switch values[0].(type) {
	case map[string]any:
		fields, columns := g.arrowMembers(values)
		return rawArray(arrow.StructOf(fields...), len(values), converted(columns, arrow.Array.Data))
	case []any:
		return g.arrowLists(allAs[[]any](values))
	case string, int64:
		if g.chance(25) {
			return g.arrowDictionary(values)
		}
	}
	return g.arrowScalars(values)
}

func (g *generator) arrowScalars(values []any) arrow.Array {
	switch values[0].(type) {
	case int64:
		return g.arrowIntegers(allAs[int64](values))
	case uint64:
		return fixedWidth(arrow.PrimitiveTypes.Uint64, allAs[uint64](values))
	case float64:
		return fixedWidth(arrow.PrimitiveTypes.Float64, allAs[float64](values))
	case float32:
		return fixedWidth(arrow.PrimitiveTypes.Float32, allAs[float32](values))
	case time.Time:
		return g.arrowTimes(allAs[time.Time](values))
	case bool:
		b := array.NewBooleanBuilder(memory.DefaultAllocator)
		b.AppendValues(allAs[bool](values), nil)
		return b.NewArray()
	}
	types := arrow.BinaryTypes
	b := array.NewBuilder(memory.DefaultAllocator, pick(g, types.String, types.String, types.LargeString, types.StringView))
	for _, v := range values {
		b.(array.StringLikeBuilder).Append(v.(string))
	}
	return b.NewArray()
}

func (g *generator) arrowTimes(times []time.Time) arrow.Array {
	if !g.zoned && g.chance(50) && !slices.ContainsFunc(times, func(t time.Time) bool { return !t.Equal(t.Truncate(24 * time.Hour)) }) {
		return fixedWidth(arrow.FixedWidthTypes.Date32, converted(times, func(t time.Time) int32 { return int32(t.Unix() / 86400) }))
	}
	unit := pick(g, arrow.Millisecond, arrow.Microsecond, arrow.Nanosecond)
	in := map[arrow.TimeUnit]func(time.Time) int64{arrow.Millisecond: time.Time.UnixMilli, arrow.Microsecond: time.Time.UnixMicro, arrow.Nanosecond: time.Time.UnixNano}
	zone := pick(g, "UTC", "Asia/Tokyo")
	if !g.zoned {
		zone = pick(g, zone, "")
	}
	return fixedWidth(&arrow.TimestampType{Unit: unit, TimeZone: zone}, converted(times, in[unit]))
}

func (g *generator) arrowDictionary(values []any) arrow.Array {
	var distinct []any
	places := map[any]int64{}
	indices := g.arrowIntegers(converted(values, func(v any) int64 {
		if _, ok := places[v]; !ok {
			places[v], distinct = int64(len(distinct)), append(distinct, v)
		}
		return places[v]
	}))
	dictionary := g.arrowScalars(distinct)
	return array.NewDictionaryArray(&arrow.DictionaryType{IndexType: indices.DataType(), ValueType: dictionary.DataType()}, indices, dictionary)
}

func (g *generator) arrowLists(lists [][]any) arrow.Array {
	offsets, shortest, longest := []int64{0}, math.MaxInt, 0
	for i, list := range lists {
		offsets, shortest, longest = append(offsets, offsets[i]+int64(len(list))), min(shortest, len(list)), max(longest, len(list))
	}
	elements := g.arrowColumn(slices.Concat(lists...))
	children := []arrow.ArrayData{elements.Data()}
	switch {
	case shortest == longest && longest > 0 && g.chance(50):
		return rawArray(arrow.FixedSizeListOf(int32(longest), elements.DataType()), len(lists), children)
	case g.chance(30):
		return rawArray(arrow.LargeListOf(elements.DataType()), len(lists), children, arrow.GetBytes(offsets))
	}
	return rawArray(arrow.ListOf(elements.DataType()), len(lists), children, arrow.GetBytes(converted(offsets, func(v int64) int32 { return int32(v) })))
}
