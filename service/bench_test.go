package service_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/comm"
	"github.com/troupe/troupe/service"
)

// The benchmarks time Troupe and grpc-go in turns, so that each reports a ratio of one run. The servers are other
// processes, reached over plain loopback TCP, and send the request's protobuf message back. Every call has a deadline.

const (
	serverVariable = "SERVICE_TEST_SERVER" // "grpc", or the address of a group
	turns          = 6
	grpcMethod     = "/bench.Mirror/Mirror"
)

func TestMain(m *testing.M) {
	if role := os.Getenv(serverVariable); role != "" {
		serveUntilInputEnds(role)
		return
	}
	home, err := os.MkdirTemp("", "troupe-home-") // for the examples' cookie
	if err != nil {
		log.Fatal(err)
	}
	os.Setenv("HOME", home)
	goleak.VerifyTestMain(m, goleak.Cleanup(func(code int) {
		os.RemoveAll(home)
		os.Exit(code)
	}))
}

func joinForBench(peers ...string) (*service.Group, error) {
	config := service.Config{Listen: "127.0.0.1:0", Peers: service.Static(peers...), Min: 1, Methods: []service.Handler{mirrorHandler()}}
	return service.Join(context.Background(), config, environment("TROUPE_SECRET=bench"), comm.WithNetmod("tcp"))
}

func serveUntilInputEnds(role string) {
	if role != "grpc" {
		if _, err := joinForBench(role); err != nil {
			log.Fatal(err)
		}
		fmt.Println()
	} else {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			log.Fatal(err)
		}
		server := grpc.NewServer()
		server.RegisterService(&grpc.ServiceDesc{ServiceName: "bench.Mirror", Methods: []grpc.MethodDesc{{
			MethodName: "Mirror",
			Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				v := new(wrapperspb.BytesValue)
				return v, decode(v)
			},
		}}}, nil)
		go func() { log.Fatal(server.Serve(listener)) }()
		fmt.Println(listener.Addr())
	}
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// side is one library's client, and all the processes that work for it.
type side struct {
	processes []*process.Process
	call      func(ctx context.Context, server int, v *wrapperspb.BytesValue) error
	all       func(ctx context.Context, v *wrapperspb.BytesValue) error
}

func (s *side) add(b *testing.B, pid int) {
	p, err := process.NewProcess(int32(pid))
	require(b, err)
	s.processes = append(s.processes, p)
}

// start returns the server's first line.
func (s *side) start(b *testing.B, role string) string {
	command := exec.Command(os.Args[0])
	command.Env, command.Stderr = append(os.Environ(), serverVariable+"="+role), os.Stderr
	input, err := command.StdinPipe()
	require(b, err)
	output, err := command.StdoutPipe()
	require(b, err)
	require(b, command.Start())
	b.Cleanup(func() {
		input.Close()
		_ = command.Wait()
	})
	line, err := bufio.NewReader(output).ReadString('\n')
	require(b, err)
	s.add(b, command.Process.Pid)
	return strings.TrimSpace(line)
}

func (s *side) cpu(b *testing.B) (seconds float64) {
	for _, p := range s.processes {
		times, err := p.Times()
		require(b, err)
		seconds += times.User + times.System
	}
	return seconds
}

// troupeSide is a group of this process and so many others.
func troupeSide(b *testing.B, others int) *side {
	s := new(side)
	s.add(b, os.Getpid())
	g, err := joinForBench()
	require(b, err)
	for range others {
		s.start(b, g.Addr().String())
	}
	b.Cleanup(func() { require(b, g.Leave(context.Background())) })
	var members []service.Member
	for v := range g.Views(context.Background()) {
		if members = v.Members; len(members) == others+1 {
			break
		}
	}
	s.call = func(ctx context.Context, server int, v *wrapperspb.BytesValue) error {
		_, err := mirror.Call(ctx, g, members[1+server].ID, v)
		return err
	}
	s.all = func(ctx context.Context, v *wrapperspb.BytesValue) error {
		for reply := range mirror.All(ctx, g, v) {
			if reply.Err != nil {
				return reply.Err
			}
		}
		return nil
	}
	return s
}

// grpcSide's fan-out calls the other processes at once. This one's own share costs it nothing.
func grpcSide(b *testing.B, others int) *side {
	s := new(side)
	s.add(b, os.Getpid())
	var conns []*grpc.ClientConn
	for range others {
		conn, err := grpc.NewClient(s.start(b, "grpc"), grpc.WithTransportCredentials(insecure.NewCredentials()))
		require(b, err)
		b.Cleanup(func() { conn.Close() })
		conns = append(conns, conn)
	}
	s.call = func(ctx context.Context, server int, v *wrapperspb.BytesValue) error {
		return conns[server].Invoke(ctx, grpcMethod, v, new(wrapperspb.BytesValue))
	}
	s.all = func(ctx context.Context, v *wrapperspb.BytesValue) error {
		return together(others, func(server int) error { return s.call(ctx, server, v) })
	}
	return s
}

// compare has so many callers make b.N calls in all on each side, and reports the latency and the CPU time of one.
func compare(b *testing.B, sides [2]*side, callers int, call func(context.Context, *side) error) {
	each := max(1, b.N/turns/callers)
	var elapsed, cpu [2]float64
	for turn := -1; turn < turns; turn++ { // the first warms up
		for i, s := range sides {
			began, used := time.Now(), s.cpu(b)
			var all sync.WaitGroup
			for range callers {
				all.Go(func() {
					for range each {
						ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
						if err := call(ctx, s); err != nil {
							b.Error(err)
						}
						cancel()
					}
				})
			}
			all.Wait()
			if turn >= 0 {
				elapsed[i], cpu[i] = elapsed[i]+time.Since(began).Seconds(), cpu[i]+s.cpu(b)-used
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, name := range []string{"troupe", "grpc"} {
		b.ReportMetric(1e6*elapsed[i]/float64(turns*each), name+"-µs")
		b.ReportMetric(1e6*cpu[i]/float64(turns*each*callers), name+"-cpu-µs")
	}
	b.ReportMetric(elapsed[0]/elapsed[1], "time-ratio")
	b.ReportMetric(cpu[0]/cpu[1], "cpu-ratio")
}

func benchmarkBesideGRPC(b *testing.B, others int, call func(context.Context, *side, *wrapperspb.BytesValue) error) {
	sides := [2]*side{troupeSide(b, others), grpcSide(b, others)}
	for _, size := range []int{64, 16 << 10} {
		for _, callers := range []int{1, 64} {
			b.Run(fmt.Sprintf("bytes=%d/callers=%d", size, callers), func(b *testing.B) {
				v := wrapperspb.Bytes(make([]byte, size))
				compare(b, sides, callers, func(ctx context.Context, s *side) error { return call(ctx, s, v) })
			})
		}
	}
}

func BenchmarkCall(b *testing.B) {
	benchmarkBesideGRPC(b, 1, func(ctx context.Context, s *side, v *wrapperspb.BytesValue) error { return s.call(ctx, 0, v) })
}

// BenchmarkAll is over 8 replicas, of which the caller is one.
func BenchmarkAll(b *testing.B) {
	benchmarkBesideGRPC(b, 7, func(ctx context.Context, s *side, v *wrapperspb.BytesValue) error { return s.all(ctx, v) })
}
