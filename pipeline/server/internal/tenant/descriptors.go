package tenant

import (
	"syscall"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/server/internal/connectors"
)

// OpenFileLimit returns how many files and sockets the process may have open.
func OpenFileLimit() int {
	const unlimited = 1 << 30
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return unlimited
	}
	return int(min(limit.Cur, unlimited))
}

// descriptors counts a reader for every job of a stream, since each may have to catch up alone.
func (l layout) descriptors() (count int) {
	for _, s := range l.streams {
		count += connectors.Sources.Of(s.Source.Type).Descriptors
	}
	byJob := map[string]int{}
	for _, n := range l.nodes {
		own := 0
		for _, name := range n.Streams {
			own += connectors.Sources.Of(l.streams[name].Source.Type).Descriptors
		}
		for _, sink := range n.AllSinks() {
			own += connectors.Sinks.Of(sink.Type).Descriptors
		}
		count += max(own-byJob[n.Name], 0)
		byJob[n.Name] = max(own, byJob[n.Name])
	}
	return count
}

// checkDescriptors keeps half of the process's open files from any one tenant. It allows a change that adds none.
func (t *scope) checkDescriptors(before int, after layout) error {
	limit := t.server.openFiles / 2
	if needed := after.descriptors(); needed > max(limit, before) {
		return apierror.Errorf(apierror.OverQuota, "the tenant's streams and sinks would need about %d open files, and a tenant may have %d, "+
			"which is half of the server's limit; the admin can raise that with ulimit -n", needed, limit)
	}
	return nil
}
