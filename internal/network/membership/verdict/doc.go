// Package verdict decides which processes of a group stay in it. It is a state
// machine with no clock, socket, lock or goroutine.
//
// Each process has a [Machine]. Its driver tells it whom the process suspects
// and whose ranks have ended, ticks it ten times in a peer_timeout, and copies
// its [Gossip] to whichever members it can reach. Gossip may be lost, repeated
// or late, since merging it is idempotent, and each Machine passes on all that
// it learns. So a report or a vote gets through wherever any path exists.
//
// # Views
//
// A [View] is the agreed membership: how many ranks each process has left, and
// who has been expelled. Each view is chosen by one instance of Paxos among
// the members of the view before. Whoever first sees a suspicion or an ended
// rank starts a [Ballot]. Every member that hears of it adds itself to the set
// of promises, which therefore also serves as a roll call. Once a quorum has
// promised, the proposer offers a view, and decides it once a quorum has accepted.
//
// A quorum counts the ranks of the current view. It is more than half of them;
// or exactly half, if one of the other processes is dead; or any number, if all
// the others are. Dead means confirmed, and listed in the ballot from its start.
//
// # Safety
//
// Processes that are alive together never hold different views of one epoch.
// Paxos needs a later ballot's promises to meet the acceptances of any ballot
// that was decided. Two majorities meet, and so do a majority and a half.
// Two disjoint halves would each have answered after a member of the other had
// died, which is impossible. That leaves a quorum of all the living, and
// acceptors that have all died. Only a proposer counts acceptances, so their
// decision lives on only in processes that it was told to. One that is alive
// and has it is in a later epoch, and will not promise. One that is dead is
// listed in the ballot, and a member ignores the listed from its promise on.
//
// So two sides of a partition never both keep a quorum. A side without one
// gives up on those out of reach, and its Machine stops voting.
//
// # Fairness
//
// Only a proposer's choice of view expels, and it expels two kinds of process:
// one that missed a roll call which lasted over half a peer_timeout, and one in
// a pair that has been out of touch for a whole one. So a process that has lost
// touch with nobody is never expelled, and a brief outage expels nobody.
// Of the pairs' ends it prefers those without which a quorum is still in touch.
package verdict
