// Command troupe-netmod-quic is the QUIC netmod as a plugin: encrypted, with peers verified.
package main

import (
	"github.com/troupe/troupe/plugins/netmod"
	"github.com/troupe/troupe/plugins/netmod/quic"
)

func main() { netmod.Serve(quic.New()) }
