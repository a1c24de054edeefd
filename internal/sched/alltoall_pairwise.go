package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var alltoallPairwiseRow = Algorithm{
	ID: 51, Kind: Alltoall, Name: "pairwise",
	about:  "In round k each rank sends to the rank k ahead of it.",
	rounds: "p − 1", bytes: "(p−1)·n",
	build: alltoallPairwise, cost: roundRobinCost,
}

func alltoallPairwise(b *builder) { alltoallInBatches(b, 1) }
