package chaos_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/chaos"
	"github.com/troupe/troupe/plugins/netmod/netmodtest"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func config() netmod.Config { return netmod.Config{IP: netip.MustParseAddr("127.0.0.1")} }

func connect(t *testing.T, from, to netmod.Netmod) (dialled, accepted net.Conn) {
	listener := must(to.Listen(t.Context(), config()))
	dialled = must(from.Dial(t.Context(), config(), listener.Addr().String()))
	accepted = must(listener.Accept())
	t.Cleanup(func() { dialled.Close(); accepted.Close(); listener.Close() })
	return dialled, accepted
}

func TestKeepsTheContract(t *testing.T) {
	n, _ := chaos.Wrap(tcp.New(), chaos.Options{})
	netmodtest.Run(t, n)
}

func TestSeedDecidesTheResets(t *testing.T) {
	run := func(seed uint64) (written []int) {
		n, control := chaos.Wrap(tcp.New(), chaos.Options{Seed: seed, ResetAfter: 1000})
		for range 5 {
			dialled, _ := connect(t, n, tcp.New())
			count, err := dialled.Write(make([]byte, 2001))
			if !errors.Is(err, syscall.ECONNRESET) {
				t.Fatalf("wrote %d, %v", count, err)
			}
			written = append(written, count)
		}
		if control.Resets() != 5 {
			t.Errorf("counted %d resets", control.Resets())
		}
		return written
	}
	if first := run(1); !slices.Equal(first, run(1)) || slices.Equal(first, run(2)) {
		t.Errorf("seed 1 gave %v, then %v, and seed 2 gave %v", first, run(1), run(2))
	}
}

func TestDelayYieldsToTheDeadline(t *testing.T) {
	n, _ := chaos.Wrap(tcp.New(), chaos.Options{MaxDelay: 1000 * time.Hour})
	dialled, _ := connect(t, n, tcp.New())
	_ = dialled.SetDeadline(time.Now().Add(10 * time.Millisecond))
	if _, err := dialled.Write([]byte{1}); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestPartitionStallsOnlyItsPairsAndLosesNothing(t *testing.T) {
	a, controlA := chaos.Wrap(tcp.New(), chaos.Options{})
	b, controlB := chaos.Wrap(tcp.New(), chaos.Options{})
	toB, atB := connect(t, a, b)
	toOther, _ := connect(t, a, tcp.New())
	controlB.Partition(controlA)

	must(toOther.Write([]byte("free")))
	must(atB.Write([]byte("held")))
	got := make([]byte, 4)
	for _, stalled := range []func([]byte) (int, error){toB.Read, toB.Write} {
		_ = toB.SetDeadline(time.Now().Add(20 * time.Millisecond))
		if n, err := stalled(got); n != 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("across the partition: %d, %v", n, err)
		}
	}
	_ = toB.SetDeadline(time.Time{})
	go controlA.Heal()
	if got = make([]byte, 4); must(io.ReadFull(toB, got)) != 4 || string(got) != "held" {
		t.Errorf("read %q", got)
	}
}

func TestResetEndsAStalledCall(t *testing.T) {
	n, control := chaos.Wrap(tcp.New(), chaos.Options{})
	dialled, accepted := connect(t, n, tcp.New())
	control.Partition()
	go control.Reset()
	if _, err := dialled.Write([]byte{1}); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("Write: %v", err)
	}
	if _, err := accepted.Read(make([]byte, 1)); err == nil {
		t.Error("the peer read a byte")
	}
}

func ExampleControl_Partition() {
	unreliable, control := chaos.Wrap(tcp.New(), chaos.Options{Seed: 1})
	config := netmod.Config{IP: netip.MustParseAddr("127.0.0.1")}
	listener, _ := unreliable.Listen(context.Background(), config)
	defer listener.Close()

	control.Partition()
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Millisecond)
	defer cancel()
	_, err := unreliable.Dial(ctx, config, listener.Addr().String())
	fmt.Println(err)

	control.Heal()
	conn, err := unreliable.Dial(context.Background(), config, listener.Addr().String())
	fmt.Println(err)
	conn.Close()
	// Output:
	// context deadline exceeded
	// <nil>
}
