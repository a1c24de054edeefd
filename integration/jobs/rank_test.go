//go:build linux

package jobs

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	psnet "github.com/shirou/gopsutil/v4/net"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/integration/internal/drill"
)

// puppet is a rank that obeys commands, and answers each with one line.
type puppet struct{ comm atomic.Pointer[comm.Comm] }

// playRank takes commands from its arguments, or else from standard input. SIGUSR1 makes it say what it waits for.
func playRank() error {
	ctx := context.Background()
	c, err := comm.Join(ctx, slowLogOption()...)
	if err != nil {
		return err
	}
	var p puppet
	p.comm.Store(c)
	asked := make(chan os.Signal, 1)
	signal.Notify(asked, syscall.SIGUSR1)
	go func() {
		for range asked {
			crew.Dump(os.Stderr, p.comm.Load())
			fmt.Println(dumped)
		}
	}()
	for _, command := range os.Args[1:] {
		fmt.Printf("%d %s: %s\n", c.Rank(), command, p.answer(ctx, command))
	}
	if len(os.Args) == 1 {
		fmt.Println(p.answer(ctx, "who"))
		for commands := bufio.NewScanner(os.Stdin); commands.Scan(); {
			fmt.Println(p.answer(ctx, commands.Text()))
		}
	}
	return p.comm.Load().Close(ctx)
}

const dumped = "dumped"

// answer gives an error as its class, and leaves its full text on standard error.
func (p *puppet) answer(ctx context.Context, command string) string {
	answer, err := p.obey(ctx, append(strings.Fields(command), "", ""))
	if err == nil {
		return answer
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", command, err)
	for _, class := range []error{drill.ErrWrong, faults.ErrNoQuorum, faults.ErrProcFailed, faults.ErrRevoked, faults.ErrAborted, faults.ErrClosed, faults.ErrArgument, context.DeadlineExceeded} {
		if errors.Is(err, class) {
			return class.Error()
		}
	}
	return strconv.Quote(err.Error())
}

func (p *puppet) obey(ctx context.Context, words []string) (string, error) {
	c := p.comm.Load()
	number, _ := strconv.Atoi(words[1])
	switch words[0] {
	case "who":
		return fmt.Sprintf("%d of %d", c.Rank(), c.Size()), nil
	case "job":
		return c.ID(0).Job, nil
	case "members":
		return members(c), nil
	case "hosts":
		return fmt.Sprint(c.Placement().HostOf), nil
	case "netmod":
		return c.Netmod(), nil
	case "listeners":
		return listeners(words[1])
	case "status":
		report, err := c.JobStatus(ctx)
		return strconv.Quote(report), err
	case "failed":
		return fmt.Sprint(c.Failed()), nil
	case "send":
		return "ok", comm.SendValue(ctx, c, words[2], number, 0)
	case "offer":
		comm.IsendValue(ctx, c, strings.Repeat("long", 1<<16), number, 0)
		return "ok", nil
	case "recv":
		text, _, err := comm.RecvValue[string](ctx, c, number, 0)
		return text, err
	case "count":
		text, _, err := comm.RecvValue[string](ctx, c, number, 0)
		return fmt.Sprint(len(text)), err
	case "sum":
		return sum(ctx, c, max(number, 1), words[2])
	case "agree":
		agreed, err := c.Agree(ctx, true)
		return fmt.Sprint(agreed), err
	case "shrink":
		survivors, err := c.Shrink(ctx)
		if err != nil {
			return "", err
		}
		p.comm.Store(survivors)
		return members(survivors), c.Close(ctx)
	case "retry":
		return p.retrySum(ctx, func(context.Context) {})
	case "child":
		return runChild(words[1]), nil
	case "grow", "grow-into":
		return p.grow(ctx, words[0], words[1])
	case "reconnected":
		samples, err := c.Vars().Read("reconnects")
		if err != nil {
			return "", err
		}
		return fmt.Sprint(samples[0].Uint > 0), nil
	case "open":
		return c.OpenPort(ctx, words[1])
	case "accept", "connect":
		return p.meet(ctx, words[0], words[1])
	case "hoard":
		return "ok", hoardDescriptors()
	case "swap":
		return "ok", c.SwapNetmod(ctx, words[1])
	case "crash":
		if c.Rank() == number {
			panic("told to")
		}
		return "ok", nil
	case "die":
		if c.Rank() == number {
			return "", syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		return "ok", nil
	case "abort":
		c.Abort(errors.New("told to"))
		return "ok", nil
	case "drill":
		return p.drill(ctx, uint64(number), func(round uint64) bool { return round == 10 })
	case "outlive":
		deaths, _ := strconv.Atoi(words[2])
		return p.drill(ctx, uint64(number), func(uint64) bool { return p.comm.Load().Size() <= c.Size()-deaths })
	}
	return p.obeyTimed(ctx, words)
}

// meet goes on with the intercommunicator to the job at the other side of a port.
func (p *puppet) meet(ctx context.Context, side, port string) (string, error) {
	c := p.comm.Load()
	meet := c.Connect
	if side == "accept" {
		meet = c.Accept
	}
	inter, err := meet(ctx, port, 0)
	if err != nil {
		return "", err
	}
	p.comm.Store(inter)
	return "ok", c.Close(ctx)
}

// members lists the world ranks of c's members.
func members(c *comm.Comm) string {
	var ranks []int
	for _, id := range c.Group().Members() {
		ranks = append(ranks, id.Rank)
	}
	return fmt.Sprint(ranks)
}

// listeners lists the addresses at which this process listens, on the network "tcp" or "unix".
func listeners(network string) (string, error) {
	sockets, err := psnet.ConnectionsPid(network, int32(os.Getpid()))
	var addresses []string
	for _, socket := range sockets {
		if socket.Status == "LISTEN" {
			addresses = append(addresses, net.JoinHostPort(socket.Laddr.IP, fmt.Sprint(socket.Laddr.Port)))
		} else if strings.HasPrefix(socket.Laddr.IP, "@") {
			addresses = append(addresses, socket.Laddr.IP)
		}
	}
	return strings.Join(slices.Compact(addresses), " "), err
}

// sum counts the ranks, in each element of a vector.
func sum(ctx context.Context, c *comm.Comm, length int, algorithm string) (string, error) {
	vector := make([]int64, length)
	for i := range vector {
		vector[i] = 1
	}
	var options []coll.Option
	if algorithm != "" {
		options = append(options, coll.Algorithm(algorithm))
	}
	err := coll.Allreduce(ctx, c, vector, vector, coll.Sum, options...)
	if err == nil && slices.Min(vector) != slices.Max(vector) {
		err = drill.ErrWrong
	}
	return fmt.Sprint(vector[0]), err
}

// drill does checked work, recovering from deaths, and says when it stopped and with whom.
func (p *puppet) drill(ctx context.Context, seed uint64, enough func(round uint64) bool) (string, error) {
	var round uint64
	for ; !enough(round); round++ {
		c, err := drill.Retry(ctx, p.comm.Load(), func(ctx context.Context, c *comm.Comm) error {
			p.comm.Store(c)
			return drill.New(c, seed, round).Any(ctx)
		})
		if p.comm.Store(c); err != nil {
			return "", fmt.Errorf("seed %d, round %d: %w", seed, round, err)
		}
	}
	return fmt.Sprintf("%s after %d rounds", members(p.comm.Load()), round), nil
}
