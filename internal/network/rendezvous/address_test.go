package rendezvous

import (
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestAddressUnderPMI(t *testing.T) {
	all := []greeting{
		{Host: "a", Networks: []string{"172.17.0.1/16", "192.168.5.1/24", "10.0.0.1/24"}},
		{Host: "a", Networks: []string{"172.17.0.1/16", "192.168.5.1/24", "10.0.0.1/24"}},
		{Host: "b", Networks: []string{"172.17.0.1/16", "10.0.0.2/24"}},
		{Host: "routed", Networks: []string{"172.17.0.1/16", "10.8.0.3/32"}},
		{Host: "bridge only", Networks: []string{"172.17.0.1/16"}},
	}
	for host, want := range map[string]string{"a": "10.0.0.1", "b": "10.0.0.2", "routed": "10.8.0.3", "bridge only": "invalid IP"} {
		if got := advertisedAmong(all, host); got.String() != want {
			t.Errorf("%s advertises %v, want %s", host, got, want)
		}
	}
	if got := advertisedAmong(all[:2], "a"); got != loopback {
		t.Errorf("one host advertises %v", got)
	}
}

func TestOneHostStaysOnLoopback(t *testing.T) {
	if got := advertised(netip.MustParseAddr("10.0.0.1"), &started{}); got != loopback {
		t.Error(got)
	}
}

// Two network namespaces share a host name and a bridge address, and rank 0's
// name is a loopback address on its own side.
const twoHosts = `
set -e
resolve() { echo "$1 w.1.example" > "$DIR/$1"; mount --bind "$DIR/$1" /etc/hosts; }
bridge() { ip link set lo up; ip link add docker0 type veth peer name docker1; ip addr add 172.17.0.1/16 dev docker0; ip link set docker0 up; ip link set docker1 up; }
if [ "$1" = far ]; then
	bridge; resolve 10.9.0.1
	ip link add far type veth peer name near netns "$2"
	ip addr add 10.9.0.2/24 dev far; ip link set far up
	echo > "$DIR/wired"; read -r _ < "$DIR/up"
	TROUPE_RANK=2 exec "$RANK"
fi
bridge; resolve 127.0.1.1
mkfifo "$DIR/wired" "$DIR/up"
unshare --net --mount sh -c "$SCRIPT" sh far $$ &
read -r _ < "$DIR/wired"
ip addr add 10.9.0.1/24 dev near; ip link set near up
echo > "$DIR/up"
TROUPE_RANK=1 "$RANK" &
TROUPE_RANK=0 "$RANK"
wait
`

func TestAcrossNetworkNamespaces(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's network namespaces")
	}
	isolated := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), "unshare", append([]string{"--map-root-user", "--net", "--mount"}, args...)...)
	}
	if out, err := isolated("ip", "link", "add", "type", "veth").CombinedOutput(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%v: %s", err, out)
		}
		t.Skipf("needs unshare, ip and user namespaces: %v: %s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := isolated("sh", "-c", twoHosts)
	cmd.Env = append(os.Environ(), "SCRIPT="+twoHosts, "DIR="+t.TempDir(), "RANK="+self, "BOOT_TEST_RANK=1", "GORACE=atexit_sleep_ms=0",
		"TROUPE_SIZE=3", "TROUPE_ADDR=w.1.example:7400", "TROUPE_SECRET=hush")
	out, err := cmd.CombinedOutput()
	words := strings.Fields(strings.Join(slices.Sorted(strings.Lines(string(out))), ""))
	if err != nil || len(words) != 9 {
		t.Fatalf("%v: %s", err, out)
	}
	if words[1] != "10.9.0.1" || words[4] != "10.9.0.1" || words[7] != "10.9.0.2" {
		t.Errorf("wrong addresses:\n%s", out)
	}
	if words[2] != words[5] || words[2] == words[8] {
		t.Errorf("wrong hosts:\n%s", out)
	}
}
