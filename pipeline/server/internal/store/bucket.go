package store

import (
	"bytes"
	"hash/crc32"

	"go.etcd.io/bbolt"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// transaction changes a database only through its buckets, which keep its totals.
type transaction struct {
	root bucket
	// The sum of totals covers the whole database but for the bucket meta. Its other numbers are what the transaction has added, less what it has removed.
	totals
	// writes counts the database's commits.
	writes int64
}

// totals adds up the checksums of some entries and buckets, and counts the entries and the bytes of their values.
type totals struct {
	sum            uint64
	entries, bytes int64
}

// add takes a sign of +1 or -1.
func (t *totals) add(sign int64, part totals) {
	t.sum, t.entries, t.bytes = t.sum+uint64(sign)*part.sum, t.entries+sign*part.entries, t.bytes+sign*part.bytes
}

func newTransaction(tx *bbolt.Tx) *transaction {
	t := &transaction{}
	t.root = bucket{bolt: tx.Cursor().Bucket(), tx: t}
	return t
}

// bucket is a bucket of bbolt. One that does not exist has no bolt.
type bucket struct {
	bolt *bbolt.Bucket
	tx   *transaction
	// seed is the bucket's own checksum, which covers its path.
	seed uint32
}

func (b bucket) exists() bool { return b.bolt != nil }

func (b bucket) checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Update(b.seed+uint32(len(key)), castagnoli, key), castagnoli, value)
}

func (b bucket) child(name []byte) bucket {
	return bucket{b.bolt.Bucket(name), b.tx, b.checksum(name, nil)}
}

// create returns a child, which it makes unless it exists.
func (b bucket) create(name []byte) (bucket, error) {
	if !b.child(name).exists() {
		if _, err := b.bolt.CreateBucket(name); err != nil {
			return bucket{}, err
		}
		b.tx.sum += uint64(b.checksum(name, nil))
	}
	return b.child(name), nil
}

// drop removes a child with all that it holds, if it exists.
func (b bucket) drop(name []byte) error {
	child := b.child(name)
	if !child.exists() {
		return nil
	}
	b.tx.add(-1, child.total())
	return b.bolt.DeleteBucket(name)
}

func (b bucket) entry(key, value []byte) totals {
	return totals{uint64(b.checksum(key, value)), 1, int64(len(value))}
}

// total covers the bucket and all that it holds.
func (b bucket) total() (all totals) {
	if !b.exists() {
		return all
	}
	all.sum = uint64(b.seed)
	cursor := b.bolt.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		if value == nil && b.child(key).exists() {
			all.add(+1, b.child(key).total())
		} else {
			all.add(+1, b.entry(key, value))
		}
	}
	return all
}

func (b bucket) put(key, value []byte) error {
	b.subtract(key)
	b.tx.add(+1, b.entry(key, value))
	return b.bolt.Put(key, value)
}

func (b bucket) delete(key []byte) error {
	b.subtract(key)
	return b.bolt.Delete(key)
}

func (b bucket) subtract(key []byte) {
	if found, value := b.bolt.Cursor().Seek(key); bytes.Equal(found, key) {
		b.tx.add(-1, b.entry(key, value))
	}
}
