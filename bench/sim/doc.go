// Package sim predicts how Troupe does on a cluster that one doesn't have.
// [Predict] times a collective's production schedules, without buffers. [Run]
// runs a whole program, with its data, on the production engine in virtual time.
//
// The network model and the platform files are those of SimGrid. Each host has
// an up link and a down link. A route crosses the sender's up link, the backbone
// if there is one, and the receiver's down link. A transfer starts when both
// sides have posted it, waits for the route's latency, and then moves its bytes
// and a 16-byte envelope. Transfers share links max-min fairly. Combining and
// copying take no time.
package sim
