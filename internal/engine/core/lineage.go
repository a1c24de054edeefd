package core

// lineage links a rank's open communicators into trees, by which was derived from which.
// One that closes leaves its children to its parent, so a tree holds no closed communicator.
type lineage struct {
	parent, youngest *Comm
	older, younger   *Comm  // its siblings
	birth            uint64 // its place in the order in which the rank made them
}

// adopt makes c the parent of a communicator that has none. c may be nil.
func (c *Comm) adopt(child *Comm) {
	if c == nil {
		return
	}
	child.parent, child.older = c, c.youngest
	if c.youngest != nil {
		c.youngest.younger = child
	}
	c.youngest = child
}

func (c *Comm) leaveParent() {
	if c.older != nil {
		c.older.younger = c.younger
	}
	if c.younger != nil {
		c.younger.older = c.older
	} else if c.parent != nil {
		c.parent.youngest = c.older
	}
	c.parent, c.older, c.younger = nil, nil, nil
}

// passChildrenTo gives c's children another parent, which may be nil.
func (c *Comm) passChildrenTo(heir *Comm) {
	for child := c.youngest; child != nil; child = c.youngest {
		child.leaveParent()
		heir.adopt(child)
	}
}

// descendants lists the open communicators that were derived from c, in any number of steps.
func (c *Comm) descendants() []*Comm {
	all := []*Comm{c}
	for next := 0; next < len(all); next++ {
		for child := all[next].youngest; child != nil; child = child.older {
			all = append(all, child)
		}
	}
	return all[1:]
}
