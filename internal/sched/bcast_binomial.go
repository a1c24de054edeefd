package sched

// Source: Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH", 2005.
// Restrictions: none.
var bcastBinomialRow = Algorithm{
	ID: 10, Kind: Bcast, Name: "binomial",
	about:  "The ranks that have the data double each round.",
	rounds: "L", bytes: "L·n",
	build: bcastBinomial, cost: logarithmicCost,
	onHosts: binomialTime,
}

func bcastBinomial(b *builder) { bcastByRadix(b, 2) }
