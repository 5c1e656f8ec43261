# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the benchmarks in guests that count instructions.

# bench_guest NAME DMA COMMAND
bench_guest()
{
	[[ " ${SETUP:-$1} " == *" $1 "* ]] || return 0
	if [[ ${WALL-} == y ]]; then
		machine "$2" 1 1024
	else
		# One nanosecond of the guest's time is then one instruction.
		machine "$2" 1 1024 tcg
		MACHINE+=(-icount 'shift=0,sleep=off')
	fi
	# As the kernel ships, and with the default bounce pool.
	[[ $1 == unzeroed ]] || CMDLINE=${CMDLINE/ init_on_alloc=0/}
	CMDLINE=${CMDLINE/ mitigations=off/}
	CMDLINE=${CMDLINE/swiotlb=*,force/swiotlb=force}

	GUESTS+=("$1")
	wait_for_a_core
	{ boot "bench-$1" "$3" || echo "FAILED"; } >"$OUT/logs/bench-$1.out" 2>&1 &
}

bench()
{
	local unit=Instructions run dma name title kept

	[[ ${WALL-} != y ]] || unit=Nanoseconds
	use_kernel "$1"
	build_modules FRAGBUF_BENCH=y
	prepare_guest fs
	run="echo mlx5 >/sys/kernel/debug/fragbuf_cases/adapter
		cp /lib/modules/*/extra/fragbuf_bench.ko /bench; export UNIT=$unit CACHE_MIB=0
		/bench/run.sh edu0 ${PARTS:-buffers io choice}"

	GUESTS=()
	say "Measuring; this takes a few minutes"
	bench_guest fs direct /bench/9p.sh
	for dma in direct iommu bounce; do
		bench_guest $dma $dma \
			"$run && { [ $dma != direct ] || /bench/run.sh rxe0 mrs | tail -n +2; }"
	done
	bench_guest unzeroed direct "$run | grep -E '^($unit|alloc . free|140)'"
	wait

	for name in "${GUESTS[@]}"; do
		title=${name/fs/9P over Soft-RoCE, in ${unit,,}}
		printf '\n== %s, Linux %s\n' "${title/unzeroed/direct, init_on_alloc=0}" "$KERNEL_RELEASE"
		# The targets are for direct DMA, but for one about bouncing, and bulk I/O's behind an IOMMU.
		if [[ $name == iommu || $name == bounce ]]; then
			kept='1 MiB buffer|^copy_or_wrap'
			[[ $name != iommu ]] || kept+='|^I.O|MR pool'
			sed -E "/$kept/!s/ +[0-9]+% (met|MISSED)\$//" "$OUT/logs/bench-$name.out"
		else
			cat "$OUT/logs/bench-$name.out"
		fi
		! grep -qx FAILED "$OUT/logs/bench-$name.out" || die "the $name guest failed"
	done
	bench_nfs
}
