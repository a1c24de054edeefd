package loader

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"syscall"
	"time"

	plugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/troupe/troupe/faults"
)

const serviceName = "troupe.Plugin"

// The methods that every plugin has.
const (
	methodDescribe = "Describe"
	methodPing     = "Ping"
	methodStop     = "Stop"
)

// None is an empty request or result.
type None struct{}

// Handler serves one method in a plugin.
type Handler func(ctx context.Context, request []byte) ([]byte, error)

type reply[Result any] struct {
	Result Result
	Error  *remoteError
}

// remoteError is a plugin's error, with the causes that a host acts on.
type remoteError struct {
	Text     string
	Argument bool
	Errno    syscall.Errno
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Unwrap() []error {
	var causes []error
	if e.Argument {
		causes = append(causes, faults.ErrArgument)
	}
	if e.Errno != 0 {
		causes = append(causes, e.Errno)
	}
	return causes
}

// Handle makes a Handler of a typed function.
func Handle[Request, Result any](serve func(context.Context, Request) (Result, error)) Handler {
	return func(ctx context.Context, data []byte) ([]byte, error) {
		var request Request
		if err := json.Unmarshal(data, &request); err != nil {
			return nil, err
		}
		result, err := serve(ctx, request)
		if err == nil {
			return json.Marshal(reply[Result]{Result: result})
		}
		failure := &remoteError{Text: err.Error(), Argument: errors.Is(err, faults.ErrArgument)}
		errors.As(err, &failure.Errno)
		return json.Marshal(reply[Result]{Error: failure})
	}
}

// Call calls a method of a plugin. If the process dies meanwhile, the error says how.
func Call[Result, Request any](ctx context.Context, p *Process, method string, request Request) (Result, error) {
	var answer reply[Result]
	data, err := json.Marshal(request)
	if err != nil {
		return answer.Result, err
	}
	// With a deadline of its own the plugin could time out first, and hide the context's error.
	cancelOnly, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	var response wrapperspb.BytesValue
	err = p.conn.Invoke(cancelOnly, "/"+serviceName+"/"+method, wrapperspb.Bytes(data), &response)
	switch code := status.Code(err); {
	case err == nil:
	case ctx.Err() != nil:
		return answer.Result, ctx.Err()
	case code == codes.Unavailable, code == codes.Canceled:
		return answer.Result, p.broken(err)
	case code == codes.Unimplemented:
		return answer.Result, fmt.Errorf("%w: not a plugin for Troupe: %w", faults.ErrArgument, err)
	default:
		return answer.Result, err
	}
	if err := json.Unmarshal(response.GetValue(), &answer); err != nil {
		return answer.Result, err
	}
	if answer.Error != nil {
		return answer.Result, answer.Error
	}
	return answer.Result, nil
}

// broken explains a lost connection. Nearly always the process is dying, and its end tells more.
func (p *Process) broken(err error) error {
	select {
	case <-p.child.exited:
	case <-time.After(time.Second):
		p.child.kill(fmt.Errorf("%w: its control connection broke: %w", ErrFailed, err))
	}
	return p.child.cause()
}

// service registers a plugin's handlers with go-plugin.
type service struct {
	plugin.NetRPCUnsupportedPlugin
	handlers map[string]Handler
}

func (s *service) GRPCServer(_ *plugin.GRPCBroker, server *grpc.Server) error {
	description := grpc.ServiceDesc{ServiceName: serviceName}
	for name, handle := range s.handlers {
		description.Methods = append(description.Methods, grpc.MethodDesc{
			MethodName: name,
			Handler: func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
				var request wrapperspb.BytesValue
				if err := decode(&request); err != nil {
					return nil, err
				}
				response, err := handle(ctx, request.GetValue())
				return wrapperspb.Bytes(response), err
			},
		})
	}
	server.RegisterService(&description, nil)
	return nil
}

func (*service) GRPCClient(_ context.Context, _ *plugin.GRPCBroker, conn *grpc.ClientConn) (any, error) {
	return conn, nil
}
