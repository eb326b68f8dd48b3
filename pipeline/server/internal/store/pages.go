package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// The layout of bbolt's pages. A page starts with its number (8 bytes), its kind (2), its
// count of elements (2) and its count of further pages (4). An element of a branch is the
// place (4) and length (4) of a key, and a page number (8). One of a leaf is its flags (4),
// the place (4) and length (4) of a key, and the length (4) of the value that follows it.
const (
	pageHeaderBytes, elementBytes, bucketHeaderBytes = 16, 16, 16
	branchPage, leafPage                             = 1, 2
	bucketElement                                    = 1
	// maxDepth is far above that of any tree that fits on a disk.
	maxDepth = 64
)

var (
	native = binary.NativeEndian

	errElement = errors.New("an element lies outside its page")
	errOrder   = errors.New("its keys are out of order")
)

// pageChecker checks the tree of a bbolt file before bbolt is let at it. bbolt trusts
// every length and page number, and reads them on a goroutine whose panic ends the process.
type pageChecker struct {
	data     []byte
	pageSize uint64
	seen     []bool
}

// checkPages takes the part of a file that is in use.
func checkPages(data []byte, pageSize int, root uint64) error {
	c := pageChecker{data: data, pageSize: uint64(pageSize), seen: make([]bool, len(data)/pageSize)}
	return c.tree(root, nil, nil, 0)
}

// tree checks a page and all below it. Unless they are nil, its first key must be first, and all must be less than limit.
func (c *pageChecker) tree(number uint64, first, limit []byte, depth int) error {
	pages := uint64(len(c.seen))
	if number < 2 || number >= pages {
		return fmt.Errorf("there is no page %d", number)
	}
	page := c.data[number*c.pageSize:]
	count := 1 + uint64(native.Uint32(page[12:]))
	if native.Uint64(page) != number || count > pages-number {
		return fmt.Errorf("page %d has a wrong header", number)
	}
	for i := number; i < number+count; i++ {
		if c.seen[i] {
			return fmt.Errorf("page %d is used twice", i)
		}
		c.seen[i] = true
	}
	return c.node(page[:count*c.pageSize], first, limit, depth)
}

func (c *pageChecker) node(page, first, limit []byte, depth int) error {
	if len(page) < pageHeaderBytes || depth > maxDepth {
		return errElement
	}
	kind, count := native.Uint16(page[8:]), int(native.Uint16(page[10:]))
	if kind != leafPage && kind != branchPage || count == 0 && (kind == branchPage || first != nil) || pageHeaderBytes+count*elementBytes > len(page) {
		return errors.New("a page has a wrong kind or count")
	}
	// The walk goes backwards, so that each key is the limit of the one before it.
	for i := count - 1; i >= 0; i-- {
		element := page[pageHeaderBytes+i*elementBytes:]
		field := func(n int) uint64 { return uint64(native.Uint32(element[4*n:])) }
		at, keyBytes, valueBytes := field(0), field(1), uint64(0)
		if kind == leafPage {
			at, keyBytes, valueBytes = field(1), field(2), field(3)
		}
		if keyBytes == 0 || at+keyBytes+valueBytes > uint64(len(element)) {
			return errElement
		}
		key, value := element[at:at+keyBytes], element[at+keyBytes:at+keyBytes+valueBytes]
		if limit != nil && bytes.Compare(key, limit) >= 0 || i == 0 && first != nil && !bytes.Equal(key, first) {
			return errOrder
		}
		var err error
		if kind == branchPage {
			err = c.tree(native.Uint64(element[8:]), key, limit, depth+1)
		} else if field(0)&bucketElement != 0 {
			err = c.bucket(value, depth+1)
		}
		if err != nil {
			return err
		}
		limit = key
	}
	return nil
}

// bucket checks a bucket, whose value starts with the number of its root. A small one has 0 there, and holds its one leaf.
func (c *pageChecker) bucket(value []byte, depth int) error {
	if len(value) < bucketHeaderBytes {
		return errElement
	}
	if root := native.Uint64(value); root != 0 {
		return c.tree(root, nil, nil, depth)
	}
	return c.node(value[bucketHeaderBytes:], nil, nil, depth)
}
