package tenant

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/sluice-rules/sluice/pipeline/internal/apierror"
	"github.com/sluice-rules/sluice/pipeline/internal/connect"
	"github.com/sluice-rules/sluice/pipeline/server/internal/store"
)

// unknownIn lists what a folder holds beside the known names.
func unknownIn(dir string, known map[string]bool) (paths []string) {
	entries, _ := os.ReadDir(dir) // It may not exist.
	for _, entry := range entries {
		if !known[entry.Name()] {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths
}

// reportUnknown is all that is done about what no definition names, since the definitions may be what is wrong.
func reportUnknown(logger *slog.Logger, paths []string) {
	const shown = 10
	if len(paths) > 0 {
		logger.Warn("no definition names these, so they are left as they are; remove them if "+store.DefinitionsFile+" is the right one",
			"count", len(paths), "paths", paths[:min(len(paths), shown)])
	}
}

func (t *scope) checkpointsDamaged(cause error) error {
	return apierror.Errorf(apierror.Unavailable, "the tenant's positions and windows in %s cannot be used: %v. The admin can restore a backup, "+
		"or run \"sluice tenant recover %s\" to start its jobs without them", store.CheckpointsFile, cause, t.name)
}

// logs returns the logs of the streams that have one.
func (set *streamSet) logs() (logs []connect.Log) {
	for _, s := range set.streams.all() {
		logs = append(logs, s.input.logs()...)
	}
	return logs
}

// checkPositions finds the logs and histories of rotations that end before a job's saved position. It comes before any push.
func (set *streamSet) checkPositions() {
	for _, s := range set.streams.all() {
		if input, ok := s.input.Input.(connect.Verifier); ok {
			input.Expect(set.flow.Saved(s.Name))
		}
	}
}

// damage describes what is known to be damaged.
func (t *Tenant) damage() (found []string) {
	if err := t.checkpoints.Damage(); err != nil {
		found = append(found, err.Error())
	}
	for _, log := range t.logs() {
		if err := log.Damage(); err != nil {
			found = append(found, err.Error())
		}
	}
	if lost := t.blobs.Lost(); len(lost) > 0 {
		found = append(found, fmt.Sprintf("the stored copies of %d uploaded files are missing or damaged; upload them again", len(lost)))
	}
	return found
}

// Recover gives up what is damaged in the tenant's checkpoints and logs, and starts its jobs
// again. The damaged files are kept under other names. It changes nothing that is sound.
func (t *Tenant) Recover() error {
	return t.change(func() error {
		var errs []error
		if damage := t.checkpoints.Damage(); damage != nil {
			t.flow.ReloadCheckpoints(damage)
			errs = append(errs, t.checkpoints.Recover())
		}
		for _, log := range t.logs() {
			errs = append(errs, log.Recover())
		}
		for _, j := range t.jobs.all() {
			j.flow.Retry(false)
		}
		if err := errors.Join(errs...); err != nil {
			return apierror.Errorf(apierror.Unavailable, "the tenant cannot be recovered: %v", err)
		}
		return nil
	})
}
