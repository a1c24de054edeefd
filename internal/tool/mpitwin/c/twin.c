// The MPI twin of Troupe's bench package. Keep the two alike, step for step.
// Usage: twin OP:BYTES...   Prints "twin OP:BYTES SECONDS" for each case.
#include <limits.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { LINE = 16, WINDOW = 16, BATCHES = 9, PERIOD = 251, RIPPLE = 13 };
static const double batch_seconds = 0.01;

static int rank, size, n; // n: floats in a block
static int thorough;      // every element is written and checked, not one in each cache line
static float *src, *dst;

static void fail(const char *what, const char *name) {
  fprintf(stderr, "rank %d: %s%s\n", rank, what, name);
  MPI_Abort(WORLD, 1);
}

static float value(long seed, long step) { return seed % PERIOD + step % 7; }

// total is the sum of value over the seeds below count.
static float total(long count, long step) {
  long rest = count % PERIOD;
  return count / PERIOD * (PERIOD * (PERIOD - 1) / 2) + rest * (rest - 1) / 2 + count * (step % 7);
}

static void produce(float *block, float v) {
  if (thorough)
    for (long i = 0; i < n; i++) block[i] = v + i % RIPPLE;
  else
    for (long i = 0; i < n; i += LINE) block[i] = v;
}

// consume checks a block that is the sum of so many terms.
static void consume(const float *block, float want, long terms) {
  if (thorough) {
    for (long i = 0; i < n; i++)
      if (block[i] != want + terms * (i % RIPPLE)) fail("wrong result", "");
  } else {
    for (long i = 0; i < n; i += LINE)
      if (block[i] != want) fail("wrong result", "");
  }
}

static void produce_each(long seed, long step) {
  for (long r = 0; r < size; r++) produce(src + r * n, value(seed + r, step));
}

static void consume_each(long seed, long stride, long step) {
  for (long r = 0; r < size; r++) consume(dst + r * n, value(seed + r * stride, step), 1);
}

static void pingpong(long step) {
  int from = step % 2;
  if (rank == from) {
    produce(src, value(from, step));
    MPI_Send(src, n, MPI_FLOAT, 1 - from, 0, WORLD);
  } else if (rank == 1 - from) {
    MPI_Recv(dst, n, MPI_FLOAT, from, 0, WORLD, MPI_STATUS_IGNORE);
    consume(dst, value(from, step), 1);
  }
}

static void stream(long step) {
  MPI_Request requests[WINDOW];
  if (rank > 1) return;
  for (long w = 0; w < WINDOW; w++)
    if (rank == 0) {
      produce(src + w * n, value(w, step));
      MPI_Isend(src + w * n, n, MPI_FLOAT, 1, 0, WORLD, &requests[w]);
    } else {
      MPI_Irecv(dst + w * n, n, MPI_FLOAT, 0, 0, WORLD, &requests[w]);
    }
  MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
  if (rank == 0) {
    MPI_Recv(dst, 0, MPI_FLOAT, 1, 1, WORLD, MPI_STATUS_IGNORE);
    return;
  }
  for (long w = 0; w < WINDOW; w++) consume(dst + w * n, value(w, step), 1);
  MPI_Send(src, 0, MPI_FLOAT, 0, 1, WORLD);
}

static void barrier(long step) { MPI_Barrier(WORLD); }

static void bcast(long step) {
  int root = step % size;
  if (rank == root) produce(dst, value(root, step));
  MPI_Bcast(dst, n, MPI_FLOAT, root, WORLD);
  consume(dst, value(root, step), 1);
}

static void reduce(long step) {
  int root = step % size;
  produce(src, value(rank, step));
  MPI_Reduce(src, dst, n, MPI_FLOAT, MPI_SUM, root, WORLD);
  if (rank == root) consume(dst, total(size, step), size);
}

static void allreduce(long step) {
  produce(src, value(rank, step));
  MPI_Allreduce(src, dst, n, MPI_FLOAT, MPI_SUM, WORLD);
  consume(dst, total(size, step), size);
}

static void allgather(long step) {
  produce(src, value(rank, step));
  MPI_Allgather(src, n, MPI_FLOAT, dst, n, MPI_FLOAT, WORLD);
  consume_each(0, 1, step);
}

static void alltoall(long step) {
  produce_each((long)rank * size, step);
  MPI_Alltoall(src, n, MPI_FLOAT, dst, n, MPI_FLOAT, WORLD);
  consume_each(rank, size, step);
}

