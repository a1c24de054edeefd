// Command swap moves a running world from one transport to the next, while its
// ranks pass numbered messages round a ring and check every one.
//
//	go run ./examples/swap                 # tcp, then the QUIC and Unix-socket plugins, which it builds
//	go run ./examples/swap inproc tcp quic # any netmods, by name or path
package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/troupe/troupe/coll"
	"github.com/troupe/troupe/comm"
)

func main() {
	ranks := flag.Int("n", 4, "number of ranks")
	messages := flag.Int("messages", 2000, "least number of messages that each rank receives over each netmod")
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background(), os.Stdout, *ranks, *messages, flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, ranks, messages int, netmods []string) error {
	if messages < 1 {
		return fmt.Errorf("-messages must be at least 1, not %d", messages)
	}
	var opts []comm.Option
	if len(netmods) == 0 {
		dir, err := os.MkdirTemp("", "swap")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := buildPlugins(ctx, dir); err != nil {
			return err
		}
		netmods = []string{"tcp", "quic", "unix"}
		opts = append(opts, comm.WithVar("plugin_path", dir), comm.WithVar("netmod.unix.prefix", filepath.Join(dir, "s")))
	}
	return comm.Run(ctx, ranks, func(ctx context.Context, c *comm.Comm) error {
		checked, stop := make(chan int), make(chan struct{})
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.Go(func() error { return send(ctx, c, stop) })
		tasks.Go(func() error { return receive(ctx, c, messages, checked) })
		tasks.Go(func() error {
			defer close(stop)
			return swap(ctx, c, out, netmods, checked)
		})
		return tasks.Wait()
	}, append(opts, comm.WithNetmod(netmods[0]))...)
}

// swap runs beside the traffic, which doesn't pause for it.
func swap(ctx context.Context, c *comm.Comm, out io.Writer, netmods []string, checked <-chan int) error {
	for i, netmod := range netmods {
		if i > 0 {
			if err := c.SwapNetmod(ctx, netmod); err != nil {
				return err
			}
		}
		var count int
		for range 2 { // the first batch may have begun on the netmod before
			select {
			case count = <-checked:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		total, err := coll.AllreduceValue(ctx, c, count, coll.Sum)
		if err != nil {
			return err
		}
		if c.Rank() == 0 {
			fmt.Fprintf(out, "%-6s %8d messages so far, each whole and in order\n", c.Netmod(), total)
		}
	}
	return nil
}

const (
	dataTag = iota
	endTag

	longest = 200_000 // long enough to wait for its receiver on any netmod
)

// message returns what a rank sends under a number.
func message(from, number int) []byte {
	text := fmt.Appendf(nil, "%d from %d;", number, from)
	if number%500 == 0 {
		return bytes.Repeat(text, longest/len(text))
	}
	return bytes.Repeat(text, 1+number%20)
}

func send(ctx context.Context, c *comm.Comm, stop <-chan struct{}) error {
	next := (c.Rank() + 1) % c.Size()
	for number := 1; ; number++ {
		select {
		case <-stop:
			return comm.Send[byte](ctx, c, nil, next, endTag)
		default:
		}
		if err := comm.Send(ctx, c, message(c.Rank(), number), next, dataTag); err != nil {
			return err
		}
	}
}

// receive checks each message. After each batch it tells the count, if anybody is listening.
func receive(ctx context.Context, c *comm.Comm, batch int, checked chan<- int) error {
	previous, buf := (c.Rank()+c.Size()-1)%c.Size(), make([]byte, longest)
	for number := 1; ; number++ {
		status, err := comm.Recv(ctx, c, buf, previous, comm.AnyTag)
		if err != nil || status.Tag == endTag {
			return err
		}
		if got := buf[:status.Count]; !bytes.Equal(got, message(previous, number)) {
			return fmt.Errorf("message %d from rank %d is wrong: it begins %.30q", number, previous, got)
		}
		if number%batch == 0 {
			select {
			case checked <- number:
			default:
			}
		}
	}
}

// buildPlugins does what an installation would have done. A real program only names its plugins.
func buildPlugins(ctx context.Context, dir string) error {
	for name, source := range map[string]string{"quic": "cmd/troupe-netmod-quic", "unix": "examples/netmod-unix"} {
		file := filepath.Join(dir, "troupe-netmod-"+name)
		if runtime.GOOS == "windows" {
			file += ".exe"
		}
		build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", file, "github.com/troupe/troupe/"+source)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building the %s plugin, which needs Go and Troupe's module: %w\n%s", name, err, output)
		}
	}
	return nil
}
