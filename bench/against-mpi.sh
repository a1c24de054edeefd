#!/bin/sh
# Times Troupe beside Open MPI and MPICH on this host, as docs/performance.md does. Run it from the root of a clone:
#
#   OPENMPI_PREFIX=DIR MPICH_PREFIX=DIR bench/against-mpi.sh [GROUP...] [FLAG...]
#
# Each DIR holds that library's bin. A GROUP is inproc, shm, tcp or tls, alone or with -forms, or else
# inproc-crowd or shm-crowd. With none it runs all. FLAGs, such as --rounds 9, go to troupe bench.
set -eu

openmpi=${OPENMPI_PREFIX:?name the folder that holds the bin of Open MPI}/bin/mpiexec
mpich=${MPICH_PREFIX:?name the folder that holds the bin of MPICH}/bin/mpiexec
export OMPI_CC="${OMPI_CC:-cc}" MPICH_CC="${MPICH_CC:-cc}" OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

plain='pingpong:8,64KiB,1MiB stream:8,256KiB barrier bcast:1MiB allreduce:8,64KiB,1MiB allgather:64KiB alltoall:64KiB'
forms='halo:64,32KiB iallreduce:8,1MiB iallreduce+in-place:256KiB allreduce+keyed:8,64KiB alltoallv:256,128KiB
	reduce:64KiB gather:4KiB reduce-scatter:256KiB'
crowd='barrier allreduce:8,1MiB bcast:1MiB alltoall:1KiB'
encrypted='pingpong:8,1MiB stream:8 allreduce:8,64KiB,1MiB'

groups=
while [ $# -gt 0 ] && [ "${1#-}" = "$1" ]; do
	case $1 in
	inproc | shm | tcp | tls | inproc-forms | shm-forms | tcp-forms | tls-forms | inproc-crowd | shm-crowd) groups="$groups $1" ;;
	*) echo "$0: no group is named $1; its first lines list them" >&2 && exit 2 ;;
	esac
	shift
done

dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
trap 'exit 130' INT TERM
go build -o "$dir/troupe" ./cmd/troupe

bench() { "$dir/troupe" bench --rounds 5 "$@"; }

in_memory() {
	bench -n 2 --against "$openmpi" --mpi-args '--mca pml ob1 --mca btl self,sm' --against "$mpich" --mpi-args '-bind-to core' "$@"
}

over_tcp() {
	bench -n 2 --netmod tcp --against "$openmpi" --mpi-args '--mca pml ob1 --mca btl self,tcp --mca btl_tcp_if_include lo' --against "$mpich" \
		--mpi-args '-bind-to core -genv MPIR_CVAR_NOLOCAL 1 -genv MPIR_CVAR_CH4_NETMOD ofi -genv FI_PROVIDER tcp -genv FI_TCP_IFACE lo' "$@"
}

# On one host, Troupe encrypts only when it has certificates. MPI never does.
over_tls() {
	for name in ca tls; do openssl genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256 -out "$dir/$name.key"; done
	openssl req -x509 -key "$dir/ca.key" -subj /CN=troupe-ca -out "$dir/ca.crt"
	openssl req -x509 -key "$dir/tls.key" -subj /CN=troupe -CA "$dir/ca.crt" -CAkey "$dir/ca.key" \
		-addext basicConstraints=CA:FALSE -out "$dir/tls.crt"
	over_tcp --set "tls_dir=$dir" "$@"
}

# With more ranks than cores, Open MPI is told to yield. MPICH can't be, so it is left out.
crowded() {
	bench --against "$openmpi" --mpi-args '--oversubscribe --mca mpi_yield_when_idle 1 --mca pml ob1 --mca btl self,sm' "$@"
}

for group in ${groups:-inproc shm tcp tls inproc-forms shm-forms tcp-forms tls-forms inproc-crowd shm-crowd}; do
	echo "== $group" >&2
	case $group in
	inproc | shm) in_memory $plain --netmod "$group" "$@" ;;
	inproc-forms | shm-forms) in_memory $forms --netmod "${group%-forms}" "$@" ;;
	tcp) over_tcp $plain "$@" ;;
	tcp-forms) over_tcp $forms "$@" ;;
	tls) over_tls $encrypted "$@" ;;
	tls-forms) over_tls $forms "$@" ;;
	inproc-crowd) crowded $crowd -n $((8 * $(getconf _NPROCESSORS_ONLN))) --netmod inproc "$@" ;;
	shm-crowd) crowded $crowd -n $((4 * $(getconf _NPROCESSORS_ONLN))) --netmod shm "$@" ;;
	esac
done
