package budget

import (
	"testing"
	"testing/fstest"
)

func TestCgroupLimit(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		files  map[string]string
		want   int64
	}{
		"none":                    {"", nil, Unlimited},
		"version 2":               {"0::/a/b\n", map[string]string{"a/b/memory.max": "500\n", "a/memory.max": "max\n"}, 500},
		"a lower one above":       {"0::/a/b\n", map[string]string{"a/b/memory.max": "500\n", "a/memory.max": "300\n"}, 300},
		"a namespace":             {"0::/\n", map[string]string{"memory.max": "200\n"}, 200},
		"version 1":               {"5:cpu:/x\n4:memory:/a\n0::/\n", map[string]string{"memory/a/memory.limit_in_bytes": "700\n", "cpu/x/memory.max": "1"}, 700},
		"version 1, no limit":     {"4:memory:/\n", map[string]string{"memory/memory.limit_in_bytes": "9223372036854771712\n"}, Unlimited},
		"version 1, in container": {"4:memory:/docker/abc\n", map[string]string{"memory/memory.limit_in_bytes": "600\n"}, 600},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for path, text := range c.files {
			root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := cgroupLimit(root); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
