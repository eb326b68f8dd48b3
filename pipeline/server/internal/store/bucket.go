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
	// sum adds up the checksums of all entries and buckets, but for the bucket meta.
	sum uint64
	// writes counts the database's commits.
	writes int64
	// added is the number of entries that the transaction has added, less those that it has removed.
	added int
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
	sum, entries := child.total()
	b.tx.sum, b.tx.added = b.tx.sum-sum, b.tx.added-entries
	return b.bolt.DeleteBucket(name)
}

// total returns the bucket's part of a transaction's sum, and its number of entries.
func (b bucket) total() (sum uint64, entries int) {
	if !b.exists() {
		return 0, 0
	}
	sum = uint64(b.seed)
	cursor := b.bolt.Cursor()
	for key, value := cursor.First(); key != nil; key, value = cursor.Next() {
		if value == nil && b.child(key).exists() {
			more, within := b.child(key).total()
			sum, entries = sum+more, entries+within
		} else {
			sum, entries = sum+uint64(b.checksum(key, value)), entries+1
		}
	}
	return sum, entries
}

func (b bucket) put(key, value []byte) error {
	b.subtract(key)
	b.tx.sum += uint64(b.checksum(key, value))
	b.tx.added++
	return b.bolt.Put(key, value)
}

func (b bucket) delete(key []byte) error {
	b.subtract(key)
	return b.bolt.Delete(key)
}

func (b bucket) subtract(key []byte) {
	if found, value := b.bolt.Cursor().Seek(key); bytes.Equal(found, key) {
		b.tx.sum -= uint64(b.checksum(key, value))
		b.tx.added--
	}
}
