# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make mutants": whether the tests notice broken code.

# notices SETUP TEST FILE SED-SCRIPT: with that change to src/, one of those tests fails,
# or the kernel warns or crashes under them.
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
	SETUP=$1 TEST=$2 GUEST_TIMEOUT=600 start_guests test_command
	wait
	awk '/^  not ok/ { print $4 }' "$log" | sort -u | xargs -r >"$OUT/noticed"
	grep -Eo -m 1 "($KERNEL_TROUBLE).*" "${log%.ktap}.console" | tr -d '\r' >>"$OUT/noticed" || true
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
	mutant no_sync_for_cpu bounce buffer/handover buffer/dma.c '/sync_for_cpu(buf, 0, len)/d'
	mutant no_sync_of_what_is_revealed bounce buffer/take_back buffer/dma.c '/sync_for_cpu(buf, start/d'
	mutant no_sync_of_zeroes bounce buffer/register buffer/dma.c 's/if (buf->flags & FRAGBUF_F_SYNC)$/if (0)/'
	mutant no_sync_at_registration bounce buffer/register buffer/register.c 's/fragbuf_sync_dirty(buf)//'
	mutant no_sync_of_a_freed_slice bounce buffer/slice buffer/slice.c '/fragbuf_sync_on_release(view)/d'
	mutant no_two_way_mapping bounce buffer/register core/dev.h 's/!dev->iommu_only ?/0 ?/'
	mutant no_unmap iommu buffer/dma buffer/alloc.c '/ib_dma_unmap_single/,+1d'
	mutant no_clearing iommu buffer/register buffer/dma.c '/memset/d'
	mutant no_clearing_when_recycled iommu buffer/dma buffer/free.c 's/recycle_for_other/recycle/'
	mutant no_clearing_for_a_recv iommu buffer/take_back buffer/handover.c 's/fragbuf_zero_stale(buf)//'
	mutant no_new_list_for_a_new_key iommu pool/buffers buffer/handover.c \
		's/ && buf->sge\[0\].lkey == lkey//'
	mutant one_threshold_for_all iommu buffer/wrap.default_thresholds buffer/pool.c '/costly_dma_map =/d'
	mutant immediate_counts_as_data direct mr/drivers.write_with_immediate buffer/handover.h \
		's/wc->opcode == IB_WC_RECV_RDMA_WITH_IMM/0/'
}

map_mutants()
{
	local unmap='/^static inline void fragbuf_map_unmap/,/^}/'

	mutant no_unmap_of_a_map iommu io/keys.one_mapping_call map/dma.h "${unmap}s/^\t\tfragbuf_ib_dma/\t\tif (0) &/"
	mutant no_unpin iommu buffer/wrap map/pin.c '/unpin_user_page_range_dirty_lock/d'
	mutant pages_stay_clean iommu map/memory.user_pages_are_dirtied map/pin.c 's/count, dirty)/count, false)/'
	mutant late_unmap_overwrites bounce mr/discard map/detach.c 's/DMA_ATTR_SKIP_CPU_SYNC/0/'
	mutant stuck_key_keeps_its_reach iommu mr/stuck map/detach.c 's/if (domain) {/if (0) {/'
	mutant short_tail_leaves_a_gap bounce buffer/wrap map/tail.c 's/!tail_may_leave_gap(map)/1 || &/'
	mutant busy_region_seems_freed iommu map/region.busy_while_an_io_is_on_it map/region.c \
		's/return -EBUSY/return 0/'
	mutant no_memory_lock_limit iommu map/region_user map/memlock.c 's/!capable(CAP_IPC_LOCK)/0/'
	mutant huge_page_counts_as_one iommu map/region_user map/memlock.c 's/= compound_nr(head)/= 1/'
}

pool_mutants()
{
	mutant removal_is_quadratic counted pool/many core/object.c \
		's/^\tlist_for_each_entry_continue/\tWARN_ON(list_count_nodes(\&dev->objects) == 99999);&/'
	mutant supplier_is_forgotten iommu pool/buffers.completions_elsewhere pool/get_put.c \
		's/if (cpu != this_cpu)/if (0)/'
	mutant sleeper_is_passed iommu pool/buffers.bulk_is_not_starved buffer/pool_get.c \
		's/bool yield = /&0 \&\& /'
	mutant claim_lasts_for_ever iommu pool/buffers.failed_claim_ends buffer/pool_get.c \
		's/ && time_before(jiffies, get->claim_end)//'
	mutant caches_keep_their_items iommu mr/caches pool/get_put.c \
		's/^\t\tclose_cache(/\t\tif (cpu == this_cpu) &/'
	mutant cache_index_is_trusted iommu pool/buffers.wrong_cache_index_loses_nothing pool/get_put.c \
		's/^\t\tif (item)$/\t\tif (item \&\& i < cache->top)/'
	mutant mr_waiter_is_passed iommu io/mrs mr/mr_pool.c 's/is_next(pool, &get->base) && //'
}

