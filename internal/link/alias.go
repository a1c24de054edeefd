package link

import "github.com/troupe/troupe/internal/network/membership"

// The names of package membership.
type (
	Member   = membership.Member
	MemberID = membership.MemberID
	Process  = membership.Process
	Card     = membership.Card
	End      = membership.End
	Notice   = membership.Notice
)

// Likewise.
const (
	Alive        = membership.Alive
	Finished     = membership.Finished
	Dead         = membership.Dead
	MaxTextBytes = membership.MaxTextBytes
)
