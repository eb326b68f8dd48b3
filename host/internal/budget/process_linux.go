package budget

import (
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
)

// ProcessLimit returns the least of the machine's memory, RLIMIT_DATA and the limits of the process's cgroups.
func ProcessLimit() int64 {
	limit := cgroupLimit(os.DirFS("/"))
	var machine syscall.Sysinfo_t
	if syscall.Sysinfo(&machine) == nil {
		limit = min(limit, int64(machine.Totalram)*int64(machine.Unit))
	}
	var data syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_DATA, &data) == nil {
		limit = int64(min(uint64(limit), data.Cur))
	}
	return limit
}

// cgroupLimit reads each group from the process's own up to the root. A container
// may see its own group as the root, whatever path it is told.
func cgroupLimit(root fs.FS) int64 {
	limit := int64(Unlimited)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // Without it there are none.
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		file := "memory.max"
		if strings.Contains(","+controllers+",", ",memory,") {
			file = "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", controllers, group, file))
			// A missing file, and the word max, are no limit.
			if bytes, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil {
				limit = min(limit, bytes)
			}
			if group == "/" {
				break
			}
		}
	}
	return limit
}
