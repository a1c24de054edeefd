// The MPI twin of Troupe's bench package. Keep the two alike, step for step.
//
// Usage: twin FILE. Rank 0 reads the file, whose lines are
//   pairs RANK RANK...    the ranks of the first pair, then of the second, and so on
//   case OP FORM TYPE OPERATOR BYTES PAIRS SIDE WIDTH
// and prints "twin N SECONDS OVERLAP" for the N-th case, from 0.
#include <limits.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LINE = 64, WINDOW = 16, BATCHES = 9, SLOW_BATCHES = 3, MOST_ROOTS = 8, PHASES = 7, SEEDS = 101, MOST_TERM = PHASES + 2 };
enum { DATA_TAG, ACK_TAG };
static const double batch_seconds = 0.01, slow_seconds = 0.25, stolen_after = 20e-6;

// The case that is being timed.
static MPI_Comm comm;
static int rank, size, n; // n: elements in a block
static int nonblocking, uneven, in_place;
static MPI_Datatype type;
static MPI_Op operator;
static int element_bytes;
static char *src, *dst;
static int thorough; // every element is written and checked, not one in each cache line
static long next_step;
static MPI_Request requests[2 * WINDOW];
static int pending; // how many requests a nonblocking call has made

static void fail(const char *what, const char *name) {
  fprintf(stderr, "rank %d: %s%s\n", rank, what, name);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

// zeroed aligns to a page, as Go does with large slices.
static void *zeroed(size_t bytes) {
  void *memory = NULL;
  if (posix_memalign(&memory, 4096, bytes + 1)) fail("out of memory", "");
  return memset(memory, 0, bytes + 1);
}

// Data. A pattern holds the bits of a block's values, by phase.

static uint64_t counting[SEEDS + PHASES], own[PHASES], want[PHASES];

static uint64_t bits(long value) {
  union { float f; uint32_t u; } narrow = {value};
  union { double f; uint64_t u; } wide = {value};
  return type == MPI_FLOAT ? narrow.u : type == MPI_DOUBLE ? wide.u : (uint64_t)value;
}

static const uint64_t *seeded(long seed) { return counting + seed % SEEDS; }
static char *at(char *buffer, long index) { return buffer + index * element_bytes; }
static char *block(char *buffer, long i) { return at(buffer, i * n); }

#define FOR_EACH(T, ACTION)                                                                                   \
  if (thorough)                                                                                               \
    for (long i = 0; i < length; i++) ACTION(((T *)data)[i], (T)pattern[(phase + i) % PHASES]);               \
  else                                                                                                        \
    for (T *p = (T *)data, *end = p + length, v = pattern[phase % PHASES]; p < end; p += LINE / sizeof(T)) ACTION(*p, v)
#define FOR_ANY_TYPE(ACTION)                                                                                  \
  if (element_bytes == 4) { FOR_EACH(uint32_t, ACTION); }                                                     \
  else if (element_bytes == 8) { FOR_EACH(uint64_t, ACTION); }                                                \
  else { FOR_EACH(uint8_t, ACTION); }
#define WRITE(place, value) place = value
#define CHECK(place, value) (place == value ? (void)0 : fail("wrong result", ""))

static void produce(char *data, long length, const uint64_t *pattern, long phase) { FOR_ANY_TYPE(WRITE) }
static void consume(char *data, long length, const uint64_t *pattern, long phase) { FOR_ANY_TYPE(CHECK) }

static long term(long of, int phase) {
  if (operator == MPI_PROD) return (of == phase % size ? phase + 1 : 1) * (of == (phase + 1) % size ? 2 : 1);
  long most = (element_bytes == 1 ? 255 : 1 << 24) / MOST_TERM;
  if (operator == MPI_SUM && (of + phase) % ((size + most - 1) / most)) return 0;
  return 1 + phase + (of + phase) % 3;
}

// reduced makes the pattern that the ranks from first up to end give together.
static void reduced(uint64_t *pattern, int first, int end) {
  for (int phase = 0; phase < PHASES; phase++) {
    long result = term(first, phase);
    for (int r = first + 1; r < end; r++) {
      long next = term(r, phase);
      if (operator == MPI_SUM) result += next;
      else if (operator == MPI_PROD) result *= next;
      else if ((operator == MPI_MIN) == (next < result)) result = next;
    }
    pattern[phase] = bits(result);
  }
}

// Messages. Pair i has the ranks 2i and 2i+1.

static void pingpong(long step) {
  if (step % 2 == rank % 2) {
    produce(src, n, seeded(rank), step);
    MPI_Send(src, n, type, rank ^ 1, DATA_TAG, comm);
  } else {
    MPI_Recv(dst, n, type, rank ^ 1, DATA_TAG, comm, MPI_STATUS_IGNORE);
    consume(dst, n, seeded(rank ^ 1), step);
  }
}

static void window(long step, int sends, int receives) {
  int count = 0, peer = rank ^ 1;
  for (int w = 0; receives && w < WINDOW; w++) MPI_Irecv(block(dst, w), n, type, peer, DATA_TAG, comm, &requests[count++]);
  for (int w = 0; sends && w < WINDOW; w++) {
    produce(block(src, w), n, seeded(rank + w), step);
    MPI_Isend(block(src, w), n, type, peer, DATA_TAG, comm, &requests[count++]);
  }
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  if (!receives) MPI_Recv(dst, 0, type, peer, ACK_TAG, comm, MPI_STATUS_IGNORE);
  for (int w = 0; receives && w < WINDOW; w++) consume(block(dst, w), n, seeded(peer + w), step);
  if (!sends) MPI_Send(src, 0, type, peer, ACK_TAG, comm);
}

static void stream(long step) { window(step, rank % 2 == 0, rank % 2); }
static void bistream(long step) { window(step, 1, 1); }

// Collectives. CALL makes the blocking call, or starts the nonblocking one.

#define CALL(BLOCKING, NONBLOCKING, ...) \
  (nonblocking ? NONBLOCKING(__VA_ARGS__, comm, &requests[pending++]) : BLOCKING(__VA_ARGS__, comm))

static int *counts, *places; // of the blocks of an uneven call, whose lengths are the same in both directions

static int root(long step) { return step % size; }
static int length(long turn) { return uneven ? n / (2 - turn % 2) : n; }
static void *input(void) { return in_place ? MPI_IN_PLACE : src; }

static void set_counts(long turn) {
  for (int r = 0; r < size; r++) counts[r] = length(turn + r);
}

static void fill_each(long seed, long turn, long step) {
  for (int r = 0; r < size; r++) produce(block(src, r), length(turn + r + step), seeded(seed + r), step);
}

static void check_each(long seed, long stride, long step) {
  for (int r = 0; r < size; r++) consume(block(dst, r), length(seed + r + step), seeded(seed + r * stride), step);
}

static void nothing(long step) {}
static void barrier(long step) { nonblocking ? MPI_Ibarrier(comm, &requests[pending++]) : MPI_Barrier(comm); }

static void bcast_fill(long step) { if (rank == root(step)) produce(dst, n, seeded(rank), step); }
static void bcast(long step) { CALL(MPI_Bcast, MPI_Ibcast, dst, n, type, root(step)); }
static void bcast_check(long step) { consume(dst, n, seeded(root(step)), step); }

static void own_fill(long step) { produce(in_place ? block(dst, rank) : src, length(rank + step), seeded(rank), step); }
static void allgather(long step) {
  if (!uneven) return (void)CALL(MPI_Allgather, MPI_Iallgather, input(), n, type, dst, n, type);
  set_counts(step);
  CALL(MPI_Allgatherv, MPI_Iallgatherv, src, counts[rank], type, dst, counts, places, type);
}
static void allgather_check(long step) { check_each(0, 1, step); }

static void alltoall_fill(long step) { fill_each((long)rank * size, rank, step); }
static void alltoall(long step) {
  if (!uneven) return (void)CALL(MPI_Alltoall, MPI_Ialltoall, input(), n, type, dst, n, type);
  set_counts(rank + step);
  CALL(MPI_Alltoallv, MPI_Ialltoallv, src, counts, places, type, dst, counts, places, type);
}
static void alltoall_check(long step) { check_each(rank, size, step); }

static void gather(long step) {
  if (!uneven) return (void)CALL(MPI_Gather, MPI_Igather, src, n, type, dst, n, type, root(step));
  set_counts(step);
  CALL(MPI_Gatherv, MPI_Igatherv, src, counts[rank], type, dst, counts, places, type, root(step));
}
static void gather_check(long step) { if (rank == root(step)) check_each(0, 1, step); }

static void scatter_fill(long step) { if (rank == root(step)) fill_each(0, 0, step); }
static void scatter(long step) {
  if (!uneven) return (void)CALL(MPI_Scatter, MPI_Iscatter, src, n, type, dst, n, type, root(step));
  set_counts(step);
  CALL(MPI_Scatterv, MPI_Iscatterv, src, counts, places, type, dst, counts[rank], type, root(step));
}
static void scatter_check(long step) { consume(dst, length(rank + step), seeded(rank), step); }

static void term_fill(long step) { produce(src, n, own, step); }
static void result_check(long step) { consume(dst, n, want, step); }
static void reduce(long step) { CALL(MPI_Reduce, MPI_Ireduce, rank == root(step) ? input() : src, dst, n, type, operator, root(step)); }
static void reduce_check(long step) { if (rank == root(step)) result_check(step); }
static void allreduce(long step) { CALL(MPI_Allreduce, MPI_Iallreduce, input(), dst, n, type, operator); }
static void scan(long step) { CALL(MPI_Scan, MPI_Iscan, input(), dst, n, type, operator); }
static void exscan(long step) { CALL(MPI_Exscan, MPI_Iexscan, input(), dst, n, type, operator); }
static void exscan_check(long step) { if (rank > 0) result_check(step); }

static void reduce_scatter_fill(long step) {
  for (long r = 0, end = 0; r < size; end += length(r + step), r++) produce(at(src, end), length(r + step), own, step + r);
}
static void reduce_scatter(long step) {
  if (!uneven) return (void)CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, input(), dst, n, type, operator);
  set_counts(step);
  MPI_Reduce_scatter(src, dst, counts, type, operator, comm);
}
static void reduce_scatter_check(long step) { consume(dst, length(rank + step), want, step + rank); }

