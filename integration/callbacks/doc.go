// Package callbacks tests that no code which a user gives Troupe can crash the host or hang a rank.
package callbacks
