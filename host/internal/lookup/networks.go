package lookup

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
	"slices"

	"github.com/gaissmai/bart"
)

// Networks is a set of IP networks. An IPv4 network holds only IPv4 addresses, and an IPv6 network
// only IPv6 ones.
//
// IPv4 networks are sorted, disjoint spans. The address space is cut into equal blocks, many more
// than there are spans, and a bitmap of the blocks that touch one turns most addresses down.
type Networks struct {
	shift    uint8    // an address, shifted by this, is its block
	touched  []uint64 // by block
	before   []uint32 // by word of touched, and one more: how many spans end before it
	spans    []span
	v6       *bart.Lite // nil if there are none
	distinct int
}

type span struct{ first, last uint32 }

// NewNetworks returns the set of valid prefixes, which may repeat, nest and have host bits set.
// An IPv4-mapped prefix stands for its IPv4 network.
func NewNetworks(prefixes []netip.Prefix) *Networks {
	n := new(Networks)
	v4 := make([]uint64, 0, len(prefixes)) // the address above the length, which sorts a network before those inside it
	for _, p := range prefixes {
		p = canonical(p)
		if p.Addr().Is4() {
			v4 = append(v4, uint64(number(p.Addr()))<<8|uint64(p.Bits()))
			continue
		}
		if n.v6 == nil {
			n.v6 = new(bart.Lite)
		}
		n.v6.Insert(p)
		n.distinct = n.v6.Size()
	}
	slices.Sort(v4)
	v4 = slices.Compact(v4)
	n.distinct, n.spans = n.distinct+len(v4), make([]span, 0, len(v4))
	for _, p := range v4 {
		if first := uint32(p >> 8); len(n.spans) == 0 || first > n.spans[len(n.spans)-1].last {
			n.spans = append(n.spans, span{first, first | ^uint32(0)>>uint8(p)})
		}
	}
	n.indexSpans()
	return n
}

func canonical(p netip.Prefix) netip.Prefix {
	p = p.Masked()
	if p.Addr().Is4In6() {
		return netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-96)
	}
	return p
}

func number(v4 netip.Addr) uint32 {
	octets := v4.As4()
	return binary.BigEndian.Uint32(octets[:])
}

func (n *Networks) indexSpans() {
	blockBits := min(max(bits.Len(uint(len(n.spans)))+6, 8), 24)
	n.shift = uint8(32 - blockBits)
	n.touched = make([]uint64, 1<<blockBits/64)
	n.before = make([]uint32, len(n.touched)+1)
	for _, s := range n.spans {
		for block := s.first >> n.shift; block <= s.last>>n.shift; block++ {
			n.touched[block/64] |= 1 << (block % 64)
		}
		n.before[s.last>>n.shift/64+1]++
	}
	for i := range n.touched {
		n.before[i+1] += n.before[i]
	}
}

// Contains4 reports whether a network holds the IPv4 address, whose first octet is the top byte.
func (n *Networks) Contains4(addr uint32) bool {
	block := addr >> (n.shift & 31)
	return n.touched[block/64]>>(block%64)&1 != 0 && n.search(addr)
}

// Match4 adds to dst the rows of need whose address [Networks.Contains4] accepts.
func (n *Networks) Match4(dst, need, addrs []uint64) {
	touched, shift := n.touched, n.shift&31
	for w, word := range need {
		var near uint64
		for ; word != 0; word &= word - 1 {
			i := bits.TrailingZeros64(word) & 63
			block := uint32(addrs[w*64+i]) >> shift
			near |= touched[block/64] >> (block % 64) & 1 << i
		}
		for ; near != 0; near &= near - 1 {
			if n.search(uint32(addrs[w*64+bits.TrailingZeros64(near)])) {
				dst[w] |= near & -near
			}
		}
	}
}

// search tests addr against the first span that ends at or after it.
func (n *Networks) search(addr uint32) bool {
	word := addr >> n.shift / 64
	lo, hi := n.before[word], n.before[word+1]
	for lo < hi {
		if mid := (lo + hi) / 2; n.spans[mid].last < addr {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	return int(lo) < len(n.spans) && n.spans[lo].first <= addr
}

// Contains6 reports whether a network holds addr, which may be anything that ParseIPv6 returns.
func (n *Networks) Contains6(addr netip.Addr) bool {
	addr = addr.Unmap()
	if addr.Is4() {
		return n.Contains4(number(addr))
	}
	return n.v6 != nil && n.v6.Contains(addr)
}

// Len returns the number of distinct networks.
func (n *Networks) Len() int { return n.distinct }