// Halos, on a periodic grid. A face is the cells that go to one neighbour, as runs of neighbouring cells.
// The neighbour on the other side sends its own such face, which lands shift cells from this one.

static struct face { long *starts, runs, length, shift; int to, from, count; MPI_Datatype type; } faces[6];
static int face_count;

static void add_face(int dimensions, int dim, int side, int width, int first, int to, int from, long shift) {
  struct face f = {zeroed(sizeof(long)), 1, 0, shift, to, from};
  int whole[3], part[3], corner[3] = {0};
  for (int each = 0; each < dimensions; each++) {
    long begin = each == dim ? first : width, count = each == dim ? width : side;
    whole[each] = side + 2 * width, part[each] = count;
    if (each == dimensions - 1) f.length = count, count = 1;
    long *starts = zeroed(f.runs * count * sizeof(long));
    for (long i = 0; i < f.runs * count; i++) starts[i] = f.starts[i / count] * whole[each] + begin + i % count;
    free(f.starts);
    f.starts = starts, f.runs *= count;
  }
  f.type = type, f.count = f.length; // one run needs no type of its own, which some libraries would pack
  if (f.runs > 1) {
    MPI_Type_create_subarray(dimensions, whole, part, corner, MPI_ORDER_C, type, &f.type);
    MPI_Type_commit(&f.type);
    f.count = 1;
  }
  faces[face_count++] = f;
}

