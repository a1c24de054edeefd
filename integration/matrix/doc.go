// Package matrix has only tests. They run every call of comm and coll over every
// transport, and compare the results with serial loops.
//
// Each world runs a seeded sample of the roots and forms of each collective. To go further:
//
//	go test ./integration/matrix -seed 7         # other samples, data and faults
//	go test ./integration/matrix -full           # more worlds, longer buffers, more resets and swaps
//	go test ./integration/matrix -exhaustive     # no sampling; takes minutes
//	go test ./integration/matrix -run Huge -huge # buffers over 2 GiB; needs 10 GiB of memory
package matrix
