package ports

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"testing"
)

func TestSeparateJobsNeedOnlyThePortsName(t *testing.T) {
	launch(t, 2).connect(t, "", launch(t, 3)).finish(t)
}

func TestKillShrinkGrowAndMergeTwice(t *testing.T) {
	job := launch(t, 4)
	job.work(t)
	job = job.lose(t, 0).connect(t, "", launch(t, 2))
	job = job.lose(t, 0, 3).grow(t, "", launch(t, 1))
	job.lose(t, 0, 1).grow(t, "", launch(t, 2)).finish(t) // nobody is left of the first job
}

// twoHosts makes two network namespaces, joined as 10.9.0.1 and 10.9.0.2, and returns the commands that enter them.
func twoHosts(t *testing.T) (near, far []string) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's network namespaces")
	}
	command := func(argv ...string) *exec.Cmd {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin"}
		return cmd
	}
	isolate := []string{"unshare", "--map-root-user", "--net", "sh", "-ec"}
	if out, err := command(append(isolate, "ip link add type veth; nsenter --version")...).CombinedOutput(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%v: %s", err, out)
		}
		t.Skipf("needs unshare, nsenter, ip and the right to make namespaces: %v: %s", err, out)
	}
	// Each namespace lasts as long as its shell, which runs the lines that it is told.
	const shell = `while read -r line; do eval "$line"; echo; done`
	enter := func(holder puppets) []string {
		holder.ask(t, "ip link set lo up")
		return []string{"nsenter", "--preserve-credentials", "--user", "--net", "--target", fmt.Sprint(holder[0].Pid)}
	}
	first := puppets{start(t, command(append(isolate, shell)...))}
	near = enter(first)
	second := puppets{start(t, command(append(near, "unshare", "--net", "sh", "-ec", shell)...))}
	far = enter(second)
	first.ask(t, fmt.Sprint("ip link add wire type veth peer name wire netns ", second[0].Pid))
	first.ask(t, "ip addr add 10.9.0.1/24 dev wire; ip link set wire up")
	second.ask(t, "ip addr add 10.9.0.2/24 dev wire; ip link set wire up")
	return near, far
}

// Every job starts on loopback, and has to listen where the others reach it.
func TestJobsInTwoNetworkNamespaces(t *testing.T) {
	near, far := twoHosts(t)
	job := launch(t, 2, near...).connect(t, "10.9.0.1:7500", launch(t, 3, far...))
	job.want(t, "hosts", "[0 0 1 1 1]")
	job = job.grow(t, "127.0.0.1", launch(t, 1, near...))
	job.want(t, "hosts", "[0 0 1 1 1 0]")
	job = job.lose(t, 0, 1).grow(t, "", launch(t, 1, near...))
	job.want(t, "hosts", "[0 0 0 1 1]")
	job.finish(t)
}
