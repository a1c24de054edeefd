//go:build linux

package jobs

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/troupe/troupe/integration/internal/crew"
	"github.com/troupe/troupe/internal/network/auth/authtest"
)

// inside runs a function in the host's network namespace, where the sockets that it makes stay.
func (h host) inside(run func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer own.Close()
	theirs, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", h.pid))
	if err != nil {
		return err
	}
	defer theirs.Close()
	if err := unix.Setns(int(theirs.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	err = run()
	if stuck := unix.Setns(int(own.Fd()), unix.CLONE_NEWNET); stuck != nil {
		panic(stuck) // other tests would run on this thread
	}
	return err
}

// capture starts to record the packets on the switch. The function returns all that have passed.
func (c cluster) capture() func() []byte {
	var socket int
	check(c.t, c.hub.inside(func() (err error) {
		everyProtocol := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ALL))
		socket, err = unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, int(everyProtocol))
		return err
	}))
	c.t.Cleanup(func() { unix.Close(socket) })
	check(c.t, unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20))
	return func() (packets []byte) {
		for packet := make([]byte, 1<<17); ; {
			n, _, err := unix.Recvfrom(socket, packet, 0)
			if errors.Is(err, unix.EAGAIN) {
				break
			}
			check(c.t, err)
			packets = append(packets, packet[:n]...)
		}
		counts, err := unix.GetsockoptTpacketStats(socket, unix.SOL_PACKET, unix.PACKET_STATISTICS)
		if check(c.t, err); counts.Drops > 0 {
			c.t.Fatalf("the capture missed %d packets", counts.Drops)
		}
		return packets
	}
}

func TestNothingIsReadableBetweenHosts(t *testing.T) {
	t.Parallel()
	const text = "a-message-that-is-private"
	// What each kind of connection says. The job's id is in the rendezvous's notices, and in every greeting.
	const longText, term = "longlonglonglong", "the byte order"
	talk := func(from, to ranks, fromRank, toRank int) {
		from.do(fmt.Sprint("send ", toRank, " ", text)).want("ok")
		to.do(fmt.Sprint("recv ", fromRank)).want(text)
		from.do(fmt.Sprint("offer ", toRank)).want("ok")
		to.do(fmt.Sprint("count ", fromRank)).want(fmt.Sprint(4 << 16))
	}
	for _, encrypt := range []string{"", "off"} {
		t.Run("encrypt="+encrypt, func(t *testing.T) {
			t.Parallel()
			c, setting := newCluster(t, 2), "TROUPE_ENCRYPT="+encrypt
			captured := c.capture()
			wantReadable := func(what string, packets []byte, readable bool, words ...string) {
				t.Helper()
				for _, word := range words {
					if bytes.Contains(packets, []byte(word)) != readable {
						t.Errorf("%s: whether %q is in the %d bytes captured should be %t", what, word, len(packets), readable)
					}
				}
			}
			plain := encrypt == "off"

			job := c.startOnePerHost(patient(setting)...)
			id := job.do("job").answer()
			wantReadable("the start", captured(), plain, id, term)
			for _, netmod := range []string{"tcp", program(crew.TCPPlugin), "quic"} {
				job.do("swap " + netmod).want("ok")
				talk(job.only(0), job.only(1), 0, 1)
				talk(job.only(1), job.only(0), 1, 0)
				packets := captured()
				if len(packets) < 8<<16 {
					t.Errorf("%s: only %d bytes were captured", netmod, len(packets))
				}
				// QUIC has encryption of its own.
				wantReadable(netmod, packets, plain && netmod != "quic", text, longText)
				if !plain {
					wantReadable(netmod, packets, false, id)
				}
			}
			job.finish()
			captured()

			var alone []*crew.Process
			for i, h := range c.hosts {
				alone = append(alone, start(t, h.command([]string{setting, fmt.Sprint("TROUPE_IP=10.9.0.", i+1)}, program("rank")), nil))
			}
			jobs := ranks{t, alone, alone}
			jobs.want("0 of 1")
			port := jobs.only(0).do("open").answer()
			jobs.only(0).do("accept " + port)
			jobs.only(1).do("connect " + port)
			jobs.want("ok")
			talk(jobs.only(0), jobs.only(1), 0, 0)
			jobs.finish()
			wantReadable("a port", captured(), plain, term, text, longText)
		})
	}
}

// helloBytes is the length of what each end says ahead of TLS.
const helloBytes = 44

// relayTo serves one connection at a host, and passes it on to an address.
// With a configuration it ends the caller's TLS session, and opens one of its own.
func (h host) relayTo(address string, config *tls.Config) (done <-chan error) {
	var listener net.Listener
	check(h.t, h.inside(func() (err error) {
		listener, err = net.Listen("tcp4", ":7400")
		return err
	}))
	h.t.Cleanup(func() { listener.Close() })
	relay := func() error {
		defer listener.Close()
		for {
			front, err := listener.Accept()
			if err != nil {
				return err
			}
			var back net.Conn
			err = h.inside(func() (err error) {
				back, err = net.Dial("tcp4", address)
				return err
			})
			if err == nil {
				return splice(front, back, config)
			}
			front.Close() // rank 0 isn't there yet, and the caller dials again
		}
	}
	result := make(chan error, 1)
	go func() { result <- relay() }()
	return result
}

// helloFirst passes the listener's hello on to the caller, before TLS reads what follows it.
type helloFirst struct {
	net.Conn
	caller io.Writer // nil once it has the hello
}

