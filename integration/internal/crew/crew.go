// Package crew runs the processes of a job so that a test can talk to each,
// signal it and see how it ends. It imports comm and the plugins.
package crew

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// Process is a running program, with a line of text as the unit of talk.
type Process struct {
	*os.Process
	// Lines has its standard output, and is closed when that ends.
	Lines <-chan string

	stdin  io.WriteCloser
	stderr log
	ended  chan struct{}
	err    error
}

// Start starts a command, and calls onExit, if there is one, with its outcome.
func Start(cmd *exec.Cmd, onExit func(error)) (*Process, error) {
	lines := make(chan string, 1024)
	p := &Process{Lines: lines, ended: make(chan struct{})}
	var err error
	if p.stdin, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, theirs := io.Pipe()
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = theirs, &p.stderr, 5*time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p.Process = cmd.Process
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(stdout); scanner.Scan(); {
			lines <- scanner.Text()
		}
		stdout.Close()
	}()
	go func() {
		p.err = cmd.Wait()
		if onExit != nil {
			onExit(p.err)
		}
		close(p.ended)
		theirs.Close()
	}()
	return p, nil
}

// Tell sends a line to the process. One that has ended ignores it.
func (p *Process) Tell(line string) { fmt.Fprintln(p.stdin, line) }

// Dismiss closes the process's standard input.
func (p *Process) Dismiss() { p.stdin.Close() }

// Wait waits for the process to end, and returns an error unless its status is 0.
func (p *Process) Wait() error {
	<-p.ended
	return p.err
}

// Stop kills the process, unless it has ended, and waits for it.
func (p *Process) Stop() {
	_ = p.Kill()
	for range p.Lines {
	}
}

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string {
	p.stderr.mu.Lock()
	defer p.stderr.mu.Unlock()
	return p.stderr.text.String()
}

type log struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *log) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}
