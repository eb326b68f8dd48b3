package pipeline

// RowOf returns the row number of the record at an index of Rows, in a span or not.
func (b *Batch) RowOf(index int) int64 {
	row := b.FirstRow + int64(index)
	for i := 0; i < len(b.Faults) && b.Faults[i].Row <= row; i++ {
		if b.Faults[i].bad != nil {
			row++
		}
	}
	return row
}