// make_faces returns the cells in a block.
static long make_faces(int dimensions, int side, int width) {
  int dims[3] = {0}, periodic[3] = {1, 1, 1}, below, above;
  long stride = 1;
  MPI_Comm grid;
  MPI_Dims_create(size, dimensions, dims);
  MPI_Cart_create(comm, dimensions, dims, periodic, 0, &grid);
  for (int dim = dimensions - 1; dim >= 0; dim--, stride *= side + 2 * width) {
    MPI_Cart_shift(grid, dim, 1, &below, &above);
    add_face(dimensions, dim, side, width, width, below, above, side * stride);
    add_face(dimensions, dim, side, width, side, above, below, -side * stride);
  }
  MPI_Comm_free(&grid);
  return stride;
}

static void free_faces(void) {
  for (; face_count > 0; face_count--) {
    struct face *f = &faces[face_count - 1];
    if (f->runs > 1) MPI_Type_free(&f->type);
    free(f->starts);
  }
}

static void halo_fill(long step) {
  for (struct face *f = faces; f < faces + face_count; f++)
    for (long i = 0; i < f->runs; i++) produce(at(dst, f->starts[i]), f->length, seeded(rank), step + thorough * f->starts[i]);
}
static void halo(long step) {
  for (int i = 0; i < face_count; i++)
    MPI_Irecv(at(dst, faces[i].starts[0] + faces[i].shift), faces[i].count, faces[i].type, faces[i].from, i, comm, &requests[pending++]);
  for (int i = 0; i < face_count; i++)
    MPI_Isend(at(dst, faces[i].starts[0]), faces[i].count, faces[i].type, faces[i].to, i, comm, &requests[pending++]);
}
static void halo_check(long step) {
  for (struct face *f = faces; f < faces + face_count; f++)
    for (long i = 0; i < f->runs; i++)
      consume(at(dst, f->starts[i] + f->shift), f->length, seeded(f->from), step + thorough * f->starts[i]);
}