mr_mutants()
{
	mutant no_short_registration_check iommu buffer/register mr/mr.h 's/ || ib->length != len//'
	mutant key_is_kept iommu io/keys mr/mr.h 's/ib_update_fast_reg_key(mr->ib, mr->nr_uses)//'
	mutant keys_repeat iommu mr/rotation mr/mr.c 's/WRITE_ONCE(\*mr->index_uses, mr->nr_uses)//'
	mutant iova_is_an_address iommu mr/drivers.iova_reveals_no_address mr/mr.h \
		's/^\tiova |= .*/iova = ib->iova;/'
	mutant relaxed_ordering_is_passed_on iommu mr/drivers.relaxed_ordering_is_masked mr/mr.h \
		'/access &= ~IB_ACCESS_RELAXED/d; s/access & ~allowed/& \& ~IB_ACCESS_RELAXED_ORDERING/'
	mutant put_trusts_a_prepared_inv iommu mr/lifetime buffer/mr_get.c \
		's/fragbuf_mr_may_be_valid(mr)/mr->state == FRAGBUF_MR_LIVE/'
	mutant iova_repeats iommu mr/rotation mr/mr.h 's/(u64)(mr->nr_uses % FRAGBUF_IOVA_PERIOD)/0ULL/'
	mutant pages_span_a_gap direct mr/page_size mr/shape.c '/sizes &= (jump/d'
	mutant every_driver_has_large_pages direct mr/page_size mr/shape.c 's/bool honoured = /&1 || /'
	mutant locked_page_holds_up_mrs machine pool/reserve.mr_is_replaced_behind_a_locked_page \
		core/work.c 's/queue_work(page_lock_wq/queue_work(fragbuf_pool_wq/'
}

driver_mutants()
{
	mutant no_new_page_list iommu mr/drivers.each_reg_mr_has_its_list core/quirks.c \
		's/ | FRAGBUF_REG_EATS_LIST//'
	mutant write_outlives_its_request direct mr/lifetime core/quirks.c 's/ | FRAGBUF_ACCESS_OUTLIVES_INV//'
	mutant ocrdma_gets_any_iova direct mr/drivers.range_starts_within_a_page core/quirks.c \
		's/FRAGBUF_IOVA_IS_DMA/0/'
	mutant no_limit_for_qedr direct mr/drivers.longest_mr_works core/quirks.c 's/, 8192 }/ }/'
	mutant no_limit_for_a_bounced_list bounce mr/drivers core/quirks.c 's|max_mapping / [0-9]*|max_mapping|'
	mutant atomic_access_lingers iommu mr/drivers.atomic_access_does_not_linger core/quirks.c \
		's/FRAGBUF_STICKY_ATOMIC/0/'
}

io_mutants()
{
	mutant no_sync_of_an_io bounce map/memory io/end.h 's/unmap(&io->map, true)/unmap(\&io->map, false)/'
	mutant io_ends_with_a_valid_key iommu io/states io/end.c 's/ || !mrs_have_ended(io, wc)//'
	mutant io_takes_any_completion iommu mr/lifetime io/end.c 's/wc->wr_id == io->inv_id && //'
	mutant io_takes_any_invalidation iommu io/states mr/mr.h 's/ || mr->ib->rkey != rkey//'
	mutant abort_keeps_the_mr iommu io/states io/end.c 's/!fragbuf_mr_may_be_valid(mr)/1/'
}

