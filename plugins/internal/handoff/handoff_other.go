//go:build !unix

package handoff

import (
	"errors"
	"net"
	"os"
)

// PassesDescriptors says whether a process can give a socket to another here.
const PassesDescriptors = false

// NewReceiver returns a receiver, and the files that the plugin must inherit.
func NewReceiver() (*Receiver, []*os.File, error) { return &Receiver{}, nil, nil }

// InheritSender returns the sender of a plugin's process.
func InheritSender() (*Sender, error) { return &Sender{}, nil }

func (*Sender) sendSocket(uint64, net.Conn) error { return errors.ErrUnsupported }
func (*Sender) sendPair(uint64) (net.Conn, error) { return nil, errors.ErrUnsupported }