static void gather(long step) {
  int root = step % size;
  produce(src, value(rank, step));
  MPI_Gather(src, n, MPI_FLOAT, dst, n, MPI_FLOAT, root, WORLD);
  if (rank == root) consume_each(0, 1, step);
}

static void scatter(long step) {
  int root = step % size;
  if (rank == root) produce_each(0, step);
  MPI_Scatter(src, n, MPI_FLOAT, dst, n, MPI_FLOAT, root, WORLD);
  consume(dst, value(rank, step), 1);
}

static void reduce_scatter(long step) {
  for (long r = 0; r < size; r++) produce(src + r * n, value(rank, step + r));
  MPI_Reduce_scatter_block(src, dst, n, MPI_FLOAT, MPI_SUM, WORLD);
  consume(dst, total(size, step + rank), size);
}

static void scan(long step) {
  produce(src, value(rank, step));
  MPI_Scan(src, dst, n, MPI_FLOAT, MPI_SUM, WORLD);
  consume(dst, total(rank + 1, step), rank + 1);
}

static void exscan(long step) {
  produce(src, value(rank, step));
  MPI_Exscan(src, dst, n, MPI_FLOAT, MPI_SUM, WORLD);
  if (rank > 0) consume(dst, total(rank, step), rank);
}

// batch returns the slowest rank's time for so many steps.
static double batch(void (*op)(long), long steps) {
  MPI_Barrier(WORLD);
  double start = MPI_Wtime();
  for (long step = 0; step < steps; step++) op(step);
  double mine = MPI_Wtime() - start, slowest;
  MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, WORLD);
  return slowest;
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static double measure(void (*op)(long)) {
  long steps = 2;
  double times[BATCHES];
  thorough = 1;
  batch(op, size < 8 ? 2 * size : 16);
  thorough = 0;
  while (batch(op, steps) < batch_seconds || batch(op, steps) < batch_seconds) steps *= 2;
  for (int i = 0; i < BATCHES; i++) times[i] = batch(op, steps) / steps;
  qsort(times, BATCHES, sizeof *times, ascending);
  return times[BATCHES / 2] / (op == stream ? WINDOW : 1);
}

// zeroed aligns to a page, as Go does with large slices.
static float *zeroed(size_t blocks) {
  size_t bytes = blocks * n * sizeof(float) + 1;
  void *memory = NULL;
  if (posix_memalign(&memory, 4096, bytes)) fail("out of memory", "");
  return memset(memory, 0, bytes);
}

static void run(const char *word) {
  const struct { const char *name; void (*step)(long); int src_blocks, dst_blocks; } ops[] = {
      {"pingpong", pingpong, 1, 1}, {"stream", stream, WINDOW, WINDOW}, {"barrier", barrier, 0, 0},
      {"bcast", bcast, 0, 1}, {"reduce", reduce, 1, 1}, {"allreduce", allreduce, 1, 1},
      {"allgather", allgather, 1, size}, {"alltoall", alltoall, size, size}, {"gather", gather, 1, size},
      {"scatter", scatter, size, 1}, {"reduce-scatter", reduce_scatter, size, 1},
      {"scan", scan, 1, 1}, {"exscan", exscan, 1, 1},
  };
  char name[32] = "";
  long long bytes = 0;
  sscanf(word, "%31[^:]:%lld", name, &bytes);
  if (bytes / sizeof(float) > INT_MAX) fail("too long for MPI's counts: ", word);
  n = bytes / sizeof(float);
  for (size_t i = 0; i < sizeof ops / sizeof *ops; i++) {
    if (strcmp(name, ops[i].name)) continue;
    src = zeroed(ops[i].src_blocks);
    dst = zeroed(ops[i].dst_blocks);
    double seconds = measure(ops[i].step);
    if (rank == 0) printf("twin %s %.6g\n", word, seconds);
    free(src);
    free(dst);
    return;
  }
  fail("unknown case ", word);
}

int main(int argc, char **argv) {
  static char library[MPI_MAX_LIBRARY_VERSION_STRING];
  int length;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  MPI_Get_library_version(library, &length);
  library[strcspn(library, ",\n")] = 0;
  if (rank == 0) printf("twin library %s\ntwin ranks %d\n", library, size);
  // A launcher from another MPI starts worlds of one, in which a message has nowhere to go.
  for (int a = 1; a < argc; a++)
    if (size > 1 || (strncmp(argv[a], "pingpong", 8) && strncmp(argv[a], "stream", 6))) run(argv[a]);
  return MPI_Finalize();
}