// Passes.

enum { EACH = -1 }; // a block for each rank
static const struct operation {
  const char *name;
  void (*fill)(long), (*call)(long), (*check)(long);
  int src_blocks, dst_blocks, rooted, dimensions;
} operations[] = {
    {"pingpong", nothing, pingpong, nothing, 1, 1},
    {"stream", nothing, stream, nothing, WINDOW, WINDOW},
    {"bistream", nothing, bistream, nothing, WINDOW, WINDOW},
    {"barrier", nothing, barrier, nothing, 0, 0},
    {"bcast", bcast_fill, bcast, bcast_check, 0, 1, 1},
    {"reduce", term_fill, reduce, reduce_check, 1, 1, 1},
    {"allreduce", term_fill, allreduce, result_check, 1, 1},
    {"allgather", own_fill, allgather, allgather_check, 1, EACH},
    {"alltoall", alltoall_fill, alltoall, alltoall_check, EACH, EACH},
    {"gather", own_fill, gather, gather_check, 1, EACH, 1},
    {"scatter", scatter_fill, scatter, scatter_check, EACH, 1, 1},
    {"reduce-scatter", reduce_scatter_fill, reduce_scatter, reduce_scatter_check, EACH, 1},
    {"scan", term_fill, scan, result_check, 1, 1},
    {"exscan", term_fill, exscan, exscan_check, 1, 1},
    {"halo", halo_fill, halo, halo_check, 0, 0, 0, 1},
    {"halo2d", halo_fill, halo, halo_check, 0, 0, 0, 2},
    {"halo3d", halo_fill, halo, halo_check, 0, 0, 0, 3},
    {NULL},
}, *op;

static void wait_for_call(void) {
  if (pending) MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE);
  pending = 0;
}

// batch returns the slowest rank's time for so many steps.
static double batch(long steps) {
  MPI_Barrier(comm);
  double start = MPI_Wtime();
  for (long end = next_step + steps; next_step < end; next_step++) {
    op->fill(next_step);
    op->call(next_step);
    wait_for_call();
    op->check(next_step);
  }
  double mine = MPI_Wtime() - start, slowest;
  MPI_Allreduce(&mine, &slowest, 1, MPI_DOUBLE, MPI_MAX, comm);
  return slowest;
}

