// Command troupe-ftb-nats is the publisher that sends fault events to a NATS server.
package main

import (
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/nats"
)

func main() { ftb.Serve(nats.New()) }
