package main

func Example() {
	main()
	// Output:
	// shop 0: all shops took 3600, and this one 5 while they added up
	// shop 1: all shops took 3600, and this one 5 while they added up
	// shop 2: all shops took 3600, and this one 5 while they added up
	// shop 3: all shops took 3600, and this one 5 while they added up
	// shop 4: all shops took 3600, and this one 5 while they added up
	// shop 5: all shops took 3600, and this one 5 while they added up
	// shop 6: all shops took 3600, and this one 5 while they added up
	// shop 7: all shops took 3600, and this one 0 while they added up
}
