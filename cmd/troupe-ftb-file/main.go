// Command troupe-ftb-file is the publisher that appends fault events to a file, as JSON lines.
package main

import (
	"github.com/troupe/troupe/plugins/ftb"
	"github.com/troupe/troupe/plugins/ftb/file"
)

func main() { ftb.Serve(file.New()) }
