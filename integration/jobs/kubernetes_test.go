//go:build linux

package jobs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	yamlBlock  = regexp.MustCompile("(?ms)^```ya?ml\n(.*?)^```")
	apiVersion = regexp.MustCompile(`(?m)^apiVersion:`)
)

// manifests returns those in the repository's pages and YAML files, by file.
func manifests(t *testing.T) map[string]string {
	found, root := map[string]string{}, os.DirFS("../..")
	check(t, fs.WalkDir(root, ".", func(path string, _ fs.DirEntry, err error) error {
		if path == ".git" {
			return fs.SkipDir
		}
		if err != nil || !slices.Contains([]string{".md", ".yaml", ".yml"}, filepath.Ext(path)) {
			return err
		}
		text, err := fs.ReadFile(root, path)
		candidates := [][]string{{"", string(text)}}
		if filepath.Ext(path) == ".md" {
			candidates = yamlBlock.FindAllStringSubmatch(string(text), -1)
		}
		for _, candidate := range candidates {
			if apiVersion.MatchString(candidate[1]) {
				found[path] += "---\n" + candidate[1]
			}
		}
		return err
	}))
	return found
}

// startAPIServer starts Kubernetes' API server on a host with only loopback, and returns the way to run kubectl there.
func startAPIServer(t *testing.T) (kubectl func(args ...string) *exec.Cmd) {
	server, client := installed(t, "KUBERNETES_PREFIX", "kube-apiserver"), installed(t, "KUBERNETES_PREFIX", "kubectl")
	if _, err := exec.LookPath("etcd"); err != nil {
		lacking(t, "needs etcd: %v", err)
	}
	node, dir := newHost(t), t.TempDir()
	node.resolve("127.0.0.1 localhost")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	encoded, err := x509.MarshalECPrivateKey(key)
	check(t, err)
	check(t, os.WriteFile(dir+"/key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: encoded}), 0o600))
	check(t, os.WriteFile(dir+"/tokens", []byte("hush,test,1,system:masters\n"), 0o600))

	// A lone etcd waits out one election timeout before it serves.
	start(t, node.command(nil, "etcd", "--data-dir", dir+"/etcd", "--heartbeat-interval=10", "--election-timeout=50"), nil)
	eventually(t, "etcd", func() bool {
		listening, err := node.command(nil, "ss", "-Hltn", "src", "127.0.0.1:2379").Output()
		check(t, err)
		return len(listening) > 0
	})
	api := start(t, node.command([]string{"GOGC=400"}, server, "--etcd-servers=http://127.0.0.1:2379", "--cert-dir", dir,
		"--token-auth-file", dir+"/tokens", "--service-account-key-file", dir+"/key", "--service-account-signing-key-file", dir+"/key",
		"--service-account-issuer=test", "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none", "--watch-cache=false"), nil)
	kubectl = func(args ...string) *exec.Cmd {
		return node.command([]string{"GOGC=400"}, append([]string{
			client, "--server=https://127.0.0.1:6443", "--certificate-authority", dir + "/apiserver.crt", "--token=hush", "--cache-dir", dir + "/cache",
		}, args...)...)
	}
	eventually(t, "the API server", func() bool { return strings.Contains(api.Stderr(), "Serving securely") })
	eventually(t, "it to be ready", func() bool { return kubectl("get", "--raw=/readyz").Run() == nil })
	eventually(t, "its namespace", func() bool { return kubectl("get", "--raw=/api/v1/namespaces/default").Run() == nil })
	return kubectl
}

func TestAnAPIServerAcceptsTheManifests(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs no code of Troupe's")
	}
	t.Parallel()
	found := manifests(t)
	if found["docs/launching.md"] == "" || found["examples/search/kubernetes.yaml"] == "" {
		t.Fatalf("found only %v", slices.Sorted(maps.Keys(found)))
	}
	kubectl := startAPIServer(t)
	apply := func(manifest string) (string, error) {
		cmd := kubectl("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")
		cmd.Stdin = strings.NewReader(manifest)
		out, err := cmd.CombinedOutput()
		return string(out), err
	}
	for path, manifest := range found {
		out, err := apply(manifest)
		if err != nil || strings.Count(out, "created (server dry run)") != len(apiVersion.FindAllString(manifest, -1)) {
			t.Errorf("%s: %v: %s", path, err, out)
		}
	}

	// The server must refuse a misspelt field, and a value that only its own rules forbid.
	broken := strings.NewReplacer("clusterIP:", "clusterIp:", "restartPolicy: Never", "restartPolicy: Always").Replace(found["docs/launching.md"])
	if out, err := apply(broken); err == nil || !strings.Contains(out, "clusterIp") || !strings.Contains(out, "restartPolicy") {
		t.Errorf("a broken manifest gave %v: %s", err, out)
	}
}