static int ascending(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

// median returns the time of a step.
static double median(void) {
  long steps = op->call == pingpong || uneven ? 2 : 1;
  int count = 0;
  double times[BATCHES];
  thorough = 1;
  batch(2 * (!op->rooted ? 1 : size < MOST_ROOTS ? size : MOST_ROOTS));
  thorough = 0;
  for (double before = 0; !count;) {
    double seconds = batch(steps), least = seconds < before ? seconds : before;
    if (least >= batch_seconds) count = least > slow_seconds ? SLOW_BATCHES : BATCHES;
    else if (seconds < batch_seconds) steps *= 2;
    before = seconds;
  }
  for (int i = 0; i < count; i++) times[i] = batch(steps) / steps;
  qsort(times, count, sizeof *times, ascending);
  return times[count / 2];
}

static double compute(double seconds) {
  double done = 0;
  for (double before = MPI_Wtime(), now; done < seconds; before = now) {
    now = MPI_Wtime();
    done += now - before < stolen_after ? now - before : stolen_after;
  }
  return done;
}

// after_barriers returns this rank's mean time for a call that follows a barrier, less the computing in it.
static double after_barriers(double step_seconds, double computing) {
  long half = batch_seconds / step_seconds, steps = 2 * (half < 1 ? 1 : half > 500 ? 500 : half);
  double total = 0;
  for (long end = next_step + steps; next_step < end; next_step++) {
    op->fill(next_step);
    MPI_Barrier(comm);
    double start = MPI_Wtime();
    op->call(next_step);
    if (computing > 0) total -= compute(computing);
    wait_for_call();
    total += MPI_Wtime() - start;
    op->check(next_step);
  }
  return total / steps;
}

static double overlap(double step_seconds) {
  double sums[2] = {0, after_barriers(step_seconds, 0)};
  sums[0] = after_barriers(step_seconds, sums[1]);
  MPI_Allreduce(MPI_IN_PLACE, sums, 2, MPI_DOUBLE, MPI_SUM, comm);
  return sums[0] >= sums[1] ? 0 : sums[0] < 0 ? 1 : 1 - sums[0] / sums[1];
}

// Cases.

static void choose_elements(const char *type_name, const char *operator_name) {
  const char *type_names[] = {"float32", "float64", "int32", "int64", "uint8"}, *operator_names[] = {"sum", "prod", "min", "max"};
  MPI_Datatype types[] = {MPI_FLOAT, MPI_DOUBLE, MPI_INT32_T, MPI_INT64_T, MPI_UINT8_T};
  MPI_Op operators[] = {MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX};
  type = MPI_DATATYPE_NULL, operator = MPI_OP_NULL;
  for (int i = 0; i < 5; i++) if (!strcmp(type_name, type_names[i])) type = types[i];
  for (int i = 0; i < 4; i++) if (!strcmp(operator_name, operator_names[i])) operator = operators[i];
  if (type == MPI_DATATYPE_NULL) fail("unknown type ", type_name);
  if (operator == MPI_OP_NULL) fail("unknown operator ", operator_name);
  MPI_Type_size(type, &element_bytes);
  for (int i = 0; i < SEEDS + PHASES; i++) counting[i] = bits(i);
}

// measure fills figures with the time of a call and the overlap.
static void measure(double figures[2], const char *form, long long bytes, int side, int width) {
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  nonblocking = !!strstr(form, "nonblocking"), uneven = !!strstr(form, "uneven"), in_place = !!strstr(form, "in-place");
  if (bytes / element_bytes * (uneven ? size : 1) > INT_MAX) fail("too long for MPI's counts: ", op->name);
  n = bytes / element_bytes, next_step = 0;
  size_t src_bytes = bytes * (op->src_blocks == EACH ? size : op->src_blocks);
  size_t dst_bytes = bytes * (op->dst_blocks == EACH ? size : op->dst_blocks);
  if (op->dimensions) dst_bytes = make_faces(op->dimensions, side, width) * element_bytes;
  dst = zeroed(in_place && src_bytes > dst_bytes ? src_bytes : dst_bytes);
  src = in_place ? dst : zeroed(src_bytes);
  counts = zeroed(size * sizeof(int)), places = zeroed(size * sizeof(int));
  for (int r = 0; uneven && r < size; r++) places[r] = r * n;
  reduced(own, rank, rank + 1);
  reduced(want, 0, op->call == scan ? rank + 1 : op->call == exscan ? rank : size);

  double step_seconds = median();
  figures[0] = step_seconds / (op->src_blocks == WINDOW ? WINDOW : 1);
  figures[1] = strstr(form, "overlap") ? overlap(step_seconds) : 0;

  if (!in_place) free(src);
  free(dst), free(counts), free(places), free_faces();
}

// run takes a line of the file. place is this rank's among the pairs, or -1, and first is the first rank of the first pair.
static void run(const char *line, int number, int place, int first) {
  char name[32], form[64], type_name[16], operator_name[16];
  long long bytes;
  int pairs, side, width, world_rank;
  double figures[2];
  if (sscanf(line, "case %31s %63s %15s %15s %lld %d %d %d", name, form, type_name, operator_name, &bytes, &pairs, &side, &width) != 8)
    fail("unknown line ", line);
  for (op = operations; op->name && strcmp(op->name, name);) op++;
  if (!op->name) fail("unknown operation ", name);
  choose_elements(type_name, operator_name);
  comm = MPI_COMM_WORLD;
  if (pairs) MPI_Comm_split(MPI_COMM_WORLD, place >= 0 && place < 2 * pairs ? 0 : MPI_UNDEFINED, place, &comm);
  if (comm != MPI_COMM_NULL) measure(figures, form, bytes, side, width);
  if (pairs && comm != MPI_COMM_NULL) MPI_Comm_free(&comm);
  MPI_Bcast(figures, 2, MPI_DOUBLE, pairs ? first : 0, MPI_COMM_WORLD);
  MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
  if (world_rank == 0) printf("twin %d %.6g %.4f\n", number, figures[0], figures[1]);
}

// introduce prints the library, and the host of each rank.
static void introduce(void) {
  enum { NAME = 256 };
  static char library[MPI_MAX_LIBRARY_VERSION_STRING];
  char own_name[NAME] = "", *names = zeroed((size_t)size * NAME);
  int length;
  MPI_Get_library_version(library, &length);
  library[strcspn(library, ",\n")] = 0;
  gethostname(own_name, NAME - 1);
  MPI_Gather(own_name, NAME, MPI_CHAR, names, NAME, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("twin library %s\ntwin ranks %d\n", library, size);
    for (long r = 0; r < size; r++) printf("twin host%ld %s\n", r, names + r * NAME);
    fflush(stdout);
  }
  free(names);
}

// share gives every rank the text of a file that rank 0 has.
static char *share(const char *path) {
  long length = 0;
  FILE *file = rank == 0 ? fopen(path, "r") : NULL;
  if (rank == 0 && (!file || fseek(file, 0, SEEK_END) || (length = ftell(file)) < 0)) fail("can't read ", path);
  MPI_Bcast(&length, 1, MPI_LONG, 0, MPI_COMM_WORLD);
  char *text = zeroed(length);
  if (rank == 0 && (fseek(file, 0, SEEK_SET) || fread(text, 1, length, file) != (size_t)length || fclose(file))) fail("can't read ", path);
  MPI_Bcast(text, length, MPI_CHAR, 0, MPI_COMM_WORLD);
  return text;
}

int main(int argc, char **argv) {
  int place = -1, first = 0, number = 0;
  char *rest;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  introduce();
  if (argc != 2) fail("usage: twin FILE", "");
  char *word = strtok_r(share(argv[1]), "\n", &rest) + strlen("pairs");
  for (int i = 0; *word; i++) {
    int paired = strtol(word, &word, 10);
    // A launcher from another MPI starts worlds of one, in which a message has nowhere to go.
    if (paired >= size) return MPI_Finalize();
    if (i == 0) first = paired;
    if (paired == rank) place = i;
  }
  for (char *line; (line = strtok_r(NULL, "\n", &rest));) run(line, number++, place, first);
  return MPI_Finalize();
}
