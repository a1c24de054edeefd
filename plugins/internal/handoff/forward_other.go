package handoff

import "net"

func forward(dst, src net.Conn) error { return copyStream(dst, src) }
