// Package stack tests the whole stack in virtual time: the real comm API, engine,
// agreement, membership, streams and rendezvous, over an in-memory network with seeded faults.
//
// A seed makes a plan (plan_test.go): some processes, rounds of workloads
// (workloads_test.go, checkpoint_test.go), and faults (faults_test.go). A trial carries the plan out
// (trial_test.go, member_test.go) and keeps a history (history_test.go), which
// the rules then judge (rules_test.go). A seed fixes the plan but not Go's
// scheduling, so a failure prints its history.
//
// A service's group has the same parts: groupplan_test.go, group_test.go for the trial,
// replica_test.go for the program, and grouprules_test.go.
//
// To add a workload or a kind of fault, add a row to its table.
package stack
