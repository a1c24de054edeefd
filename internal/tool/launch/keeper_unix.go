//go:build unix

package launch

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

// lingerTime is how long a rank's children have to notice that it is gone and
// clear up, as a plugin does, before they are killed.
const lingerTime = 250 * time.Millisecond

// watchdog keeps a table from the lines "RANK PID" and "RANK". If its input
// ends with entries left, the launcher was killed, and it does the launcher's
// work. It is a script because a library can't run its host's binary again.
const watchdog = `
while read -r rank pid; do eval "pid$rank=$pid"; done
left= rank=0
while [ $rank -lt $1 ]; do eval "left=\$left\${pid$rank:+ \$pid$rank}"; rank=$((rank + 1)); done
[ -n "$left" ] || exit 0
kill -s KILL $left
sleep $2
[ -z "$3" ] || rm -rf -- "$3"
for pid in $left; do kill -s KILL -- -$pid; done
`

// keeper makes sure that each rank's process group ends with it.
type keeper struct {
	watchdog *exec.Cmd // nil on a system with no shell
	table    io.WriteCloser
}

func newKeeper(ranks int, scratch string) *keeper {
	cmd := exec.Command("/bin/sh", "-c", watchdog, "troupe-watchdog", strconv.Itoa(ranks), fmt.Sprint(lingerTime.Seconds()), scratch)
	cmd.Env = []string{"PATH=/usr/bin:/bin"}
	// Its own group keeps it clear of the signals that end the launcher's.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	table, err := cmd.StdinPipe()
	if err != nil || cmd.Start() != nil {
		return &keeper{}
	}
	return &keeper{cmd, table}
}

func (k *keeper) add(rank int, process *os.Process) {
	if k.watchdog != nil {
		fmt.Fprintln(k.table, rank, process.Pid)
	}
}

// sweep ends what is left of the group of a rank that has exited. The group's
// number can't be reused while it has a member.
func (k *keeper) sweep(rank, pid int) {
	for began := time.Now(); syscall.Kill(-pid, 0) == nil; time.Sleep(2 * time.Millisecond) {
		if time.Since(began) > lingerTime {
			_ = syscall.Kill(-pid, syscall.SIGKILL)
			break
		}
	}
	if k.watchdog != nil {
		fmt.Fprintln(k.table, rank)
	}
}

func (k *keeper) close() {
	if k.watchdog != nil {
		k.table.Close()
		_ = k.watchdog.Wait()
	}
}
