package loader

import "syscall"

// processAttributes gives a plugin its own process group, so that Ctrl-C leaves
// it to serve its host's shutdown. The parent-death signal wakes a stopped
// plugin to find its host gone. It must be a harmless one, since it also fires
// when the thread that started the plugin ends.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGCONT}
}
