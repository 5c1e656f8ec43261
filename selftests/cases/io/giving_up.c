// SPDX-License-Identifier: GPL-2.0
/* Ending an I/O from a context that cannot sleep: cancelling it, and having a worker abort it. */
#include <linux/pagemap.h>

#include "callbacks.h"
#include "request.h"

struct cancel {
	struct fragbuf_io *io;
	const struct ib_send_wr *unposted;
};

static int cancel_errand(void *data)
{
	struct cancel *cancel = data;

	return fragbuf_io_cancel(cancel->io, cancel->unposted);
}

static int cancel_in_interrupt(struct test_io *req, const struct ib_send_wr *unposted)
{
	return in_interrupt_do(true, cancel_errand, &(struct cancel){ req->io, unposted });
}

static void fill_destination(struct test_io *req, struct area *area)
{
	struct iovec iov = { .iov_base = area->user, .iov_len = area->size };
	struct iov_iter iter;

	iov_iter_init(&iter, READ, &iov, 1, area->size);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), area->size);
}

static void check_empty(struct test_io *req)
{
	CHECK_EQ(fragbuf_io_map(req->io, DMA_FROM_DEVICE), -EINVAL);
	CHECK(!usage().mappings && !usage().pinned_pages);
}

static void cancel_at_each_step(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 2, PAGE_SIZE, 0),
					  .max_len = area->size);
	struct ib_send_wr send = {}, *chain = NULL;
	int steps;

	for (steps = 0; steps <= 4; steps++) {
		if (steps >= 1)
			fill_destination(req, area);
		if (steps >= 2)
			CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
		if (steps >= 3)
			CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_WRITE, GFP_NOWAIT), area->size);
		if (steps >= 4)
			chain = MUST(fragbuf_io_prep_reg(req->io, &send));
		CHECK_OK(cancel_in_interrupt(req, chain));
		check_empty(req);
	}

	/* The same MRs serve the next request. */
	fill_destination(req, area);
	start_request(req, DMA_FROM_DEVICE, area->size);
	end_request(req);
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), 0);
}

static void cancel_refuses_a_posted_key(void)
{
	struct test_io *req = mapped_islands(NULL, 2), *other = mapped_islands(NULL, 1);
	struct ib_send_wr send = {}, *chain, *head;

	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), 2 * ISLAND_LEN);
	CHECK_EQ(try_register(other, IB_ACCESS_REMOTE_READ, GFP_KERNEL), ISLAND_LEN);
	chain = MUST(fragbuf_io_prep_reg(req->io, &send));
	CHECK_EQ(fragbuf_io_cancel(req->io, chain->next), -EBUSY);
	CHECK_EQ(fragbuf_io_cancel(req->io, &send), -EBUSY);
	CHECK_EQ(fragbuf_io_cancel(req->io, NULL), -EBUSY);

	/* Of two I/Os in one chain, the post has stopped before both. */
	head = MUST(fragbuf_io_prep_reg(other->io, chain));
	CHECK_EQ(fragbuf_io_cancel(other->io, chain), -EBUSY);
	CHECK_OK(fragbuf_io_cancel(req->io, head));
	CHECK_OK(fragbuf_io_cancel(other->io, head));

	req = mapped_islands(NULL, 1);
	open_keys(req, DMA_TO_DEVICE, ISLAND_LEN);
	CHECK_EQ(fragbuf_io_cancel(req->io, fragbuf_io_prep_inv(req->io, NULL, 1)), -EBUSY);
}

struct async {
	struct fragbuf_io *io;
	bool free;
	int result;
	atomic_t calls;
};

static void aborted(void *ctx, int err)
{
	struct async *async = ctx;

	might_sleep();
	async->result = err ?: async->free ? fragbuf_io_free(async->io) : 0;
	/* The result comes first. */
	smp_mb__before_atomic();
	atomic_inc(&async->calls);
}

static int abort_errand(void *async)
{
	return fragbuf_io_abort_async(((struct async *)async)->io, aborted, async);
}

static void wait_for_abort(void *async)
{
	while (!atomic_read(&((struct async *)async)->calls))
		schedule_timeout_idle(1);
}

static struct async *start_abort(struct test_io *req, bool free)
{
	struct async *async = (struct async *)scratch(sizeof(*async));

	async->io = req->io;
	async->free = free;
	CHECK_OK(in_interrupt_do(true, abort_errand, async));
	if (free)
		forget(req->io);
	return keep(async, wait_for_abort);
}

