// Package sim predicts how Troupe does on a cluster that one doesn't have.
// [Predict] times a collective's production schedules, without buffers. [Run]
// runs a whole program, with its data, on the production engine in virtual time.
//
// The network model and the platform files are those of SimGrid. A transfer
// starts when both sides have posted it, waits for its route's latency, and then
// moves its bytes and a 16-byte envelope. Transfers share links max-min fairly,
// each weighted by one over its route's latency. Combining and copying take no time.
//
// A simulation's network belongs to the goroutine that called Predict or Run. The only
// lock is a run's own, over what its ranks ask for. Simulations may share a [Platform].
package sim
