package input

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"sort"
	"sync"

	"github.com/sluice-rules/sluice/pipeline/storage"
)

// A broker names a segment for its first offset, so names sort as offsets do. Its
// other files hold no messages, or copies of them on their way in or out.
var (
	segmentName = regexp.MustCompile(`^\d{20}\.log(\.gz|\.zst)?$`)
	brokerName  = regexp.MustCompile(`^(\d{20}[-\d]*\.(index|timeindex|txnindex|snapshot|checkpoint|\w+\.(deleted|cleaned|swap))|` +
		`[-a-z]+[-.]checkpoint|partition\.metadata|meta\.properties)(\.gz|\.zst)?$`)
)

// partitionName is that of a partition's folder, which has a suffix while the
// broker moves or deletes it.
var partitionName = regexp.MustCompile(`^([-.\w]+)-\d+(\.[0-9a-f]{32}-(delete|future|stray))?$`)

// topicOf returns the topic of a file that lies in a partition's folder, or "".
func topicOf(f *file) string {
	if len(f.parts) == 0 {
		return ""
	}
	// A URL becomes no real path, but keeps its last folder.
	whole, _ := filepath.Abs(f.parts[0].Name)
	if match := partitionName.FindStringSubmatch(filepath.Base(filepath.Dir(whole))); match != nil {
		return match[1]
	}
	return ""
}

func isSegment(e storage.Entry) bool { return segmentName.MatchString(path.Base(e.Name)) }

// group makes a file of each entry, but one of each run of a partition's segments,
// since a transaction may end in a later segment than it began in.
func group(entries []storage.Entry) []*file {
	kafka := slices.ContainsFunc(entries, isSegment)
	var files []*file
	for _, e := range entries {
		if kafka && brokerName.MatchString(path.Base(e.Name)) {
			continue
		}
		if n := len(files); kafka && n > 0 && follows(e, files[n-1].parts[len(files[n-1].parts)-1]) {
			f := files[n-1]
			f.name, _ = path.Split(e.Name)
			f.parts, f.size = append(f.parts, e), f.size+e.Size
			if f.name == "" {
				f.name = "./"
			}
			continue
		}
		files = append(files, newFile(e))
	}
	return files
}

func follows(next, last storage.Entry) bool {
	return isSegment(next) && isSegment(last) && next.Size >= 0 && last.Size >= 0 && next.Name > last.Name &&
		path.Dir(next.Name) == path.Dir(last.Name) && path.Ext(next.Name) == path.Ext(last.Name)
}

// joined is files end to end, each with the size at which it was listed.
type joined struct {
	ctx   context.Context
	store *storage.Store
	parts []storage.Entry
	ends  []int64

	pos int64
	// Reads in order and reads by position each keep one file open.
	stream, random cursor
	mu             sync.Mutex // guards random
}

type cursor struct {
	part int
	file storage.File
}

func join(ctx context.Context, store *storage.Store, parts []storage.Entry) *joined {
	j := &joined{ctx: ctx, store: store, parts: parts}
	var end int64
	for _, part := range parts {
		end += part.Size
		j.ends = append(j.ends, end)
	}
	return j
}

// within moves c to the part that holds pos, and reads no further than its end.
func (j *joined) within(c *cursor, p []byte, pos int64, read func(p []byte, pos int64) (int, error)) (n int, err error) {
	i := sort.Search(len(j.ends), func(i int) bool { return j.ends[i] > pos })
	if i == len(j.ends) {
		return 0, io.EOF
	}
	part, left := j.parts[i], j.ends[i]-pos
	if c.file == nil || c.part != i {
		c.close()
		c.part = i
		c.file, err = j.store.Open(j.ctx, part)
	}
	if err == nil {
		n, err = read(p[:min(int64(len(p)), left)], part.Size-left)
	}
	switch {
	case err == nil || int64(n) == left:
		return n, nil
	case errors.Is(err, io.EOF):
		err = errors.New("it became shorter while it was being read")
	}
	return n, fmt.Errorf("%s: %w", path.Base(part.Name), err)
}

func (j *joined) Read(p []byte) (int, error) {
	n, err := j.within(&j.stream, p, j.pos, func(p []byte, _ int64) (int, error) { return j.stream.file.Read(p) })
	j.pos += int64(n)
	return n, err
}

func (j *joined) ReadAt(p []byte, pos int64) (n int, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for n < len(p) && err == nil {
		var got int
		got, err = j.within(&j.random, p[n:], pos+int64(n), func(p []byte, pos int64) (int, error) { return j.random.file.ReadAt(p, pos) })
		n += got
	}
	return n, err
}

func (j *joined) Close() error {
	j.stream.close()
	j.random.close()
	return nil
}

func (c *cursor) close() {
	if c.file != nil {
		_ = c.file.Close() // It was only read.
		c.file = nil
	}
}
