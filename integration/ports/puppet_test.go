package ports

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/network/rendezvous"
)

func TestMain(m *testing.M) {
	crew.Play(map[string]func() error{"puppet": playPuppet})
	m.Run()
}

// playPuppet is a rank that answers each command on its standard input with a line, and exits at an error.
func playPuppet() error {
	ctx := context.Background()
	c, err := comm.Join(ctx)
	if err != nil {
		return err
	}
	for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
		verb, argument, _ := strings.Cut(commands.Text(), " ")
		next, answer, err := obey(ctx, c, verb, argument)
		if err == nil && next != nil {
			c, err = next, c.Close(ctx)
		}
		if err != nil {
			return err
		}
		fmt.Println(answer)
	}
	return c.Close(ctx)
}

func obey(ctx context.Context, c *comm.Comm, verb, argument string) (next *comm.Comm, answer string, err error) {
	switch verb {
	case "id":
		answer = ownID(c).String()
	case "open":
		answer, err = c.OpenPort(ctx, argument)
	case "accept":
		next, err = c.Accept(ctx, argument, 0)
	case "connect":
		next, err = c.Connect(ctx, argument, 0)
	case "greet":
		err = greetRemotes(ctx, c)
	case "merge":
		next, err = c.Merge(ctx, false)
	case "grow":
		next, err = c.Grow(ctx, argument, 0)
	case "enter":
		next, err = c.GrowInto(ctx, argument, 0)
	case "shrink":
		next, err = c.Shrink(ctx)
	case "hosts":
		answer = fmt.Sprint(c.Placement().HostOf)
	case "work":
		ids, err := exercise(ctx, c)
		return nil, fmt.Sprint(ids), err
	default:
		err = fmt.Errorf("unknown command %q", verb)
	}
	return next, answer, err
}

// puppets are ranks that are real processes.
type puppets []*crew.Process

// launch starts a job on loopback, with a command before each process if one is given.
func launch(t *testing.T, size int, wrapper ...string) (job puppets) {
	t.Helper()
	dir := t.TempDir()
	check(t, crew.Install(dir, "puppet"))
	launcher, err := rendezvous.Supervise(size)
	check(t, err)
	t.Cleanup(launcher.Close)
	for rank := range size {
		env := launcher.Environ(rank)
		if len(wrapper) > 0 { // it can't reach this process, and its namespace has every port free
			env = []string{fmt.Sprint("TROUPE_RANK=", rank), fmt.Sprint("TROUPE_SIZE=", size), fmt.Sprint("TROUPE_ADDR=127.0.0.1:", 7400+size), "HOME=" + dir}
		}
		argv := append(slices.Clone(wrapper), filepath.Join(dir, "puppet"))
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Env = append(env, "GORACE=atexit_sleep_ms=0")
		job = append(job, start(t, cmd))
	}
	return job
}

func start(t *testing.T, cmd *exec.Cmd) *crew.Process {
	t.Helper()
	p, err := crew.Start(cmd, nil)
	check(t, err)
	t.Cleanup(func() {
		if p.Stop(); t.Failed() {
			t.Logf("process %d wrote %q", p.Pid, p.Stderr())
		}
	})
	return p
}

func (job puppets) tell(command string) puppets {
	for _, p := range job {
		p.Tell(command)
	}
	return job
}

func (job puppets) answers(t *testing.T) (answers []string) {
	t.Helper()
	for _, p := range job {
		select {
		case line, open := <-p.Lines:
			if !open {
				t.Fatalf("process %d has ended: %v", p.Pid, p.Wait())
			}
			answers = append(answers, line)
		case <-time.After(patience):
			t.Fatalf("process %d hangs", p.Pid)
		}
	}
	return answers
}

func (job puppets) ask(t *testing.T, command string) []string {
	t.Helper()
	return job.tell(command).answers(t)
}

func (job puppets) want(t *testing.T, command, want string) {
	t.Helper()
	if answers := job.ask(t, command); slices.ContainsFunc(answers, func(answer string) bool { return answer != want }) {
		t.Fatalf("the answers to %q are %q, want %q", command, answers, want)
	}
}

// work requires that all agree that they are the members, in this order, and can work together.
func (job puppets) work(t *testing.T) {
	t.Helper()
	job.want(t, "work", fmt.Sprint(job.ask(t, "id")))
}

// grow takes in newcomers through a port at an address.
func (job puppets) grow(t *testing.T, address string, newcomers puppets) puppets {
	t.Helper()
	port := job[:1].ask(t, "open "+address)[0]
	all := slices.Concat(job.tell("grow "+port), newcomers.tell("enter "+port))
	all.answers(t)
	all.work(t)
	return all
}

// connect is grow in its separate steps.
func (job puppets) connect(t *testing.T, address string, guests puppets) puppets {
	t.Helper()
	port := job[:1].ask(t, "open "+address)[0]
	all := slices.Concat(guests.tell("connect "+port), job.tell("accept "+port))
	all.answers(t)
	all.ask(t, "greet")
	all.ask(t, "merge")
	all = slices.Concat(job, guests)
	all.work(t)
	return all
}

// lose kills some ranks, and returns the others once they have shrunk.
func (job puppets) lose(t *testing.T, ranks ...int) (left puppets) {
	t.Helper()
	for rank, p := range job {
		if slices.Contains(ranks, rank) {
			p.Stop()
		} else {
			left = append(left, p)
		}
	}
	left.ask(t, "shrink")
	left.work(t)
	return left
}

func (job puppets) finish(t *testing.T) {
	t.Helper()
	for _, p := range job {
		p.Dismiss()
	}
	for _, p := range job {
		check(t, p.Wait())
	}
}
