//go:build unix

package auth

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

const envHome = "HOME"

func checkPrivate(path string, info fs.FileInfo) error {
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
		return fmt.Errorf("%s belongs to user %d, and this process to user %d", path, owner, os.Geteuid())
	}
	if mode := info.Mode().Perm(); mode&0o077 != 0 {
		return fmt.Errorf("%s has mode %04o, so other users may know it; delete it, and a new one is made with mode 0600", path, mode)
	}
	return nil
}