queue_mutants()
{
	mutant queue_ignores_qedr direct queue/end.remote_invalidation queue/sq.c \
		's/dev->quirks & FRAGBUF_POLL_WRITES_MR/false/'
	mutant queue_trusts_a_flushed_inv bounce queue/end.flush_at_each_step queue/end.c \
		's/if (!err) {$/if (!err || chain->invalidates) {/'
	mutant queue_inv_overtakes iommu queue/model.random_requests queue/post.c \
		's/chain = { .req = req }/chain = { .req = wr ? NULL : req }/'
	mutant queue_keeps_a_refused_post iommu queue/post.refused_at_each_position queue/post.c \
		's/^\t*fragbuf_mr_reg_not_posted.*/;/'
	mutant queue_leaves_no_room iommu queue/post.no_wait_behind_unsignaled queue/sq.c \
		's/sq->room - sq->max_wrs/sq->room - 1/'
	mutant queue_starves_a_long_post direct queue/progress.posts_are_served_in_turn queue/room.c \
		's/^\t\t\tbreak;/\t\t\tcontinue;/'
	mutant queue_hides_a_stuck_key iommu queue/end.stuck_keys queue/end.c 's/err = -EBUSY/err = 0/'
	mutant queue_succeeds_unsent iommu queue/end.flushed_send_is_no_success queue/end.c \
		's/(nr_mrs || (!confirmed && !req->err))/nr_mrs/'
	mutant queue_nests_done iommu queue/end.done_does_not_nest queue/end.c \
		's/fragbuf_in_callback()/false/'
	mutant queue_trusts_a_refusal iommu queue/flush.error_state_refused queue/queue.c \
		's/attr.qp_state == IB_QPS_RESET/true/'
}

chan_mutants()
{
	mutant chan_sends_without_a_recv direct chan/recv queue/rq.h 's/more, rq->nr_on_demand)/more, 1)/'
	mutant chan_forgets_a_cancelled_recv direct chan/recv chan/reply.c 's/chan->nr_cancelled < chan->attr.depth/0/'
	mutant chan_keeps_a_late_replys_recv direct chan/recv chan/reply.c 's/if (chan->nr_cancelled) {/if (!req \&\& chan->nr_cancelled) {/'
	mutant chan_counts_a_reply_twice direct chan/recv queue/rq.h 's/more -= delivering/more -= 0/'
	mutant chan_counts_on_a_used_recv direct chan/recv queue/rq.h 's/unmatched, false/unmatched, true/'
	mutant chan_reposts_too_late direct chan/recv queue/rq.h 's/nr_used < rq->low/nr_used < 1/'
	mutant chan_replaces_recvs_singly direct chan/recv queue/recv.c 's/more, ahead))/more, 0))/'
	mutant chan_warns_of_kept_messages direct chan/recv buffer/pool.c 's/ && !core->only_cache//'
	mutant chan_has_a_cache_for_each_cpu direct chan/create pool/pool_core.c 's/if (qp_depth) {/if (0) {/'
	mutant chan_aborts_the_newest_first direct chan/destroy.oldest_is_aborted_first queue/flush.c \
		's/^\tput_oldest_first(sq)/\tif (0) &/'
	mutant chan_takes_a_foreign_key direct chan/calls chan/reply.c 's/!was_cancelled(chan, chan->rkey)/0 \&\& &/'
	mutant chan_cancel_succeeds direct chan/waits chan/reply.c 's/req->err = -ECANCELED/req->err = 0/'
	mutant chan_exceeds_its_depth direct chan/calls chan/send.c 's/chan->nr_turns < chan->attr.depth/1/'
	mutant chan_rings_for_each_send direct chan/calls chan/send.c 's/more = flags/more = 0 \&\& flags/'
	mutant chan_holds_a_refused_batch direct chan/calls chan/wait.c '/^\tfragbuf_sq_post_batch/d'
	mutant chan_reuses_a_busy_slot direct chan/calls chan/send.c 's/sq->head - sq->tail < chan->sizes.nr_slots/true/'
	mutant chan_does_not_sync_a_slot bounce chan/calls chan/send.c 's/slot_memory->flags & FRAGBUF_F_SYNC/slot_memory->flags \& 0/'
	mutant chan_sends_an_unmapped_payload direct chan/calls chan/send.c 's/unlikely(req->nr_unregistered)/0/'
}

all_mutants()
{
	buffer_mutants
	map_mutants
	pool_mutants
	mr_mutants
	driver_mutants
	io_mutants
	queue_mutants
	chan_mutants
	# What a transport loses without its syncs. On the kernel's own rxe it would lose nothing.
	mutant 9p_without_sync_for_cpu wire-bounce 9p/dma buffer/dma.c '/sync_for_cpu(buf, 0, len)/d'
}

# For "make lint", since src/ changes more often than the mutants run.
mutants_apply()
{
	# shellcheck disable=SC2317 # all_mutants calls it
	mutant()
	{
		local file=$TOP/src/$4

		sed -e "$5" "$file" >"$OUT/mutant"
		! cmp -s "$file" "$OUT/mutant" || die "$1 changes nothing in $4"
	}
	all_mutants
}

mutants()
{
	use_kernel 6.12
	BUILD_VARIANT=mutant build_modules

	all_mutants
	finish_checks
}
