# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests themselves are worth: "make coverage" and "make mutants".

COVERAGE_FLOOR=95

# Prints "COUNT FILE:LINE: TEXT" for each line of src/ that has code, once for each guest.
counted_lines()
{
	local name dir=$OUT/gcov

	for name in $(setups | cut -d ' ' -f 1); do
		rm -rf "$dir"
		mkdir "$dir"
		base64 -d "$OUT/logs/debug-$name.tar.b64" | tar -C "$dir" -xz
		(cd "$BUILD" && find src -name '*.gcno' -exec cp --parents -t "$dir$BUILD_ALIAS" {} +)
		find "$dir" -name '*.gcda' -exec gcov --stdout {} \; 8<"$BUILD"
	done | awk -F : -v src="$BUILD_ALIAS/src/" '
		$3 == "Source" {
			file = index($4, src) == 1 ? "src/" substr($4, length(src) + 1) : ""
			while (sub(/\/(\.|[a-z]+\/\.\.)\//, "/", file))
				;
		}
		file && $1 !~ /-$/ && $2 + 0 > 0 {
			text = $0
			sub(/^[^:]*:[^:]*:[ \t]*/, "", text)
			print $1 + 0, file ":" $2 + 0 ":", text
		}'
}

# Whether the last "make test-debug" was whole, has passed, and ran this build.
has_counts()
{
	[[ -e $OUT/logs/debug.whole ]] &&
		[[ -z $(find "$BUILD" -name '*.ko' ! -path '*/guest-*' -newer "$OUT/logs/debug.whole") ]]
}

coverage()
{
	use_kernel debug
	build_modules
	if ! has_counts && ! TEST='' SETUP='' run_tests debug >"$OUT/logs/coverage.ktap"; then
		grep -E '^ *(not ok|#) ' "$OUT/logs/coverage.ktap" | grep -v '# Subtest: ' >&2
		die "the tests failed; see $OUT/logs/coverage.ktap"
	fi
	coverage_of_last_run
}

coverage_of_last_run()
{
	use_kernel debug
	BUILD=$OUT/debug
	counted_lines | awk -v floor=$COVERAGE_FLOOR '
		{ runs[$2] += $1; text[$2] = substr($0, length($1) + 2) }
		END {
			for (line in runs) {
				total++
				if (runs[line])
					reached++
				else
					print text[line] | "sort -t : -k 1,1 -k 2,2n"
			}
			close("sort -t : -k 1,1 -k 2,2n")
			printf "%d of %d lines in src/ are reached: %.1f%%\n", reached, total,
			       100 * reached / total
			exit 100 * reached < floor * total
		}'
}

# notices SETUP TEST FILE SED-SCRIPT: with that change to src/, one of those tests fails.
notices()
{
	local file=$BUILD/src/$3 log=$OUT/logs/$KERNEL_NAME-$1.ktap

	mirror_sources "$BUILD"
	rm "$file"
	sed -e "$4" "$TOP/src/$3" >"$file"
	! cmp -s "$file" "$TOP/src/$3" || die "that changes nothing in $3"
	kernel_make "$BUILD" fragbuf.ko
	# The file that comes back is older than these, so make would keep them.
	find "$BUILD/src" -name '*.o' -newer "$file" -delete

	GUESTS=()
	rm -f "$log"
	SETUP=$1 TEST=$2 GUEST_TIMEOUT=600 start_guests
	wait
	awk '/^  not ok/ { print $4 }' "$log" | sort -u | xargs -r >"$OUT/noticed"
	[[ -s $OUT/noticed ]] || { cat "$log"; die "no test has failed"; }
}

# mutant NAME SETUP TEST FILE SED-SCRIPT
mutant()
{
	eval "$1() { notices $(printf '%q ' "${@:2}"); }"
	: >"$OUT/noticed"
	check "$1"
	fold -s -w 96 "$OUT/noticed" | sed 's/^/  /' | ktap_comment
}

buffer_mutants()
{
	mutant no_sync_for_device bounce handover buffer/dma.c \
		'/^void fragbuf_sync_for_device/,/^}/s/^\tfor/\treturn; for/'
	mutant no_sync_for_cpu bounce handover buffer/handover.c '/fragbuf_sync_for_cpu/d'
	mutant no_sync_of_zeroes bounce mr buffer/dma.c 's/if (buf->flags & FRAGBUF_F_SYNC)$/if (0)/'
	mutant no_sync_at_registration bounce mr mr/register.c '/fragbuf_sync_dirty/d'
	mutant no_sync_of_a_freed_slice bounce view view/slice.c '/fragbuf_flush_dirty(view)/d'
	mutant no_two_way_mapping bounce mr buffer/alloc.c 's/fragbuf_loses_zeroes(buf)/0/'
	mutant no_unmap iommu dma buffer/alloc.c '/ib_dma_unmap_single/d'
	mutant no_unmap_of_a_wrap iommu dma buffer/borrowed.c \
		's/^\tfragbuf_pages_unmap(.*/\tfragbuf_count(FRAGBUF_MAPPINGS, -1);/'
	mutant no_unpin iommu view base/pages.c '/unpin_user_page_range_dirty_lock/d'
	mutant no_clearing iommu mr buffer/dma.c '/memset/d'
	mutant no_clearing_when_recycled iommu dma pool/pool_wait.c '/buf->zeroed_to = 0/d'
	mutant no_short_registration_check iommu mr mr/mr.h 's/ || ib->length != len//'
	mutant no_new_list_for_a_new_key iommu pool buffer/handover.c \
		's/ && buf->sge\[0\].lkey == lkey//'
	mutant late_unmap_overwrites bounce strain buffer/borrowed.c '/borrowed->returned = true/d'
	mutant short_tail_leaves_a_gap bounce strain buffer/borrowed.c \
		's/if (tail_may_leave_gap(/if (0 \&\& tail_may_leave_gap(/'
	mutant supplier_is_forgotten iommu pool.completions_elsewhere pool/pool_get.c \
		's/return supplier ?/return 0 \&\& supplier ?/'
	mutant one_threshold_for_all iommu view.default_thresholds pool/pool.c '/dear_mappings/d'
	mutant mr_sleeper_is_passed iommu io_mrs mr/mr_lend.c 's/ || !list_empty(&pool->waiters)))/))/'
}

driver_mutants()
{
	mutant no_new_page_list iommu drivers.each_reg_mr_has_its_list mr/mr_wr.c \
		'/mr->needs_remap = true/d'
	mutant no_limit_for_qedr direct drivers.longest_mr_works base/device.c \
		's/return 8192/return U32_MAX/'
	mutant no_limit_for_a_bounced_list bounce drivers base/device.c \
		's|fragbuf_max_mapping(dev) / entry_size|SIZE_MAX / entry_size|'
	mutant atomic_access_lingers iommu drivers.atomic_access_does_not_linger mr/mr_lend.c \
		's/mr->had_atomic = true//'
	mutant relaxed_ordering_is_passed_on iommu drivers.relaxed_ordering_is_masked mr/mr.h \
		'/access &= ~IB_ACCESS_RELAXED/d; s/int allowed = 0/int allowed = IB_ACCESS_RELAXED_ORDERING/'
	mutant keys_repeat iommu drivers.replacement_has_new_keys mr/mr.c '/fragbuf_set_key_offset/d'
	mutant iova_is_an_address iommu drivers.iova_reveals_no_address mr/mr.h \
		's/iova = FRAGBUF_IOVA_BASE + .*/iova = ib->iova;/'
	mutant immediate_counts_as_data direct drivers.write_with_immediate buffer/handover.c \
		's/wc->opcode == IB_WC_RECV_RDMA_WITH_IMM/0/'
}

io_mutants()
{
	mutant no_unmap_of_an_io iommu io_keys.one_mapping_call io/io_keys.c \
		's/fragbuf_pages_unmap(.*/fragbuf_count(FRAGBUF_MAPPINGS, -1);/'
	mutant no_sync_of_an_io bounce io_memory io/io_keys.c 's/io->dev, 0)/io->dev, DMA_ATTR_SKIP_CPU_SYNC)/'
	mutant io_pages_stay_clean iommu io_memory.user_pages_are_dirtied io/io_keys.c \
		's/unpin(pages, 0, written,/unpin(pages, 0, false,/'
	mutant io_keeps_its_key iommu io_keys io/io_keys.c '/fragbuf_mr_next_key/d'
	mutant io_ends_with_a_valid_key iommu io_states io/io_keys.c 's/ ? -EBUSY : 0;$/ ? 0 : 0;/'
	mutant io_takes_any_invalidation iommu io_states io/io_keys.c \
		's/ && key->mr->ib->rkey == wc->ex.invalidate_rkey//'
	mutant abort_keeps_the_mr iommu io_states io/io_keys.c '/^static int abort_key/,/^}/s/if (key->valid)/if (0)/'
}

# What a transport loses without its syncs. On the kernel's own rxe it would lose nothing.
transport_mutants()
{
	mutant 9p_without_sync_for_cpu wire-bounce 9p-dma buffer/handover.c '/fragbuf_sync_for_cpu/d'
}

mutants()
{
	use_kernel 6.12
	BUILD_VARIANT=mutant build_modules

	buffer_mutants
	driver_mutants
	io_mutants
	transport_mutants
	finish_checks
}
