//go:build unix

package jobdir

import (
	"os"
	"syscall"
)

// isOwn keeps out other users' jobs, which root could enter, and whatever another user has made to look like a job.
func isOwn(dir os.FileInfo) bool {
	stat, ok := dir.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
