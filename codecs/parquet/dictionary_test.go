package parquet

import (
	"math/rand/v2"
	"testing"
)

func TestDictionaryTextOfEveryLength(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, longest := range []int{0, 1, textBlock, textBlock + 1, shortText, shortText + 1} {
		d := dictionary{size: 2000}
		want := make([]string, d.size)
		for i := range want {
			text := d.data.extend(random.IntN(longest + 1))
			for j := range text {
				text[j] = byte(random.Uint32())
			}
			want[i], d.ends(1)[0] = string(text), int32(len(d.data))
		}
		d.measure()
		if (d.width == 0) != (longest > shortText) {
			t.Errorf("text of up to %d bytes has the width %d", longest, d.width)
		}
		indexes := []int32{int32(d.size - 1)}
		for range 3000 {
			indexes = append(indexes, random.Int32N(int32(d.size)))
		}
		var got values
		d.lookUp(&got, indexes[:7], 0)
		d.lookUp(&got, indexes[7:], 0)
		for i, index := range indexes {
			if string(got.at(i, 0)) != want[index] {
				t.Fatalf("value %d is %q, want %q", i, got.at(i, 0), want[index])
			}
		}
	}
}