static int join_abort(struct async *async)
{
	EVENTUALLY(atomic_read(&async->calls));
	usage();
	CHECK_EQ(atomic_read(&async->calls), 1);
	return async->result;
}

static void worker_aborts(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = area->size);
	u8 *data = random_data(area->size), *got = scratch(area->size);

	CHECK_OK(join_abort(start_abort(req, false)));
	fill_destination(req, area);
	CHECK_OK(join_abort(start_abort(req, false)));
	CHECK(!usage().pinned_pages);

	fill_destination(req, area);
	start_request(req, DMA_FROM_DEVICE, area->size);
	remote_move(req, 0, data, area->size, true);
	CHECK_OK(join_abort(start_abort(req, true)));
	check_keys_dead(req);
	area_get(area, KIND_IOVEC, 0, got, area->size);
	CHECK_BYTES(got, data, area->size);
}

static void io_is_busy_until_then(void)
{
	struct test_io *req = mapped_islands(NULL, 1);
	struct fragbuf_io *io = req->io;
	struct async *async;
	struct ib_sge sge;
	struct ib_wc wc = { .wc_flags = IB_WC_WITH_INVALIDATE };
	void *stall;
	u32 nr = 1;

	open_keys(req, DMA_TO_DEVICE, ISLAND_LEN);
	env.adapter->stall_dereg = true;
	async = start_abort(req, false);
	stall = stall_deregs(env.adapter);

	CHECK_EQ(abort_errand(async), -EBUSY);
	CHECK_EQ(fragbuf_io_abort(io), -EBUSY);
	CHECK_EQ(fragbuf_io_free(io), -EBUSY);
	CHECK_EQ(fragbuf_io_finish(io, NULL), -EBUSY);
	CHECK_EQ(fragbuf_io_cancel(io, NULL), -EBUSY);
	CHECK_EQ(fragbuf_io_map(io, DMA_TO_DEVICE), -EBUSY);
	CHECK_EQ(fragbuf_io_sges(io, 0, 1, &sge, &nr), -EBUSY);
	CHECK_EQ(fragbuf_io_key_sge(io, 0, &sge), -EBUSY);
	CHECK_ERR(fragbuf_io_prep_reg(io, NULL), -EBUSY);
	CHECK_ERR(fragbuf_io_prep_inv(io, NULL, 1), -EBUSY);
	wc.ex.invalidate_rkey = req->segs[0].rkey;
	CHECK(!fragbuf_io_invalidated_by(io, &wc));
	CHECK(!atomic_read(&async->calls));

	drop(stall);
	CHECK_OK(join_abort(async));
	check_empty(req);
}

static void worker_reports_a_refusal(void)
{
	struct test_io *req = mapped_islands(NULL, 1);
	void *refusal;

	open_keys(req, DMA_TO_DEVICE, ISLAND_LEN);
	refusal = refuse_deregs(env.adapter);
	CHECK_EQ(join_abort(start_abort(req, false)), -EBUSY);
	drop(refusal);
	CHECK_OK(join_abort(start_abort(req, false)));
	check_keys_dead(req);
}

static void locked_page_holds_up_no_other_abort(void)
{
	struct area *areas[] = { new_area(PAGE_SIZE), new_area(PAGE_SIZE) };
	struct page *page = user_page(areas[0]->user);
	struct async *aborts[2];
	struct test_io *reqs[2];
	int i;

	for (i = 0; i < 2; i++) {
		reqs[i] = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
		fill_destination(reqs[i], areas[i]);
		start_request(reqs[i], DMA_FROM_DEVICE, PAGE_SIZE);
	}
	lock_page(page);
	ClearPageDirty(page);
	for (i = 0; i < 2; i++)
		aborts[i] = start_abort(reqs[i], false);
	/* Kept last, so that a failed check unlocks it before it waits for an abort. */
	keep(page, unlock_kept_page);
	EVENTUALLY(atomic_read(&aborts[1]->calls));

	drop(page);
	CHECK_OK(join_abort(aborts[0]));
	CHECK(PageDirty(page) && !usage().pinned_pages);
}

const struct test_case io_giving_up_cases[] = {
	CASE(cancel_at_each_step, ON_ADAPTER),
	CASE(cancel_refuses_a_posted_key, ON_ADAPTER),
	CASE(worker_aborts, ON_ANY),
	CASE(io_is_busy_until_then, ON_ADAPTER),
	CASE(worker_reports_a_refusal, ON_ADAPTER),
	CASE(locked_page_holds_up_no_other_abort, ON_ADAPTER),
	{}
};
