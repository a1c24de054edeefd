//go:build linux

package jobs

import (
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	plugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/faults"
	"github.com/troupe/troupe/plugins"
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/netmod"
)

// recording has the calls that the host of release 5e2ce0a made to that release's tcp and file plugins, with
// their replies, logged in its loader.Call while it did what the tests below do. Never regenerate it.
//
//go:embed testdata/plugin-calls-5e2ce0a.jsonl
var recording string

type recordedCall struct {
	Kind, Method   string
	Request, Reply json.RawMessage
}

// recordedPlugin stands for a plugin of that release, so it shares no name or type with today's.
// It refuses a request that lacks anything of the recorded one.
type recordedPlugin struct {
	plugin.NetRPCUnsupportedPlugin
	calls []recordedCall
}

func playRecorded(kind string) func() error {
	return func() error {
		var p recordedPlugin
		for line := range strings.Lines(recording) {
			var call recordedCall
			if err := json.Unmarshal([]byte(line), &call); err != nil {
				return err
			}
			if call.Kind == kind {
				p.calls = append(p.calls, call)
			}
		}
		go plugin.Serve(&plugin.ServeConfig{
			HandshakeConfig: plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "STARTED_BY_TROUPE", MagicCookieValue: "plugin"},
			Plugins:         plugin.PluginSet{"troupe.Plugin": &p},
			GRPCServer:      plugin.DefaultGRPCServer,
		})
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
}

func (*recordedPlugin) GRPCClient(context.Context, *plugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}

func (p *recordedPlugin) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	service := grpc.ServiceDesc{ServiceName: "troupe.Plugin"}
	for _, call := range p.calls {
		service.Methods = append(service.Methods, grpc.MethodDesc{
			MethodName: call.Method,
			Handler: func(_ any, _ context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				var request wrapperspb.BytesValue
				if err := decode(&request); err != nil {
					return nil, err
				}
				return wrapperspb.Bytes(call.Reply), call.serve(request.GetValue())
			},
		})
	}
	server.RegisterService(&service, nil)
	return nil
}

func (c recordedCall) serve(request []byte) error {
	var recorded, got any
	if err := errors.Join(json.Unmarshal(c.Request, &recorded), json.Unmarshal(request, &got)); err != nil {
		return err
	}
	if !contains(got, recorded) {
		return fmt.Errorf("%s got %s, but the release sent %s", c.Method, request, c.Request)
	}
	if c.Method != "Dial" && c.Method != "Accept" {
		return nil
	}
	// The connection goes over descriptor 3, marked with the ticket. Its other end says which method made it.
	var asked struct{ Ticket struct{ ID uint64 } }
	decodeErr := json.Unmarshal(request, &asked)
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err := errors.Join(decodeErr, err); err != nil {
		return err
	}
	_, err = syscall.Write(pair[0], []byte(c.Method))
	return errors.Join(err, syscall.Close(pair[0]),
		syscall.Sendmsg(3, binary.LittleEndian.AppendUint64(nil, asked.Ticket.ID), syscall.UnixRights(pair[1]), nil, 0))
}

// contains allows for new fields, which an old plugin ignores, and for the values that differ in each run.
func contains(got, recorded any) bool {
	fields, isObject := recorded.(map[string]any)
	if !isObject {
		return got == recorded
	}
	gotFields, isObject := got.(map[string]any)
	for name, value := range fields {
		if slices.Contains([]string{"host", "pid", "time"}, name) {
			isObject = isObject && fmt.Sprintf("%T", gotFields[name]) == fmt.Sprintf("%T", value)
		} else if !contains(gotFields[name], value) {
			return false
		}
	}
	return isObject
}

func TestANetmodIsCalledAsInTheRelease(t *testing.T) {
	t.Parallel()
	loaded, err := netmod.Load(t.Context(), program("recorded-netmod"), plugins.Options{})
	check(t, err)
	defer loaded.Close()
	n, config := loaded.Netmod(), netmod.Config{IP: netip.MustParseAddr("127.0.0.1"), Key: []byte("key")}
	listener, err := n.Listen(t.Context(), config)
	check(t, err)
	defer listener.Close()
	dialled, err := n.Dial(t.Context(), config, listener.Addr().String())
	check(t, err)
	defer dialled.Close()
	accepted, err := listener.Accept()
	check(t, err)
	defer accepted.Close()
	if got, err := io.ReadAll(io.MultiReader(dialled, accepted)); string(got) != "DialAccept" || n.Name != "tcp" || n.Version != "1.0.0" {
		t.Errorf("the connections of %s %s gave %q, %v", n.Name, n.Version, got, err)
	}
	if _, err := n.Listen(t.Context(), netmod.Config{}); err == nil || !strings.Contains(err.Error(), "the release sent") {
		t.Errorf("a request unlike the recorded one gave %v", err)
	}
}

func TestAPublisherIsCalledAsInTheRelease(t *testing.T) {
	t.Parallel()
	bus := faults.NewBus("job")
	defer bus.Close()
	loaded, err := ftb.Load(t.Context(), program("recorded-publisher"), bus, plugins.Options{})
	check(t, err)
	check(t, bus.Publish(faults.Event{Name: "CHECKPOINT", Payload: "step 9"}))
	check(t, loaded.Flush(t.Context()))
	check(t, loaded.Close(t.Context()))
	if loaded.Dropped() != 0 {
		t.Error("the plugin refused the event")
	}
}
