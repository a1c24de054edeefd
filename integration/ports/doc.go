// Package ports tests jobs that connect and grow: as worlds in one process, as
// real processes and across network namespaces.
package ports
