# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make bench": the benchmarks in guests that count instructions.

BENCH_SETUPS='mlx5-direct mlx5-lazy mlx5-9p mlx5-nfs direct lazy iommu bounce unzeroed nfs-memory'

is_measured()
{
	[[ " ${SETUP:-$BENCH_SETUPS} " == *" $1 "* ]]
}

# Only fragbuf, the test adapter and the benchmark.
build_bench()
{
	BUILD_VARIANT=bench build_modules FRAGBUF_BENCH=y FRAGBUF_TESTS=adapter FRAGBUF_SAMPLES=n
}

# bench_guest NAME DMA TITLE COMMAND
bench_guest()
{
	is_measured "$1" || return 0
	if [[ ${WALL-} == y ]]; then
		machine "$2" 1 1024
	else
		machine "$2" 1 1024 sleep=off
	fi
	give_device "$1"
	# As the kernel ships, and with the default bounce pool.
	[[ $1 == unzeroed ]] || CMDLINE=${CMDLINE/ init_on_alloc=0/}
	CMDLINE=${CMDLINE/ mitigations=off/}
	CMDLINE=${CMDLINE/swiotlb=*,force/swiotlb=force}
	# A mount's cost is counted by task, so its softirqs must not run in the model's engine.
	[[ $1 != mlx5-9p && $1 != mlx5-nfs ]] || CMDLINE+=' threadirqs'

	GUESTS+=("$1")
	wait_for_a_core
	{
		printf '\n== %s, Linux %s\n' "$3" "$KERNEL_RELEASE"
		boot "bench-$1" "$4" || echo FAILED
	} >"$OUT/logs/bench-$1.out" 2>&1 &
}

# rows_guest NAME DMA TITLE [ROWS]: those are for when the user has named none.
rows_guest()
{
	local counted=y

	[[ ${WALL-} != y ]] || counted=n
	bench_guest "${@:1:3}" "$(printf '%q ' env COUNTED=$counted CACHE_MIB=0 "ROWS=${ROWS:-${4-}}" \
		/in-guest/bench.sh "$1")"
}

bench()
{
	local name

	for name in ${SETUP-}; do
		[[ " $BENCH_SETUPS " == *" $name "* ]] || die "there is no SETUP=$name; choose from: $BENCH_SETUPS"
	done
	[[ ${ROWS-} != request* ]] || SETUP=${SETUP:-mlx5-direct mlx5-lazy}
	[[ -z ${ROWS-} ]] || SETUP=${SETUP:-direct lazy}
	use_kernel "$1"
	# Whole requests are counted apart from the model's engine, and that takes -icount.
	if [[ -z ${SETUP-} ]] && { [[ ${WALL-} == y ]] || ! can_give_mlx5; }; then
		SETUP=${BENCH_SETUPS#*mlx5-nfs }
	fi
	GUESTS=()

	build_bench
	prepare_guest base
	say "Measuring"
	rows_guest mlx5-direct direct 'The real mlx5 driver on the model, direct DMA' request
	rows_guest mlx5-lazy lazy 'The real mlx5 driver on the model, a lazy IOMMU' request
	rows_guest direct direct 'Direct DMA'
	rows_guest lazy lazy 'A lazy IOMMU'
	rows_guest iommu iommu 'A strict IOMMU' 'I/O|alloc + free|new PD|wrap'
	rows_guest bounce bounce swiotlb \
		'I/O, 4 KiB|I/O, 64 KiB|alloc + free|new PD|send 64 b|receive 64 b|_or_wrap'
	rows_guest unzeroed direct 'Direct DMA, init_on_alloc=0' 'alloc + free|new PD'
	if is_measured mlx5-9p || is_measured mlx5-nfs || is_measured nfs-memory; then
		build_modules FRAGBUF_BENCH=y
		prepare_nfs_guest bench/mount_cost
		with_nfsd
		bench_guest mlx5-9p direct "9P on the mlx5 model, the client's instructions" /bench/9p.sh
		bench_guest mlx5-nfs direct "NFS on the mlx5 model, the client's instructions" /bench/nfs.sh
	fi
	wait

	for name in "${GUESTS[@]}"; do
		cat "$OUT/logs/bench-$name.out"
		! grep -qE '^FAILED$|a call failed' "$OUT/logs/bench-$name.out" || die "the $name guest failed"
	done
	! is_measured nfs-memory || bench_nfs_memory
}
