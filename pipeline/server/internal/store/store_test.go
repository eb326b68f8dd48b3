package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.etcd.io/bbolt"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOpenGuardsTheDirectory(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a", "data")
	ok(t, os.MkdirAll(dir, 0o755))
	s := must(Open(dir))
	if mode := must(os.Stat(dir)).Mode().Perm(); mode != 0o700 {
		t.Errorf("the mode is %o", mode)
	}
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "another server") {
		t.Errorf("a second server got %v", err)
	}
	ok(t, s.db.bolt.Update(func(tx *bbolt.Tx) error { return tx.Bucket(metaBucket).Put(versionKey, []byte("3")) }))
	ok(t, s.Close())
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "format 3") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestWritesAreAtomic(t *testing.T) {
	s := must(Open(t.TempDir()))
	defer s.Close()
	table, gone := Table[int]{Root, "n"}, Table[int]{"gone", "n"}
	ok(t, s.Write(table.Put("a/2", 2), table.Put("a/1", 1), table.Put("ab/1", 3), Table[int]{Root, "nn"}.Put("a/1", 4)))
	if err := s.Write(table.Delete("a/1"), gone.Put("a", 5)); !errors.Is(err, ErrNoScope) {
		t.Fatal(err)
	}
	if got := must(table.List(s, "a/")); !slices.Equal(got, []int{1, 2}) {
		t.Fatal(got)
	}
}

type meter struct{ used int64 }

func (m *meter) Add(bytes int64) { m.used += bytes }

func (m *meter) Take(bytes int64) error {
	m.used += bytes
	return nil
}

func TestBlobsLastWhileTheyAreHeld(t *testing.T) {
	dir, disk := t.TempDir(), &meter{}
	b := OpenBlobs(dir, disk)
	write := func(content string) string {
		sum, _, err := b.Write(strings.NewReader(content))
		ok(t, err)
		return sum
	}
	kept, _, _ := write("abc"), write("abc"), write("stray")
	b.Release(kept)
	file, _, err := b.Open(kept)
	ok(t, err)
	defer file.Close()
	if kept != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" || string(must(io.ReadAll(file))) != "abc" || disk.used != 8 {
		t.Fatal(kept, disk.used)
	}

	disk.used = 0
	ok(t, os.WriteFile(filepath.Join(dir, UploadPrefix+"1"), []byte("unfinished"), 0o600))
	b = OpenBlobs(dir, disk)
	b.Hold(kept)
	if unknown := b.Sweep(); len(unknown) != 1 || len(must(os.ReadDir(dir))) != 2 || disk.used != 3 {
		t.Fatal(disk.used)
	}
	b.Release(kept)
	if len(must(os.ReadDir(dir))) != 1 || disk.used != 0 {
		t.Fatal(disk.used)
	}
}

func checkpoints(dir string, mayCreate bool, disk *meter) *Checkpoints {
	return OpenCheckpoints(dir, mayCreate, disk, func(cause error) error { return cause })
}

func TestCheckpointsMatchAModel(t *testing.T) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(1, 2))
	disk := &meter{}
	c := checkpoints(dir, true, disk)
	marks, journals := map[string][]byte{}, map[string][][]byte{}
	for step := range 600 {
		key := []string{"", "a", "a/b"}[random.IntN(3)]
		switch action := random.IntN(30); action {
		case 0:
			ok(t, c.Close())
			var stored int64
			for key, mark := range marks {
				stored += int64(len(mark) + len(bytes.Join(journals[key], nil)))
			}
			if disk.used != stored {
				t.Fatalf("step %d: %d bytes are charged, and %d stored", step, disk.used, stored)
			}
			disk = &meter{}
			c = checkpoints(dir, true, disk)
		case 1:
			ok(t, c.Delete(key))
			marks[key], journals[key] = nil, nil
		default:
			entry := make([]byte, []int{0, 10, pieceBytes, 3*pieceBytes + 1}[random.IntN(4)])
			_, _ = rand.NewChaCha8([32]byte{byte(step)}).Read(entry)
			whole := action < 7
			marks[key] = fmt.Append(nil, step)
			if whole {
				journals[key] = nil
			}
			if len(entry) > 0 {
				journals[key] = append(journals[key], entry)
			}
			c.Save(key, marks[key], entry, whole, action%3 == 0, func(error) {})
		}
		mark, journal, err := c.Load(key)
		if err != nil || !bytes.Equal(mark, marks[key]) || !slices.EqualFunc(journal, journals[key], bytes.Equal) {
			t.Fatalf("step %d: mark %s with %d entries, %v; want %s with %d", step, mark, len(journal), err, marks[key], len(journals[key]))
		}
	}
	ok(t, c.Close())
}

func TestManySavesShareACommitAndAreToldInOrder(t *testing.T) {
	c := checkpoints(t.TempDir(), true, &meter{})
	defer c.Close()
	transaction := func() (id int) {
		ok(t, c.db.Load().bolt.View(func(tx *bbolt.Tx) error { id = tx.ID(); return nil }))
		return id
	}
	before, told := transaction(), 0
	var saved sync.WaitGroup
	c.committing.Lock()
	for i := range 20_000 {
		saved.Add(1)
		c.Save(fmt.Sprint(i%1000), fmt.Append(nil, i), nil, false, false, func(err error) {
			if err != nil || i != told {
				t.Errorf("save %d was told in place %d: %v", i, told, err)
			}
			told++
			saved.Done()
		})
	}
	c.committing.Unlock()
	saved.Wait()
	if transaction() != before+1 {
		t.Errorf("it took %d commits", transaction()-before)
	}
}

func TestABigJournalOutlastsAFailedCommit(t *testing.T) {
	dir := t.TempDir()
	c := checkpoints(dir, true, &meter{})
	limit := func(bytes int) {
		c.committing.Lock()
		defer c.committing.Unlock()
		c.db.Load().bolt.MaxSize = bytes
	}
	big, outcome := bytes.Repeat([]byte("0123456"), 4<<20), make(chan error)
	limit(1 << 20)
	c.Save("k", []byte("1"), big, true, true, func(err error) { outcome <- err })
	if <-outcome == nil {
		t.Fatal("the commit did not fail")
	}
	limit(0)
	c.Save("k", []byte("2"), []byte{1}, false, true, func(err error) { outcome <- err })
	ok(t, <-outcome)
	ok(t, c.Close())
	c = checkpoints(dir, true, &meter{})
	defer c.Close()
	if mark, journal, err := c.Load("k"); err != nil || string(mark) != "2" || !slices.EqualFunc(journal, [][]byte{big, {1}}, bytes.Equal) {
		t.Fatalf("mark %s with %d entries, %v", mark, len(journal), err)
	}
}
