package sys

import "golang.org/x/sys/windows"

// ErrConnectionRefused is the kernel's word that nothing listens at an address.
const ErrConnectionRefused = windows.WSAECONNREFUSED

// DescriptorLimit is empty, since Windows has no such setting.
func DescriptorLimit() string { return "" }
