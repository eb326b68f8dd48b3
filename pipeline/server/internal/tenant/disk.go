package tenant

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/sleep"
)

// diskPause is the time between two looks at the disk's free space.
const diskPause = 250 * time.Millisecond

// Jobs leave a sixteenth of the disk to files and revisions, so that a tenant whose output has piled up
// can still mend its job. Streams leave another to the jobs, which must write before events can go.
const fileSpare, jobSpare, streamSpare = 0, 1, 2

// disk is a tenant's storage. As a [connect.Disk] it is what jobs write to.
//
// Its limit is the lesser of the quota and the share, which is seven eighths of what it uses and what is
// free together. So as the real disk fills, the tenant that holds most stops first, and leaves room for the rest.
type disk struct{ used, quota, share atomic.Int64 }

func (d *disk) setFree(bytes int64) { d.share.Store((d.used.Load() + bytes) / 8 * 7) }

func (d *disk) limit() int64 { return min(d.quota.Load(), d.share.Load()) }

func (d *disk) full(what string, used, limit int64) error {
	if limit < d.quota.Load() {
		return apierror.Errorf(apierror.OverQuota, "the server's disk is nearly full, and the tenant's share of it has no room for %s: %d of %d are used", what, used, limit)
	}
	return apierror.Errorf(apierror.OverQuota, "the tenant's quota disk_bytes has no room for %s: %d of %d are used", what, used, limit)
}

func (d *disk) Add(bytes int64) { d.used.Add(bytes) }

func (d *disk) Take(bytes int64) error { return d.take(bytes, jobSpare) }

// room fails if jobs have used up their part.
func (d *disk) room() error {
	if used, limit := d.used.Load(), d.limit(); used >= limit-limit/16*jobSpare {
		return d.full("more window state", used, limit)
	}
	return nil
}

func (d *disk) take(bytes, spare int64) error {
	for {
		used, limit := d.used.Load(), d.limit()
		if bytes > 0 && used+bytes > limit-limit/16*spare {
			return d.full(fmt.Sprint(bytes, " more bytes"), used, limit)
		}
		if d.used.CompareAndSwap(used, used+bytes) {
			return nil
		}
	}
}

// account is one folder's part of the disk, which goes back when the folder is removed.
type account struct {
	disk *disk
	// spare is the sixteenths of the limit that it leaves to others.
	spare int64
	used  atomic.Int64
}

func (a *account) Take(bytes int64) error {
	err := a.disk.take(bytes, a.spare)
	if err == nil {
		a.used.Add(bytes)
	}
	return err
}

func (a *account) Add(bytes int64) {
	a.used.Add(bytes)
	a.disk.Add(bytes)
}

func (a *account) settle() { a.disk.Add(-a.used.Swap(0)) }

// freeBytes returns the room on a folder's disk, or for a disk that does not say, more than any quota.
func freeBytes(dir string) int64 {
	var disk syscall.Statfs_t
	if syscall.Statfs(dir, &disk) != nil || disk.Blocks == 0 {
		return 2 * maxQuota
	}
	return int64(math.Min(float64(disk.Bavail)*float64(disk.Bsize), 2*maxQuota))
}

// watchDisk keeps each tenant's share in line with the free space, until ctx ends.
func (s *Server) watchDisk(ctx context.Context) {
	for sleep.For(ctx, diskPause) == nil {
		free := s.freeBytes(s.dir)
		for _, t := range s.Tenants() {
			t.disk.setFree(free)
		}
	}
}
