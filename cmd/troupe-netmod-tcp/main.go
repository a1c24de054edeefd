// Command troupe-netmod-tcp is the TCP netmod as a plugin. It hands its sockets over.
package main

import (
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/tcp"
)

func main() { netmod.Serve(tcp.New()) }
