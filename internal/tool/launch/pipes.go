package launch

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"
)

// pipes are one rank's standard streams.
type pipes struct {
	theirs  []*os.File
	outputs map[*os.File]*lines
	input   *os.File // written from source
	source  io.Reader
	relays  sync.WaitGroup
}

// connect gives cmd its streams. The result is valid even with an error.
func (j *job) connect(cmd *exec.Cmd, rank int) (*pipes, error) {
	p := &pipes{outputs: map[*os.File]*lines{}}
	prefix := ""
	if j.Prefix {
		prefix = fmt.Sprintf("[%*d] ", len(strconv.Itoa(j.N-1)), rank)
	}
	for _, stream := range []struct {
		theirs *io.Writer
		sink   *sink
	}{{&cmd.Stdout, j.stdout}, {&cmd.Stderr, j.stderr}} {
		r, w, err := os.Pipe()
		if err != nil {
			return p, err
		}
		*stream.theirs, p.theirs = w, append(p.theirs, w)
		p.outputs[r] = &lines{sink: stream.sink, prefix: prefix}
	}
	if rank != 0 || j.Stdin == nil {
		return p, nil
	}
	if file, ok := j.Stdin.(*os.File); ok {
		cmd.Stdin = file
		return p, nil
	}
	// Left to exec, a Read that blocks would block Wait.
	r, w, err := os.Pipe()
	if err != nil {
		return p, err
	}
	cmd.Stdin, p.theirs, p.input, p.source = r, append(p.theirs, r), w, j.Stdin
	return p, nil
}

// The ends of a pipe report errors only when the other end is gone, which is
// how every relay ends.
func (p *pipes) relay() {
	for pipe, out := range p.outputs {
		p.relays.Go(func() {
			if _, err := io.Copy(out, pipe); err != nil {
				copyBuffered(out, pipe)
			}
			out.flush()
		})
	}
	if p.input != nil {
		go func() {
			_, _ = io.Copy(p.input, p.source)
			p.input.Close()
		}()
	}
}

// finish passes on what the rank wrote, without waiting for the end of a pipe
// that a daemon may have inherited.
func (p *pipes) finish() {
	for pipe := range p.outputs {
		_ = pipe.SetReadDeadline(time.Now())
	}
	p.relays.Wait()
	p.closeOurs()
}

func (p *pipes) closeOurs() {
	for pipe := range p.outputs {
		pipe.Close()
	}
	if p.input != nil {
		p.input.Close()
	}
}

func (p *pipes) closeTheirs() {
	for _, end := range p.theirs {
		end.Close()
	}
}
