package sys

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestQuotasOfBothVersions(t *testing.T) {
	top := filepath.Join(t.TempDir(), "c group")
	for name, text := range map[string]string{
		"v2/cpu.max": "400000 100000\n", "v2/job/cpu.max": "max 100000\n", "v2/job/a:b/cpu.max": "50000 100000\n",
		"v1/cpu.cfs_quota_us": "100000\n", "v1/cpu.cfs_period_us": "50000\n",
		"v1/job/cpu.cfs_quota_us": "-1\n", "v1/job/cpu.cfs_period_us": "100000\n",
	} {
		path := filepath.Join(top, name)
		_ = os.MkdirAll(filepath.Dir(path), 0o700) // the write reports it
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	mounts := fmt.Sprintf(`30 20 0:26 / %[1]s/v2 rw shared:9 - cgroup2 cgroup2 rw
31 20 0:27 /docker/x %[1]s/v1 ro - cgroup cgroup rw,cpu,cpuacct
32 20 0:28 /docker/x %[1]s/other ro - cgroup cgroup rw,cpuset
`, strings.ReplaceAll(top, " ", `\040`))
	for groups, want := range map[string]string{
		"0::/job/a:b\n": "[0.5 4]",
		"0::/\n":        "[4]",
		"3:cpuset:/\n2:cpu,cpuacct:/docker/x/job\n0::/\n": "[2]",
		"2:cpu,cpuacct:/elsewhere\n":                      "[]",
		"":                                                "[]",
	} {
		var got []float64
		for _, quota := range quotasIn(findCgroup(groups, mounts)) {
			got = append(got, quota.CPUs)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, want %s", groups, got, want)
		}
	}
}

func FuzzFindCgroup(f *testing.F) {
	f.Add("0::/a/b\n", "30 20 0:26 /a /sys/fs/cgroup rw - cgroup2 cgroup2 rw\n")
	f.Fuzz(func(t *testing.T, groups, mounts string) {
		if top, group := findCgroup(groups, mounts); top != "" && !filepath.IsLocal(group) {
			t.Errorf("the way up from %q never ends", group)
		}
	})
}
