package boot

import (
	"os"
	"strings"
)

// HostID is equal for two processes when they share a kernel and a network
// namespace, and so a loopback interface. Host names play no part: containers
// share them, and one host may have several.
func HostID() string {
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/thread-self/ns/net")
	if bootErr != nil || namespaceErr != nil {
		return hostIDFromInterfaces()
	}
	return strings.TrimSpace(string(bootID)) + "/" + namespace
}
