// Command troupe-ftb-webhook is the publisher that posts fault events over HTTP, as CloudEvents.
package main

import (
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/webhook"
)

func main() { ftb.Serve(webhook.New()) }
