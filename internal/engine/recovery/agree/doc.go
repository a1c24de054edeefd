// Package agree is fault-tolerant agreement, as a state machine with no clock,
// socket or goroutine. Of Troupe's packages it imports only faults.
//
// While nothing is lost, four waves cross a tree: contributions up, their
// combination down, acknowledgements up, the decision down. That takes 4(n-1)
// messages and logarithmic time.
//
// After a loss, the members leave the tree and the ranks take turns to lead,
// from 0 up, as in Chandra and Toueg's rotating coordinator. A leader collects
// what each member holds, proposes the latest of those values (or, if there is
// none, the combined contributions), and decides once that is accepted. In both
// steps it waits for every member that it hasn't lost, and then needs a quorum.
// A member moves on when it loses the leader or the leader resigns. One that
// runs out of leaders has no quorum.
//
// # Giving up
//
// A member may ask to give an agreement up, which is a decision like any other.
// It takes further turns, numbered above the patient ones. In these a member
// answers whether or not it has started, a leader goes on as soon as those who
// have answered are a quorum, and a turn that stalls times out. For that turn
// the leader treats the others as lost, so the rules below hold unchanged. It
// proposes the latest value that any of them holds, and only failing that to give up.
//
// # Quorums
//
// A majority of the members not confirmed dead is necessary but not enough.
// Say that ranks 2, 3 and 4 of five decide behind a partition, and then 3 and 4
// die. Ranks 0 and 1 are two of the three left, yet must not contradict rank 2,
// and can't tell this from 3 and 4 having died at the start. So the members
// that a leader has not lost are a quorum only if:
//
//   - they are more than half of all, not counting the [Machine.Absent];
//   - or exactly half, and one of the rest is confirmed dead;
//   - or all the rest are confirmed dead.
//
// The last two need a roll call, begun after the leader knew of those deaths.
// Two halves can't both pass one, since each would have answered after a member
// of the other had died. Members also ignore the dead from the roll call on, so
// no late message can bring back a value that only the dead knew.
//
// # Guarantees
//
// Members that are alive at the same time never decide differently. Nor does a
// member that decides and then dies differ from the survivors, with one
// exception that no protocol avoids: at least half decide while out of touch
// with the others, and all die before any of the others learns the
// decision. To those others, that looks just like plain deaths.
//
// Every member that starts gets an outcome, once the others have started or are
// lost. All survivors decide if every loss is confirmed. So do the members of
// any majority that stay alive and don't lose each other.
//
// A [Series] numbers a communicator's agreements, and keeps what late members may still ask for.
package agree
