package loader

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe/faults"
)

// environment returns the few variables that a plugin inherits. The job's secret is not among them.
func environment() []string {
	// A plugin shares its cores with ranks that poll, and a second P only adds wake-ups.
	env := []string{"GOMAXPROCS=1"}
	for _, name := range []string{
		"PATH", "HOME", "TMPDIR", "TZ", "LANG", "LD_LIBRARY_PATH", "SYSTEMROOT", "TEMP", "TMP", "USERPROFILE",
		"SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	} {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// child is a plugin's operating-system process. It is go-plugin's Runner, in
// place of the stock one, which shares the host's standard input and can't be
// killed or watched from outside.
type child struct {
	cmd     *exec.Cmd
	output  output
	started chan struct{}
	exited  chan struct{}

	greetOnce sync.Once
	greeted   chan struct{} // closed at the first line of standard output, or at exit
	greeting  string

	mu      sync.Mutex
	verdict error // why the host killed it
}

// Start returns once the process has printed a handshake that go-plugin can read.
func (c *child) Start(context.Context) error {
	stdout, stderr := &lineWriter{emit: c.stdoutLine}, &lineWriter{emit: c.output.line}
	c.cmd.Stdout, c.cmd.Stderr = stdout, stderr
	c.cmd.WaitDelay = 100 * time.Millisecond // its own children may hold the pipes open
	c.cmd.SysProcAttr = processAttributes()
	// Nothing is written to this pipe: it ends when the host does, however that happens.
	if _, err := c.cmd.StdinPipe(); err != nil {
		return err
	}
	if err := c.cmd.Start(); errors.Is(err, syscall.ENOEXEC) {
		return fmt.Errorf("%w: not a plugin, or built for another system: %w", faults.ErrArgument, syscall.ENOEXEC)
	} else if err != nil {
		return err
	}
	close(c.started)
	go func() {
		_ = c.cmd.Wait() // ProcessState tells how it ended
		stdout.flush()
		stderr.flush()
		c.greetOnce.Do(func() { close(c.greeted) })
		close(c.exited)
	}()
	for _, file := range c.cmd.ExtraFiles {
		file.Close()
	}
	<-c.greeted
	return c.checkGreeting()
}

func (c *child) stdoutLine(line string) {
	first := false
	c.greetOnce.Do(func() {
		c.greeting, first = line, true
		close(c.greeted)
	})
	if !first {
		c.output.line(line)
	}
}

// kill ends the process, and records the reason unless it has ended already.
func (c *child) kill(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.alive() {
		if c.verdict == nil {
			c.verdict = reason
		}
		killGroup(c.cmd.Process)
	}
}

func (c *child) alive() bool {
	select {
	case <-c.exited:
		return false
	default:
		return true
	}
}

// cause waits for the process to end, and says why it did.
func (c *child) cause() error {
	<-c.exited
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.verdict != nil:
		return c.verdict
	case wasKilled(c.cmd.ProcessState):
		return errKilled
	}
	return fmt.Errorf("%w (%s)", errCrashed, c.status())
}

func (c *child) status() string {
	if words := c.output.last(); words != "" {
		return fmt.Sprintf("%v, after printing %.300q", c.cmd.ProcessState, words)
	}
	return c.cmd.ProcessState.String()
}

// checkGreeting explains a first line that go-plugin would refuse in vaguer words.
func (c *child) checkGreeting() error {
	if c.greeting == "" {
		if cause := c.cause(); !errors.Is(cause, errCrashed) {
			return cause
		}
		return fmt.Errorf("%w: not a plugin, or it crashed at its start (%s)", faults.ErrArgument, c.status())
	}
	fields := strings.Split(c.greeting, "|")
	if len(fields) < 5 || fields[0] != "1" {
		return fmt.Errorf("%w: not a plugin: it printed %.100q instead of a handshake", faults.ErrArgument, c.greeting)
	}
	if fields[1] != strconv.Itoa(protocolVersion) {
		return fmt.Errorf("%w: it speaks plugin protocol version %.20s and this program speaks version %d; "+
			"build both with the same release of Troupe", faults.ErrArgument, fields[1], protocolVersion)
	}
	return nil
}

func (c *child) Wait(context.Context) error { <-c.exited; return nil }
func (c *child) Kill(context.Context) error { c.kill(nil); return nil }
func (c *child) Name() string               { return c.cmd.Path }
func (c *child) Stdout() io.ReadCloser      { return io.NopCloser(strings.NewReader(c.greeting + "\n")) }
func (c *child) Stderr() io.ReadCloser      { return io.NopCloser(strings.NewReader("")) }

func (c *child) ID() string {
	if c.cmd.Process == nil {
		return ""
	}
	return strconv.Itoa(c.cmd.Process.Pid)
}

func (c *child) Diagnose(context.Context) string { return "" }

func (c *child) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (c *child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}
