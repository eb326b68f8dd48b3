package decompress

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestEveryCodecKeepsItsLimit(t *testing.T) {
	var content []byte
	for i := range 100_000 {
		content = strconv.AppendInt(content, int64(i/500), 10)
	}
	var out bytes.Buffer
	through := func(w io.WriteCloser) []byte {
		defer out.Reset()
		must(w.Write(content))
		must(0, w.Close())
		return bytes.Clone(out.Bytes())
	}
	half := must(zstd.NewWriter(nil)).EncodeAll(content[:len(content)/2], nil)
	for i, c := range []struct {
		codec Codec
		block []byte
	}{
		{Snappy, snappy.Encode(nil, content)}, {Gzip, through(gzip.NewWriter(&out))}, {Deflate, through(must(flate.NewWriter(&out, 1)))},
		{LZ4, through(lz4.NewWriter(&out))}, {Brotli, through(brotli.NewWriter(&out))}, {XZ, through(must(xz.NewWriter(&out)))},
		// A frame that does not give its size, and two that each give their own.
		{Zstd, through(must(zstd.NewWriter(&out)))}, {Zstd, must(zstd.NewWriter(nil)).EncodeAll(content[len(content)/2:], half)},
	} {
		size, dst := len(content), make([]byte, len(content)+1)
		for _, limit := range []int{size, 1 << 30} {
			if got, err := c.codec.Append([]byte("x"), c.block, limit); err != nil || string(got) != "x"+string(content) || cap(got) > 3*size {
				t.Errorf("case %d gives %d bytes in room for %d: %v", i, len(got), cap(got), err)
			}
		}
		for _, limit := range []int{0, size / 3, size - 1} {
			if got, err := c.codec.Append(nil, c.block, limit); !errors.Is(err, ErrLimit) || len(got) > limit {
				t.Errorf("case %d gives %d bytes for a limit of %d: %v", i, len(got), limit, err)
			}
		}
		if err := c.codec.Fill(dst[:size], c.block); err != nil || !bytes.Equal(dst[:size], content) || !c.codec.CanHold(len(c.block), size) {
			t.Errorf("case %d does not fill its size: %v", i, err)
		}
		if c.codec.Fill(dst, c.block) == nil || c.codec.Fill(dst[:size-1], c.block) == nil || c.codec.Fill(dst[:size], c.block[:len(c.block)*2/3]) == nil {
			t.Errorf("case %d fills another size, or from a part of its block", i)
		}
	}
}

// Java's writers give no size, so where the room runs out depends on the content.
func TestZstdOutgrowsAnyRoom(t *testing.T) {
	random, w := rand.New(rand.NewPCG(1, 2)), must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1)))
	for range 60 {
		var content []byte
		var block bytes.Buffer
		w.Reset(&block)
		for range 1 + random.IntN(5) {
			word := make([]byte, 1<<random.IntN(12))
			for i := range word {
				word[i] = byte(random.IntN(1 + len(word)%250))
			}
			piece := bytes.Repeat(word, 1+random.IntN(200_000)/len(word))
			content = append(content, piece...)
			must(w.Write(piece))
			must(0, w.Flush())
		}
		must(0, w.Close())
		if got, err := Zstd.Append(make([]byte, 0, random.IntN(len(content))), block.Bytes(), len(content)); err != nil || !bytes.Equal(got, content) {
			t.Fatalf("%d of %d bytes: %v", len(got), len(content), err)
		}
		if _, err := Zstd.Append(nil, block.Bytes(), random.IntN(len(content))); !errors.Is(err, ErrLimit) {
			t.Fatalf("past the limit: %v", err)
		}
	}
}

func TestZstdTakesNoMemoryForAFalseSize(t *testing.T) {
	// The frame claims 100 MiB, and has one empty block.
	got, err := Zstd.Append(nil, []byte("\x28\xb5\x2f\xfd\x80\x00\x00\x00\x40\x06\x01\x00\x00"), 128<<20)
	if err == nil || cap(got) > 0 {
		t.Errorf("room for %d bytes: %v", cap(got), err)
	}
}
