// The MPI side of the benchmarks of starting and recovering. peer/main.go is the same program for Troupe.
#include <mpi.h>
#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void note(const char *what, int count) {
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	printf("%s %d %lld\n", what, count, now.tv_sec * 1000000000LL + now.tv_nsec);
	fflush(stdout);
}

static int count_ranks(MPI_Comm comm, int *count) {
	*count = 1;
	return MPI_Allreduce(MPI_IN_PLACE, count, 1, MPI_INT, MPI_SUM, comm);
}

static void outlive_last_rank(int rank, int count) {
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	for (int round = 0; count_ranks(MPI_COMM_WORLD, &count) == MPI_SUCCESS; round++) {
		if (round == 100 && rank == count - 1) {
			note("killed", count);
			raise(SIGKILL);
		}
	}
	MPI_Comm survivors;
	MPIX_Comm_revoke(MPI_COMM_WORLD);
	MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
	if (count_ranks(survivors, &count) == MPI_SUCCESS) {
		note("recovered", count);
	}
	// After a death, Open MPI's MPI_Finalize hangs now and then.
	MPI_Barrier(survivors);
	_exit(0);
}

int main(int argc, char **argv) {
	int rank, count;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	count_ranks(MPI_COMM_WORLD, &count);
	if (strcmp(argv[1], "recover") == 0) {
		outlive_last_rank(rank, count);
	}
	note("started", count);
	return MPI_Finalize();
}
