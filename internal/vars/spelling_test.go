package vars

import (
	"fmt"
	"strings"
	"testing"
)

func TestMisspeltPluginNames(t *testing.T) {
	sum := "=" + strings.Repeat("0", 64)
	for given, want := range map[string]string{
		"publisher.file.path=x netmod.quic.idle_timeout=1s": "[] <nil>",
		"publisher.fle.path=x":                              "did you mean publisher.file.path?",
		"PUBLISHER_FLIE_PATH=x":                             "did you mean publisher.file.path?",
		"publisher.file2.path=x publisher.file.path=y":      "[publisher_file2_path] <nil>",
		"publisher.nats.url=x":                              "[publisher_nats_url] <nil>",
		"netmod.quic2.idle_timeout=1s":                      "[netmod_quic2_idle_timeout] <nil>",
		"plugin_sha256=troupe-ftb-file" + sum:               "[] <nil>",
		"plugin_sha256=qiuc" + sum:                          `leaves "quic" unchecked`,
		"plugin_sha256=quic2" + sum + ",quic" + sum:         "[plugin_sha256 of quic2] <nil>",
	} {
		assignments := []Assignment{{"publishers", "./bin/troupe-ftb-file"}}
		for _, word := range strings.Fields(given) {
			name, value, _ := strings.Cut(word, "=")
			assignments = append(assignments, Assignment{name, value})
		}
		s, err := Load(nil, assignments)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(s.CheckPluginNames("QUIC")); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", given, got, want)
		}
	}
}
