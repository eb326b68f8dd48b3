package store

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var texts = Table[string]{Root, "text"}

// filled returns a closed store with branches, values of many pages, small buckets and freed pages, and what it holds.
func filled(t *testing.T) (dir string, want []string) {
	dir, random := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	s := must(Open(dir))
	for round := range 20 {
		changes := []Change{AddScope(fmt.Sprint(round)), DeleteScope(fmt.Sprint(round - 3))}
		for range 40 {
			key := fmt.Sprint(random.IntN(200))
			if random.IntN(3) == 0 {
				changes = append(changes, texts.Delete(key))
			} else {
				changes = append(changes, texts.Put(key, strings.Repeat(key, 1+random.IntN(20)+2000*(random.IntN(50)/49))))
			}
		}
		ok(t, s.Write(changes...))
		ok(t, s.Close())
		s = must(Open(dir))
	}
	want = must(texts.List(s, ""))
	ok(t, s.Close())
	return dir, want
}

func TestAnyDamageIsRefusedOrChangesNothing(t *testing.T) {
	dir, want := filled(t)
	path, random, page := filepath.Join(dir, DefinitionsFile), rand.New(rand.NewPCG(5, 6)), os.Getpagesize()
	whole, refusals := bytes.TrimRight(must(os.ReadFile(path)), "\x00"), 0
	whole = append(whole, make([]byte, page-len(whole)%page)...)
	const trials = 800
	for trial := range trials {
		data, start := bytes.Clone(whole), random.IntN(len(whole)/page)*page
		switch trial % 10 {
		case 0:
			data = data[:random.IntN(len(data))]
		case 1:
			clear(data[start : start+page])
		case 2:
			copy(data[start:start+page], whole[random.IntN(len(whole)/page)*page:])
		case 3, 4:
			data[start+random.IntN(page)] ^= 1 << random.IntN(8)
		default:
			data[start+random.IntN(96)] ^= 1 << random.IntN(8)
		}
		ok(t, os.WriteFile(path, data, 0o600))
		s, err := Open(dir)
		if err != nil {
			refusals++
			if !bytes.Equal(must(os.ReadFile(path)), data) || !strings.Contains(err.Error(), "restore a backup") && !errors.Is(err, errNewer) {
				t.Fatalf("trial %d: the file was changed, or the refusal has no advice: %v", trial, err)
			}
			continue
		}
		if got := must(texts.List(s, "")); !slices.Equal(got, want) {
			t.Fatalf("trial %d: the store opened with other records", trial)
		}
		ok(t, s.Close())
	}
	if refusals < trials/10 {
		t.Errorf("only %d trials did any damage", refusals)
	}
}

func TestAnOlderCopyIsRefusedUntilItsNoteIsDeleted(t *testing.T) {
	dir := t.TempDir()
	path, s := filepath.Join(dir, DefinitionsFile), must(Open(dir))
	older := must(os.ReadFile(path))
	ok(t, s.Write(texts.Put("a", "b")))
	ok(t, s.Close())
	ok(t, os.WriteFile(path, older, 0o600))
	if _, err := Open(dir); !errors.Is(err, errOlder) || !strings.Contains(err.Error(), "delete "+path+noteSuffix) {
		t.Fatal(err)
	}
	ok(t, os.Remove(path+noteSuffix))
	ok(t, must(Open(dir)).Close())
}

func TestRewritingKeepsTheRecordsAndNoOldValue(t *testing.T) {
	dir, want := filled(t)
	s := must(Open(dir))
	ok(t, s.Write(texts.Put("gone", strings.Repeat("swordfish", 5000))))
	ok(t, s.Write(texts.Delete("gone")))
	holds := func() bool {
		return bytes.Contains(must(os.ReadFile(filepath.Join(dir, DefinitionsFile))), []byte("swordfish"))
	}
	before := holds()
	ok(t, s.Rewrite())
	ok(t, s.Close())
	s = must(Open(dir))
	defer s.Close()
	if !before || holds() || !slices.Equal(must(texts.List(s, "")), want) {
		t.Errorf("the old value was there before: %v, and after: %v; or the records differ", before, holds())
	}
}

func TestCheckpointsThatAreDamagedWhileOpenFailUntilTheyAreRecovered(t *testing.T) {
	for name, damage := range map[string]func(path string) error{
		"cut":     func(path string) error { return os.Truncate(path, 2*int64(os.Getpagesize())) },
		"emptied": func(path string) error { return os.Truncate(path, 0) },
		"changed": func(path string) error {
			return os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte("card"), []byte("cart")), 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, disk := t.TempDir(), &meter{}
			c := checkpoints(dir, true, disk)
			save := func() error {
				outcome := make(chan error)
				c.Save("k", []byte("mark"), bytes.Repeat([]byte("card"), 5000), false, true, func(err error) { outcome <- err })
				return <-outcome
			}
			ok(t, save())
			ok(t, damage(c.path))
			if _, _, err := c.Load("k"); err == nil || c.Damage() == nil || save() == nil {
				t.Fatalf("loading gave %v", err)
			}
			ok(t, c.Recover())
			if kept := must(filepath.Glob(c.path + ".damaged-*")); len(kept) != 1 || disk.used != 0 {
				t.Errorf("%q were kept, and %d bytes are charged", kept, disk.used)
			}
			ok(t, save())
			ok(t, c.Close())
			c = checkpoints(dir, false, disk)
			ok(t, errors.Join(c.Damage(), c.Close()))
		})
	}
}

func FuzzCheckPages(f *testing.F) {
	const page = 64
	leaf := make([]byte, page)
	native.PutUint64(leaf, 2)
	native.PutUint16(leaf[8:], leafPage)
	f.Add(leaf)
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := checkPages(append(make([]byte, 2*page), data...), page, 2); err == nil && len(data) < page {
			t.Error("a file without its root was accepted")
		}
	})
}
