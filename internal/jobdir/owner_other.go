//go:build !unix

package jobdir

import "os"

// isOwn is true, since each user of Windows has a temporary directory of their own.
func isOwn(os.FileInfo) bool { return true }
