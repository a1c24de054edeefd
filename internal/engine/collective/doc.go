// Package collective is the one way in which a collective runs: blocking or not, with a key
// or without, over messages or shared memory. It gives a call its place among the
// others, chooses its algorithm, and takes the steps of the plan that package sched makes.
//
// A [Process] holds what the ranks of one process share, a [Rank] what one rank's communicators
// share, and a [Context] one communicator's collectives. A call goes through these files:
//
//	context.go, operation.go   Start and end a call.
//	keys.go, key*.go           Number the uses of keys, and forget them.
//	choose.go, topology.go     Choose the algorithm, and sign the call.
//	executor.go                Take the plan's steps; posts.go and fold.go have those on boards, and halo.go a grid's.
//	waiting.go, inquiry.go     Wait on a board, and ask whom a call waits for.
//	abort.go, audit.go         Spread a call's failure, and find mismatches that no call has.
//
// A Rank and its Contexts belong to the goroutine that holds the rank's mailbox, and
// methods expect it to be held unless they say otherwise. Any goroutine may use a Process. Its one
// lock guards the directory of boards, and nothing is taken under it. An operator runs with the mailbox lent.
package collective
