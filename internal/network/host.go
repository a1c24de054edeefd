package network

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"os"
	"strings"
)

// hostID reads the identity that Linux gives a boot and a network namespace.
func hostID() string {
	bootID, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/thread-self/ns/net")
	if bootErr != nil || namespaceErr != nil {
		return hostIDFromInterfaces()
	}
	return strings.TrimSpace(string(bootID)) + "/" + namespace
}

// hostIDFromInterfaces stands in where the kernel has no identity to read.
func hostIDFromInterfaces() string {
	// Whatever can't be read is missing for every process of the host alike.
	name, _ := os.Hostname()
	interfaces, _ := net.Interfaces()
	digest := sha256.New()
	fmt.Fprintln(digest, name)
	for _, each := range interfaces {
		fmt.Fprintln(digest, each.Name, each.HardwareAddr)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}