func (c *helloFirst) Read(to []byte) (int, error) {
	if caller := c.caller; caller != nil {
		c.caller = nil
		if _, err := io.CopyN(caller, c.Conn, helloBytes); err != nil {
			return 0, err
		}
	}
	return c.Conn.Read(to)
}

func splice(front, back net.Conn, config *tls.Config) error {
	defer front.Close()
	defer back.Close()
	if config != nil {
		_, err := io.CopyN(back, front, helloBytes)
		client, server := tls.Client(&helloFirst{back, front}, config), tls.Server(front, config)
		if err := errors.Join(err, client.Handshake(), server.Handshake()); err != nil {
			return err
		}
		front, back = server, client
	}
	// Either end may hang up with a reset.
	go func() { _, _ = io.Copy(back, front) }()
	_, _ = io.Copy(front, back)
	return nil
}

func TestARelayThatEndsTLSIsRefused(t *testing.T) {
	t.Parallel()
	dir := authtest.Dir(t)
	certificate, err := tls.LoadX509KeyPair(filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key"))
	check(t, err)
	c := newCluster(t, 2)
	first := start(t, c.hosts[0].command(byHand(0, 2, firstHost), program("rank")), nil)
	joinThrough := func(config *tls.Config) (*crew.Process, <-chan error) {
		done := c.hosts[1].relayTo(firstHost, config)
		return start(t, c.hosts[1].command(byHand(1, 2, "10.9.0.2:7400"), program("rank")), nil), done
	}

	deceived, done := joinThrough(&tls.Config{Certificates: []tls.Certificate{certificate}, InsecureSkipVerify: true})
	ranks{t: t, processes: []*crew.Process{deceived}}.refused("another secret")
	check(t, <-done) // both sessions were made, so it is the proof that failed

	// One that only passes bytes on does no harm.
	second, _ := joinThrough(nil)
	both := []*crew.Process{first, second}
	job := ranks{t, both, both}.joined()
	job.do("sum").want("2")
	job.finish()
}

func TestAFlippedByteBreaksTheConnectionAndTheStreamResumes(t *testing.T) {
	t.Parallel()
	const messages = 40
	message := func(i int) string { return fmt.Sprint(i, strings.Repeat("x", 1000)) }
	c := newFilteredCluster(t, 2)
	for _, encrypt := range []string{"", "off"} {
		job := c.startOnePerHost("TROUPE_ENCRYPT="+encrypt, endlessTimeout)
		sender, receiver := job.only(0), job.only(1)
		job.do("sum").want("2")
		// The fourth long packet has one bit flipped. Between namespaces, nothing checks TCP's checksum.
		c.hosts[0].nft("flush chain ip wall out",
			"add rule ip wall out ip protocol tcp meta length > 1000 numgen inc mod 1000000 3 @th,4000,8 set @th,4000,8 ^ 1")
		altered := 0
		for i := range messages {
			sender.do("send 1 " + message(i)).want("ok")
			if i >= 5 { // so that some are always on their way
				altered += receiver.do("recv 0").differs(message(i - 5))
			}
		}
		for i := messages - 5; i < messages; i++ {
			altered += receiver.do("recv 0").differs(message(i))
		}
		outcome := fmt.Sprintf("%d altered, reconnected %s", altered, receiver.do("reconnected").answer())
		if want := map[string]string{"": "0 altered, reconnected true", "off": "1 altered, reconnected false"}[encrypt]; outcome != want {
			t.Errorf("with encrypt=%s: %s, want %s", encrypt, outcome, want)
		}
		job.finish()
	}
}

// differs returns 1 if the answer is not the one wanted, and otherwise 0.
func (r ranks) differs(wanted string) int {
	if r.answer() != wanted {
		return 1
	}
	return 0
}

// BenchmarkEncryptedStart runs 64 processes on two hosts that do one allreduce, by default and with encrypt=off.
// The start lasts until all have the result, and the job until all have exited.
func BenchmarkEncryptedStart(b *testing.B) {
	const size = 64
	const script = `for rank in $(seq "$1" "$2"); do TROUPE_RANK=$rank "$3" start & done; wait`
	peer, hosts := built(b, "./testdata/peer"), newPair(b)
	times := map[string][]time.Duration{}
	for b.Loop() {
		for _, encrypt := range []string{"on", "off"} {
			began := time.Now()
			var shells []*crew.Process
			for i, h := range hosts {
				env := append(byHand(0, size, firstHost), "TROUPE_ENCRYPT="+encrypt)
				shells = append(shells, start(b, h.command(env, "sh", "-c", script, "sh", fmt.Sprint(i*size/2), fmt.Sprint((i+1)*size/2-1), peer), nil))
			}
			var started []int64
			for _, shell := range shells {
				lines, err := output(b, shell)
				check(b, err)
				started = append(started, moments(b, lines, "started", size, size/2)...)
			}
			times["job-"+encrypt] = append(times["job-"+encrypt], time.Since(began))
			times["start-"+encrypt] = append(times["start-"+encrypt], time.Unix(0, slices.Max(started)).Sub(began))
		}
	}
	milliseconds := func(of string) float64 {
		return slices.Sorted(slices.Values(times[of]))[len(times[of])/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	for _, part := range []string{"start", "job"} {
		b.ReportMetric(milliseconds(part+"-on"), part+"-encrypted-ms")
		b.ReportMetric(milliseconds(part+"-off"), part+"-plain-ms")
		b.ReportMetric(milliseconds(part+"-on")/milliseconds(part+"-off"), part+"-ratio")
	}
}
