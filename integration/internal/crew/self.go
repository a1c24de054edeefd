package crew

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/quic"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

// The file names of the plugins that this program can stand in for.
const (
	TCPPlugin  = "troupe-netmod-tcp"
	QUICPlugin = "troupe-netmod-quic"
	FilePlugin = "troupe-ftb-file"
)

var plugins = map[string]func(){
	TCPPlugin:  func() { netmod.Serve(tcp.New()) },
	QUICPlugin: func() { netmod.Serve(quic.New()) },
	FilePlugin: func() { ftb.Serve(file.New()) },
}

// Install links this program into a directory, under the name of each plugin and of each role.
func Install(dir string, roles ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for name := range plugins {
		roles = append(roles, name)
	}
	for _, name := range roles {
		if err := os.Symlink(self, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// Play exits after playing the plugin or role under whose name this program
// was started. Under any other name it returns.
func Play(roles map[string]func() error) {
	name := filepath.Base(os.Args[0])
	if serve := plugins[name]; serve != nil {
		serve()
	} else if play := roles[name]; play == nil {
		return
	} else if err := play(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Dump writes what the ranks wait for, and then every goroutine's stack.
func Dump(w io.Writer, ranks ...*comm.Comm) {
	for _, c := range ranks {
		pending := make(chan []comm.Pending, 1)
		go func() { pending <- c.Pending() }()
		select {
		case calls := <-pending:
			fmt.Fprintf(w, "rank %d of %d (%v, over %s) knows of failed %v, and waits in %+v\n",
				c.Rank(), c.Size(), c.ID(c.Rank()), c.Netmod(), c.Failed(), calls)
		case <-time.After(time.Second):
			fmt.Fprintf(w, "rank %d doesn't answer: its mailbox is held\n", c.Rank())
		}
	}
	_ = pprof.Lookup("goroutine").WriteTo(w, 1)
}
