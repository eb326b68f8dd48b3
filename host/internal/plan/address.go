package plan

import (
	"net/netip"

	"github.com/sluice-rules/sluice/host/internal/arena"
	"github.com/sluice-rules/sluice/host/internal/bind"
	"github.com/sluice-rules/sluice/host/internal/bitmap"
	"github.com/sluice-rules/sluice/host/internal/lookup"
	"github.com/sluice-rules/sluice/host/internal/syntax"
)

// addresses are the rows of a view that have been parsed so far. An IPv6
// address is parsed again where it is tested.
type addresses struct {
	done, four, six bitmap.Bits
	values          []uint64
}

// denseShare says that from one row in this many, a kernel parses them all sooner.
const denseShare = 8

// addresses parses the rows of need, all of which v knows.
func (m *Machine) addresses(v *view, need bitmap.Bits) *addresses {
	state, n := &m.views[v.id], m.len(v.field.scope)
	a := &state.addresses
	if a.done == nil {
		*a = addresses{m.arena.None(n), m.arena.None(n), m.arena.None(n), arena.Make[uint64](&m.arena, n)}
	}
	todo := m.temp(need, need).Remove(a.done)
	if state.Texts.Rows != nil && m.kernels.Count(todo) > n/denseShare && !a.done.Any() {
		quads := arena.Make[uint32](&m.stack, n)
		m.kernels.ParseIPv4s(quads, a.four, state.Texts.Offsets, state.Texts.Data)
		for row, quad := range quads {
			a.values[row] = uint64(quad)
		}
		todo.Remove(a.done.Add(a.four.Keep(state.Texts.Rows)))
	}
	a.done.Add(todo)
	a.four.Add(todo)
	for row := range m.temp(todo, need).Keep(state.Numbers.Ints.Rows).Rows() {
		a.values[row] = uint64(uint32(state.Ints.Values[row]))
	}
	for row := range todo.Keep(state.Texts.Rows).Rows() {
		text := state.Texts.At(row)
		ip, ok := lookup.ParseIPv4(text)
		if !ok {
			text = bind.WithoutPort(text)
			ip, ok = lookup.ParseIPv4(text)
		}
		if ok {
			a.values[row] = uint64(ip)
		} else if addr, ok := lookup.ParseIPv6(text); addr.Is4() {
			a.values[row] = fourBytes(addr)
		} else {
			a.four.Clear(row)
			if ok {
				a.six.Set(row)
			}
		}
	}
	return a
}

func fourBytes(addr netip.Addr) uint64 {
	b := addr.As4()
	return uint64(b[0])<<24 | uint64(b[1])<<16 | uint64(b[2])<<8 | uint64(b[3])
}

// address reads e as an address. A hint tells formats with no types to expect an integer.
func (c *compiler) address(e syntax.Expr) *view {
	return c.viewOf(e, bind.Reading{As: bind.Address, Numbers: c.hint(e) == syntax.HintNumber})
}

func (c *compiler) isAddress(v *view) func() *node {
	return func() *node {
		return c.sparse("address", v, nil, func() sparse {
			return func(m *Machine, yes, need bitmap.Bits) {
				a := m.addresses(v, need)
				yes.Add(a.four).Add(a.six)
			}
		})
	}
}

func (c *compiler) subnet(cond *syntax.Subnet, negated bool) *node {
	if !cond.Prefix.Addr().Is4() {
		return c.inNetworks(cond.Value, cond.Prefix, lookup.NewNetworks([]netip.Prefix{cond.Prefix}), negated)
	}
	v, first := c.address(cond.Value), fourBytes(cond.Prefix.Addr())
	last := first + 1<<(32-cond.Prefix.Bits()) - 1
	return c.negateIf(negated, c.sparse("subnet", v, cond.Prefix, func() sparse {
		return func(m *Machine, yes, need bitmap.Bits) {
			a, inside := m.addresses(v, need), m.stack.Bits(64*len(need))
			m.kernels.InRange(inside, a.values, first, last)
			yes.Add(inside.Keep(a.four))
		}
	}), c.isAddress(v))
}

func (c *compiler) inNetworks(e syntax.Expr, name any, set *lookup.Networks, negated bool) *node {
	v := c.address(e)
	return c.negateIf(negated, c.sparse("networks", v, name, func() sparse {
		return func(m *Machine, yes, need bitmap.Bits) {
			a := m.addresses(v, need)
			set.Match4(yes, m.temp(need, need).Keep(a.four), a.values)
			for row := range need.Keep(a.six).Rows() {
				if addr, _ := lookup.ParseIPv6(bind.WithoutPort(m.views[v.id].Texts.At(row))); set.Contains6(addr) {
					yes.Set(row)
				}
			}
		}
	}), c.isAddress(v))
}
