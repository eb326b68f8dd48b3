package parquet

import "slices"

const (
	// Text of up to shortText bytes moves in blocks of textBlock.
	shortText, textBlock = 128, 16
	// lookUpRun is how many values are located before any is copied, so that the
	// cache misses of each pass overlap.
	lookUpRun = 256
)

type dictionary struct {
	values
	size int
	// width is set if the values are short text. It is the whole blocks that hold
	// the longest, and there is room for as much after the last.
	width int
}

// measure readies a dictionary of text.
func (d *dictionary) measure() {
	longest := 1
	for i := range d.size {
		longest = max(longest, int(d.offsets[i+1]-d.offsets[i]))
	}
	if longest <= shortText {
		d.width = (longest + textBlock - 1) / textBlock * textBlock
		d.data.reserve(d.width)
	}
}

// lookUp appends the values at indexes, which have the given size, or 0 for text.
func (d *dictionary) lookUp(out *values, indexes []int32, size int) {
	if d.width == 0 {
		out.gather(&d.values, indexes, size)
		return
	}
	var starts [lookUpRun]int32
	ends := out.ends(len(indexes))
	for run := range slices.Chunk(indexes, lookUpRun) {
		out.data.reserve(len(run) * d.width)
		from := len(out.data)
		out.data = out.data[:locate(starts[:len(run)], ends, d.offsets, run, int32(from))]
		moveBlocks(out.data[:cap(out.data)], d.data[:cap(d.data)], starts[:len(run)], ends, from, d.width)
		ends = ends[len(run):]
	}
}

// locate finds where values start in a dictionary, and where their copies end.
func locate(starts, ends, offsets, indexes []int32, end int32) int32 {
	starts, ends = starts[:len(indexes)], ends[:len(indexes)]
	for i, index := range indexes {
		start := offsets[index]
		end += offsets[index+1] - start
		starts[i], ends[i] = start, end
	}
	return end
}

// moveBlocks copies width bytes for each value, whose surplus the next overwrites.
func moveBlocks(dst, src []byte, starts, ends []int32, at, width int) {
	ends = ends[:len(starts)]
	for i, start := range starts {
		for to, from, stop := at, int(start), at+width; to < stop; to, from = to+textBlock, from+textBlock {
			*(*[textBlock]byte)(dst[to : to+textBlock]) = [textBlock]byte(src[from : from+textBlock])
		}
		at = int(ends[i])
	}
}
