package lookup

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/gaissmai/bart"

	"github.com/sluice-rules/sluice/host/internal/match"
)

var sizes = []int{0, 1, 2, 3, 7, 8, 9, 50, 1000, 20000}

func column(rows []string) match.Column {
	col := match.Column{Offsets: []int32{0}}
	for _, row := range rows {
		col.Data = append(col.Data, row...)
		col.Offsets = append(col.Offsets, int32(len(col.Data)))
	}
	return col
}

func generate[T any](n int, value func() T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = value()
	}
	return values
}

func TestStringsAgreeWithAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	text := func() string { return string(generate(r.IntN(24), func() byte { return "\x00\xff"[r.IntN(2)] })) }
	for _, size := range sizes {
		values, first := generate(size, text), map[string]int{}
		for i, v := range slices.Backward(values) {
			first[v] = i
		}
		s := NewStrings(values)
		if s.Len() != len(first) {
			t.Fatalf("Len is %d, want %d", s.Len(), len(first))
		}
		rows := append(generate(2000, text), values...)
		need, dst := generate(len(rows)/64, r.Uint64), generate(len(rows)/64, r.Uint64)
		expected := slices.Clone(dst)
		for i, row := range rows {
			want, ok := first[row]
			if !ok {
				want = -1
			} else if i/64 < len(need) {
				expected[i/64] |= need[i/64] & (1 << (i % 64))
			}
			if got := s.Index([]byte(row)); got != want {
				t.Fatalf("Index(%q) among %d is %d, want %d", row, size, got, want)
			}
		}
		match.Matcher(s).Match(dst, need, column(rows), nil)
		if !slices.Equal(dst, expected) {
			t.Fatalf("Match among %d gives %x, want %x", size, dst, expected)
		}
	}
}

func TestIntsAgreeWithAMap(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, value := range []func() int64{
		func() int64 { return r.Int64N(3000) - 1500 },
		func() int64 { return math.MaxInt64 - r.Int64N(100) },
		func() int64 { return int64(1<<63 - 50 + r.Uint64N(100)) },
		func() int64 { return r.Int64N(5000) << 40 },
		func() int64 { return int64(r.Uint64()) },
	} {
		for _, size := range sizes {
			values, want := generate(size, value), map[int64]bool{}
			for _, v := range values {
				want[v] = true
			}
			s := NewInts(values)
			if s.Len() != len(want) {
				t.Fatalf("Len is %d, want %d", s.Len(), len(want))
			}
			for _, near := range slices.Concat(values, generate(500, value), []int64{0, math.MinInt64}) {
				for _, v := range []int64{near - 1, near, near + 1} {
					if s.Contains(v) != want[v] {
						t.Fatalf("Contains(%d) among %d is %v", v, size, !want[v])
					}
				}
			}
		}
	}
}

func address(v uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, v)))
}

func TestNetworksAgreeWithPrefixContains(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for round := range 400 {
		// Few random bits crowd the networks together, at either end of the address space.
		spread, base := ^uint32(0)>>r.IntN(24), -uint32(round%2)
		shortest := r.IntN(33)
		var probes []uint32
		prefixes := generate(r.IntN(1+round/2), func() netip.Prefix {
			v, length := base^r.Uint32()&spread, shortest+r.IntN(33-shortest)
			host := ^uint32(0) >> length
			probes = append(probes, v, v&^host, v&^host-1, v|host, v|host+1)
			return netip.PrefixFrom(address(v), length)
		})
		n := NewNetworks(prefixes)
		for _, v := range append(probes, 0, math.MaxUint32, r.Uint32()) {
			addr := address(v)
			if want := slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }); n.Contains4(v) != want {
				t.Fatalf("%v in %v is %v", addr, prefixes, !want)
			}
			row, got := r.IntN(128), make([]uint64, 2)
			need, addrs := make([]uint64, 2), slices.Repeat([]uint64{uint64(v)}, 128)
			need[row/64] = 1 << (row % 64)
			n.Match4(got, need, addrs)
			if !n.Contains4(v) {
				clear(need)
			}
			if !slices.Equal(got, need) {
				t.Fatalf("Match4 of %v in row %d gives %x, want %x", addr, row, got, need)
			}
		}
	}
}

func TestNetworksKeepVersionsApart(t *testing.T) {
	for _, c := range []struct {
		network, addr string
		want          bool
	}{
		{"::/0", "1.2.3.4", false},
		{"::/0", "::ffff:1.2.3.4", false},
		{"::/0", "::1", true},
		{"0.0.0.0/0", "::1", false},
		{"0.0.0.0/0", "::ffff:1.2.3.4", true},
		{"::ffff:10.0.0.0/104", "10.9.9.9", true},
		{"::ffff:10.0.0.0/104", "11.0.0.0", false},
		{"::ffff:0:0/95", "1.2.3.4", false},
		{"2001:db8::5/32", "2001:db8:ffff::", true},
		{"2001:db8::/32", "2001:db9::", false},
	} {
		p := netip.MustParsePrefix(c.network)
		n := NewNetworks([]netip.Prefix{p, p.Masked()})
		if got := n.Contains6(netip.MustParseAddr(c.addr)); got != c.want || n.Len() != 1 {
			t.Errorf("%s in %s is %v, with Len %d", c.addr, c.network, got, n.Len())
		}
	}
}

// each measures f on inputs too many for the branch predictor to learn.
func each[T any](b *testing.B, name string, input func() T, f func(T) bool) {
	b.Run(name, func(b *testing.B) {
		inputs := generate(1<<15, input)
		for i := 0; b.Loop(); i++ {
			f(inputs[i&(1<<15-1)])
		}
	})
}

func BenchmarkSets(b *testing.B) {
	r := rand.New(rand.NewPCG(1, 2))
	token := func() string { return fmt.Sprint("key-", r.IntN(1e7)) }
	for _, size := range []int{10, 20000, 1000000} {
		texts, ints := NewStrings(generate(size, token)), NewInts(generate(size, r.Int64))
		each(b, fmt.Sprint("Strings/", size), func() []byte { return []byte(token()) }, func(v []byte) bool { return texts.Index(v) >= 0 })
		each(b, fmt.Sprint("Ints/", size), r.Int64, ints.Contains)
	}
	for _, size := range []int{1, 5000, 200000} {
		prefixes := generate(size, func() netip.Prefix { return netip.PrefixFrom(address(r.Uint32()), 18+r.IntN(15)).Masked() })
		each(b, fmt.Sprint("Networks/", size), r.Uint32, NewNetworks(prefixes).Contains4)
		var trie bart.Lite
		for _, p := range prefixes {
			trie.Insert(p)
		}
		each(b, fmt.Sprint("Bart/", size), func() netip.Addr { return address(r.Uint32()) }, trie.Contains)
	}
}
