# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make mutants": whether the tests notice broken code.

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
	mutant no_sync_for_device bounce buffer/handover buffer/dma.c \
		'/^void fragbuf_sync_for_device/,/^}/s/^\tfor/\treturn; for/'
	mutant no_sync_for_cpu bounce buffer/handover buffer/handover.c '/fragbuf_sync_for_cpu/d'
	mutant no_sync_of_zeroes bounce buffer/register buffer/dma.c 's/if (buf->flags & FRAGBUF_F_SYNC)$/if (0)/'
	mutant no_sync_at_registration bounce buffer/register mr/register.c '/fragbuf_sync_dirty/d'
	mutant no_sync_of_a_freed_slice bounce buffer/slice view/slice.c '/fragbuf_flush_dirty(view)/d'
	mutant no_two_way_mapping bounce buffer/register buffer/alloc.c 's/fragbuf_loses_zeroes(buf)/0/'
	mutant no_unmap iommu buffer/dma buffer/alloc.c '/ib_dma_unmap_single/d'
	mutant no_unmap_of_a_wrap iommu buffer/dma buffer/borrowed.c \
		's/^\tfragbuf_pages_unmap(.*/\tfragbuf_count(FRAGBUF_MAPPINGS, -1);/'
	mutant no_unpin iommu buffer/wrap base/pages.c '/unpin_user_page_range_dirty_lock/d'
	mutant no_clearing iommu buffer/register buffer/dma.c '/memset/d'
	mutant no_clearing_when_recycled iommu buffer/dma pool/pool_wait.c '/buf->zeroed_to = 0/d'
	mutant no_short_registration_check iommu buffer/register mr/mr.h 's/ || ib->length != len//'
	mutant no_new_list_for_a_new_key iommu pool/buffers buffer/handover.c \
		's/ && buf->sge\[0\].lkey == lkey//'
	mutant late_unmap_overwrites bounce key/discard buffer/borrowed.c '/borrowed->returned = true/d'
	mutant short_tail_leaves_a_gap bounce buffer/wrap buffer/borrowed.c \
		's/if (tail_may_leave_gap(/if (0 \&\& tail_may_leave_gap(/'
	mutant supplier_is_forgotten iommu pool/buffers.completions_elsewhere pool/pool_get.c \
		's/return supplier ?/return 0 \&\& supplier ?/'
	mutant one_threshold_for_all iommu buffer/wrap.default_thresholds pool/pool.c '/dear_mappings/d'
	mutant mr_sleeper_is_passed iommu io/mrs mr/mr_lend.c 's/ || !list_empty(&pool->waiters)))/))/'
}

driver_mutants()
{
	mutant no_new_page_list iommu key/drivers.each_reg_mr_has_its_list mr/mr_wr.c \
		'/mr->needs_remap = true/d'
	mutant no_limit_for_qedr direct key/drivers.longest_mr_works base/device.c \
		's/return 8192/return U32_MAX/'
	mutant no_limit_for_a_bounced_list bounce key/drivers base/device.c \
		's|fragbuf_max_mapping(dev) / entry_size|SIZE_MAX / entry_size|'
	mutant atomic_access_lingers iommu key/drivers.atomic_access_does_not_linger mr/mr_lend.c \
		's/mr->had_atomic = true//'
	mutant relaxed_ordering_is_passed_on iommu key/drivers.relaxed_ordering_is_masked mr/mr.h \
		'/access &= ~IB_ACCESS_RELAXED/d; s/int allowed = 0/int allowed = IB_ACCESS_RELAXED_ORDERING/'
	mutant keys_repeat iommu key/drivers.replacement_has_new_keys mr/mr.c '/fragbuf_set_key_offset/d'
	mutant iova_is_an_address iommu key/drivers.iova_reveals_no_address mr/mr.h \
		's/iova = FRAGBUF_IOVA_BASE + .*/iova = ib->iova;/'
	mutant immediate_counts_as_data direct key/drivers.write_with_immediate buffer/handover.c \
		's/wc->opcode == IB_WC_RECV_RDMA_WITH_IMM/0/'
}

io_mutants()
{
	mutant no_unmap_of_an_io iommu io/keys.one_mapping_call io/io_keys.c \
		's/fragbuf_pages_unmap(.*/fragbuf_count(FRAGBUF_MAPPINGS, -1);/'
	mutant no_sync_of_an_io bounce map/memory io/io_keys.c 's/io->dev, 0)/io->dev, DMA_ATTR_SKIP_CPU_SYNC)/'
	mutant io_pages_stay_clean iommu map/memory.user_pages_are_dirtied io/io_keys.c \
		's/unpin(pages, 0, written,/unpin(pages, 0, false,/'
	mutant io_keeps_its_key iommu io/keys io/io_keys.c '/fragbuf_mr_next_key/d'
	mutant io_ends_with_a_valid_key iommu io/states io/io_keys.c 's/ ? -EBUSY : 0;$/ ? 0 : 0;/'
	mutant io_takes_any_invalidation iommu io/states io/io_keys.c \
		's/ && key->mr->ib->rkey == wc->ex.invalidate_rkey//'
	mutant abort_keeps_the_mr iommu io/states io/io_keys.c '/^static int abort_key/,/^}/s/if (key->valid)/if (0)/'
}

# What a transport loses without its syncs. On the kernel's own rxe it would lose nothing.
transport_mutants()
{
	mutant 9p_without_sync_for_cpu wire-bounce 9p/dma buffer/handover.c '/fragbuf_sync_for_cpu/d'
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
