package nats_test

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	natsgo "github.com/nats-io/nats.go"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/nats"
)

// relay stands between clients and a server, as a network does.
type relay struct {
	address  string
	accepted chan struct{}
	muted    atomic.Bool // what the server says is lost

	mu     sync.Mutex
	server string
	client net.Conn // the latest
}

func startRelay(t *testing.T, server string) *relay {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { listener.Close() })
	r := &relay{address: listener.Addr().String(), accepted: make(chan struct{}, 1000), server: server}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.mu.Lock()
			r.client = client
			go r.carry(client, r.server)
			r.mu.Unlock()
			r.accepted <- struct{}{}
		}
	}()
	return r
}

func (r *relay) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	for buffer := make([]byte, 4096); ; {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		if !r.muted.Load() {
			_, _ = client.Write(buffer[:n])
		}
	}
}

// lead breaks the connection, and leads the next ones to a server.
func (r *relay) lead(server string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.server = server
	r.client.Close()
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func numbered(sequence uint64) faults.Event {
	e := event("")
	e.Sequence = sequence
	return e
}

// subscribe returns a way to wait until a server has had an event, as its header tells.
func subscribe(t *testing.T, url string) (await func(faults.Event)) {
	conn := must(natsgo.Connect(url))
	t.Cleanup(conn.Close)
	subscription := must(conn.SubscribeSync("troupe.>"))
	must(0, conn.Flush())
	return func(e faults.Event) {
		t.Helper()
		for {
			message, err := subscription.NextMsg(time.Minute)
			if err != nil {
				t.Fatalf("waiting for %v: %v", e, err)
			}
			if message.Header.Get(natsgo.MsgIdHdr) == ftb.EventID(e) {
				return
			}
		}
	}
}

func TestPublishOutlastsARefusalOfItsCredentials(t *testing.T) {
	t.Parallel()
	right, _ := startServer(t, "-1", `authorization { token: "sesame" }`)
	wrong, _ := startServer(t, "-1", `authorization { token: "other" }`)
	network, await, ctx := startRelay(t, right), subscribe(t, "sesame@"+right), patient(t)
	sink := must(open(t, map[string]string{"url": "sesame@" + network.address}))
	network.lead(wrong)
	result := make(chan error, 1)
	go func() { result <- sink.Publish(ctx, numbered(1)) }()
	for range 4 { // the first connection, two refusals, and a try after them
		select {
		case <-network.accepted:
		case err := <-result:
			t.Fatalf("while it was refused, Publish returned %v", err)
		}
	}
	network.lead(right)
	must(0, <-result)
	await(numbered(1))
}

func TestPublishLeavesASilentServerAndSendsTheEventAgainWithItsID(t *testing.T) {
	t.Parallel()
	var networks []*relay
	var awaits []func(faults.Event)
	for range 2 {
		address, _ := startServer(t, "-1", "")
		networks, awaits = append(networks, startRelay(t, address)), append(awaits, subscribe(t, address))
	}
	sink := must(open(t, map[string]string{"url": networks[0].address + ", " + networks[1].address, "timeout": "600ms"}))
	chosen := 0
	select {
	case <-networks[0].accepted:
	case <-networks[1].accepted:
		chosen = 1
	}
	networks[chosen].muted.Store(true)
	for sequence := range uint64(2) {
		must(0, sink.Publish(patient(t), numbered(sequence)))
		awaits[1-chosen](numbered(sequence))
	}
	if !nats.New().NoTimeout {
		t.Error("the host would cut an outage's wait short")
	}
}

func TestEveryEventArrivesThroughBrokenConnections(t *testing.T) {
	t.Parallel()
	address, _ := startServer(t, "-1", "")
	network, await := startRelay(t, address), subscribe(t, address)
	sink := must(open(t, map[string]string{"url": network.address}))
	for sequence := range uint64(4) {
		var breaking sync.WaitGroup
		breaking.Go(func() { network.lead(address) })
		must(0, sink.Publish(patient(t), numbered(sequence)))
		breaking.Wait()
		await(numbered(sequence))
	}
}

// The library takes an error such as this one for final.
func TestAnEventThatEndsTheConnectionSparesTheNext(t *testing.T) {
	t.Parallel()
	address, _ := startServer(t, "-1", "max_control_line: 300")
	await := subscribe(t, address)
	sink := must(open(t, map[string]string{"url": address, "subject": "troupe." + strings.Repeat("x", 200)}))
	long := event("")
	long.Space, long.Name = strings.Repeat("s", 64), strings.Repeat("N", 64)
	if err := sink.Publish(patient(t), long); err == nil || !strings.Contains(strings.ToLower(err.Error()), "control line") {
		t.Errorf("got %v", err)
	}
	must(0, sink.Publish(patient(t), numbered(1)))
	await(numbered(1))
}

func TestFollowAndJetStreamDropRepeats(t *testing.T) {
	t.Parallel()
	address, _ := startServer(t, "-1", fmt.Sprintf("jetstream { store_dir: %q }", t.TempDir()))
	conn := must(natsgo.Connect(address))
	defer conn.Close()
	streams := must(conn.JetStream(natsgo.MaxWait(time.Minute)))
	must(streams.AddStream(&natsgo.StreamConfig{Name: "events", Subjects: []string{"troupe.>"}, Storage: natsgo.MemoryStorage}))
	stored := must(streams.SubscribeSync("troupe.>"))
	settings := map[string]string{"url": address}
	next, stop := iter.Pull2(must(nats.Follow(patient(t), settings)))
	defer stop()
	sink := must(open(t, settings))
	for _, sequence := range []uint64{1, 1, 2, 1, 3} {
		must(0, sink.Publish(t.Context(), numbered(sequence)))
	}
	for want := uint64(1); want <= 3; want++ {
		got, err, _ := next()
		id := must(stored.NextMsg(time.Minute)).Header.Get(natsgo.MsgIdHdr)
		if err != nil || got.Sequence != want || id != ftb.EventID(numbered(want)) {
			t.Errorf("for event %d, Follow gave %v, %v, and the stream %s", want, got, err, id)
		}
	}
}

func TestFollowTellsOfAnOutageWhileItLastsAndOfALostPermission(t *testing.T) {
	t.Parallel()
	open, _ := startServer(t, "-1", "")
	closed, _ := startServer(t, "-1", `authorization { users: [{user: u, password: p, permissions: {subscribe: "other.>"}}] }`)
	network := startRelay(t, open)
	next, stop := iter.Pull2(must(nats.Follow(patient(t), map[string]string{"url": "u:p@" + network.address})))
	defer stop()
	network.lead("no port")
	if _, err, _ := next(); err == nil || !strings.Contains(err.Error(), "missed") {
		t.Errorf("without a server: %v", err)
	}
	network.lead(closed)
	if _, err, _ := next(); !errors.Is(err, natsgo.ErrPermissionViolation) {
		t.Errorf("without permission: %v", err)
	}
}

func TestAuthoritiesSavedByAWindowsEditor(t *testing.T) {
	t.Parallel()
	source := httptest.NewTLSServer(nil) // for its certificate
	source.Close()
	write := func(prefix, kind string, body []byte) string {
		path, text := filepath.Join(t.TempDir(), "pem"), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: body})
		must(0, os.WriteFile(path, []byte(prefix+strings.ReplaceAll(string(text), "\n", "\r\n")), 0o600))
		return path
	}
	address, _ := startServer(t, "-1", fmt.Sprintf("tls { cert_file: %q, key_file: %q, timeout: 60 }", write("", "CERTIFICATE", source.Certificate().Raw),
		write("", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey)))))
	if _, err := open(t, map[string]string{"url": address, "ca": write("\uFEFF", "CERTIFICATE", source.Certificate().Raw)}); err != nil {
		t.Error(err)
	}
	if _, err := open(t, map[string]string{"url": address, "ca": write("", "OTHER", nil)}); !errors.Is(err, faults.ErrArgument) {
		t.Errorf("a file with no certificate gave %v", err)
	}
}
