//go:build linux

package jobs

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// The hosts get an account of their own, so that neither ssh nor sshd comes near the real home directory.
const useAccount = `
echo "root:*:0:0::$1:/bin/sh
sshd:*:65534:65534::/run/sshd:/bin/false" >"$1/passwd"
mount --bind "$1/passwd" /etc/passwd
test "$(getent passwd 0 | cut -d: -f6)" = "$1"
mount -t tmpfs tmpfs /run
mkdir -m 755 /run/sshd
mkdir -m 700 "$1/.ssh"`

const makeKeys = `
ssh-keygen -q -t ed25519 -N "" -f "$1/.ssh/id_ed25519"
ssh-keygen -q -t ed25519 -N "" -f "$2/host_key"
cp "$1/.ssh/id_ed25519.pub" "$2/.ssh/authorized_keys"
echo "node1 $(cat "$2/host_key.pub")" >"$1/.ssh/known_hosts"`

// The command is the manual's. Nothing but ssh leads from one host to the other.
func TestUnderMPICHOverSSH(t *testing.T) {
	t.Parallel()
	mpiexec := installed(t, "MPICH_PREFIX", "mpiexec")
	found, err := command(nil, "sh", "-c", "command -v ssh >/dev/null && command -v ssh-keygen >/dev/null && command -v sshd").Output()
	if err != nil {
		lacking(t, "needs OpenSSH's client and server: %v", err)
	}
	c, homes := newCluster(t, 2), []string{t.TempDir(), t.TempDir()}
	for i, h := range c.hosts {
		h.setName(fmt.Sprint("node", i))
		h.resolve("127.0.0.1 localhost\n10.9.0.1 node0\n10.9.0.2 node1")
		h.run(useAccount, homes[i])
	}
	c.hosts[0].run(makeKeys, homes...)
	sshd := start(t, c.hosts[1].command(nil, strings.TrimSpace(string(found)), "-D", "-e", "-f", "/dev/null", "-h", filepath.Join(homes[1], "host_key"),
		"-o", "ListenAddress=10.9.0.2", "-o", "PidFile=none", "-o", "AuthenticationMethods=publickey"), nil)
	eventually(t, "sshd", func() bool { return strings.Contains(sshd.Stderr(), "Server listening") })

	// The ranks refuse to start unless the setting reaches all of them.
	job := c.hosts[0].command([]string{"TROUPE_SEGMENT=32k"}, mpiexec, "-hosts", "node0:2,node1:2", "-n", "4")
	check(t, wantAnswers(t, job, 4, func(int) [][2]string {
		return [][2]string{{"hosts", "[0 0 1 1]"}, {"netmod", "shm+tcp"}, {"drill 1", "[0 1 2 3] after 10 rounds"}}
	}))
	eventually(t, "sshd to log the key", func() bool { return strings.Contains(sshd.Stderr(), "Accepted publickey for root from 10.9.0.1") })
}
