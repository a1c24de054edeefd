package loader

import (
	"strings"
	"testing"
)

func TestAPluginRunByHandExplainsItself(t *testing.T) {
	d := Description{Kind: Publisher, Name: "pager", Version: "7", Settings: []Setting{{"volume", "11", "how loud"}}}
	for _, c := range []struct {
		args, stdout, stderr string
		status               int
	}{
		{"--version", "troupe-ftb-pager version 7", "", 0},
		{"--help", "publisher.pager.volume=11", "", 0},
		{"-h", "TROUPE_PUBLISHERS", "", 0},
		{"", "", "how loud", 2},
		{"--help me", "", "how loud", 2},
	} {
		var stdout, stderr strings.Builder
		status := d.explain(strings.Fields(c.args), &stdout, &stderr)
		if status != c.status || !strings.Contains(stdout.String(), c.stdout) || !strings.Contains(stderr.String(), c.stderr) {
			t.Errorf("%q: status %d, output %q, errors %q", c.args, status, &stdout, &stderr)
		}
	}
}
