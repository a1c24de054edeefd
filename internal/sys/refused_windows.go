package sys

import "golang.org/x/sys/windows"

// ErrConnectionRefused is the kernel's word that nothing listens at an address.
const ErrConnectionRefused = windows.WSAECONNREFUSED
