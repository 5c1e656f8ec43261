// SPDX-License-Identifier: GPL-2.0
/* No key outlives its memory or its PD, whatever the client forgets. */
#include "periods.h"
#include "request.h"

#define SIZE	256

/* What a peer remembers of a key. */
static struct fragbuf_seg seg_of(const struct fragbuf_mr *mr)
{
	return (struct fragbuf_seg){ .addr = fragbuf_mr_iova(mr), .rkey = fragbuf_mr_rkey(mr) };
}

/* A discarded key dies in the background, and nothing could keep the memory until then. */
static void no_pooled_remote_key_on_a_wrap(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, SIZE, 0);
	struct kvec kvec = { .iov_base = scratch(SIZE), .iov_len = SIZE };
	struct iov_iter iter;
	int way;

	for (way = 0; way < 4; way++) {
		int access = way & 1 ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_READ;
		struct fragbuf_mr *mr;
		struct fragbuf_seg seg;
		struct fragbuf *buf;

		iov_iter_kvec(&iter, way & 1 ? READ : WRITE, &kvec, 1, SIZE);
		buf = new_wrap(env.pd, &iter);
		if (way & 2)
			buf = new_slice(buf, 0, SIZE);
		mr = try_pool_mr(pool, buf, access, GFP_KERNEL);
		fragbuf_mr_put(mr);
		CHECK_ERR(mr, -EINVAL);
		put_mr(pool_mr(pool, buf, way & 1 ? IB_ACCESS_LOCAL_WRITE : 0));

		/* A key of its own is dead before the memory goes back. */
		mr = live_mr(buf, 0, SIZE, access);
		seg = seg_of(mr);
		drop_after(kvec.iov_base);
		CHECK_EQ(remote_touch(&seg, 0, way & 1), -EIO);
	}
}

enum ending {
	NEVER_POSTED, BY_LOCAL_INV, BY_THE_PEER,
	/* These leave it valid. */
	FORGOTTEN, ANOTHER_KEY, POSTED_AGAIN, INV_NOT_POSTED, INV_FLUSHED, REARMED_TOO_SOON,
	COMPLETION_WITHOUT_INV, NR_ENDINGS
};

static void end_by(struct fragbuf_mr *mr, enum ending ending)
{
	struct ib_wc wc = { .opcode = IB_WC_RECV, .wc_flags = IB_WC_WITH_INVALIDATE };
	const struct ib_wc flushed = { .opcode = IB_WC_LOCAL_INV, .status = IB_WC_WR_FLUSH_ERR };
	struct ib_send_wr unposted;

	if (ending != NEVER_POSTED)
		CHECK_OK(post_reg(mr));
	if (ending == BY_LOCAL_INV) {
		CHECK_EQ(post_inv(mr), has_local_inv() ? 0 : -EIO);
		CHECK_EQ(fragbuf_mr_invalidated_by(mr, &inv_completion), has_local_inv());
	}
	if (ending == INV_NOT_POSTED || ending == INV_FLUSHED || ending == REARMED_TOO_SOON)
		CHECK_OK(fragbuf_mr_prep_inv(mr, &unposted));
	if (ending == INV_FLUSHED)
		CHECK(!fragbuf_mr_invalidated_by(mr, &flushed));
	if (ending == REARMED_TOO_SOON)
		fragbuf_mr_rearm(mr);
	if (ending == COMPLETION_WITHOUT_INV)
		CHECK(!fragbuf_mr_invalidated_by(mr, &inv_completion));
	if (ending == BY_THE_PEER || ending == POSTED_AGAIN) {
		remote_reply(fragbuf_mr_rkey(mr), &wc);
		CHECK(fragbuf_mr_invalidated_by(mr, &wc));
	}
	if (ending == POSTED_AGAIN) {
		fragbuf_mr_rearm(mr);
		CHECK_OK(post_reg(mr));
	}
	if (ending == ANOTHER_KEY) {
		wc.ex.invalidate_rkey = fragbuf_mr_rkey(mr) ^ 1;
		CHECK(!fragbuf_mr_invalidated_by(mr, &wc));
	}
}

static void put_recycles_no_valid_key(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = SIZE, .min = 1, .max = 1);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, SIZE, 0);
	enum ending ending;

	for (ending = 0; ending < NR_ENDINGS; ending++) {
		bool valid = ending >= FORGOTTEN || (ending == BY_LOCAL_INV && !has_local_inv());
		int deregs = atomic_read(&env.adapter->deregs_begun);
		struct fragbuf *buf = pool_buf(pool);
		struct fragbuf_mr *mr = pool_mr(mrs, buf, ANY_ACCESS);
		struct fragbuf_seg seg;
		void *stall;

		end_by(mr, ending);
		seg = seg_of(mr);
		stall = stall_deregs(env.adapter);
		put_mr(mr);
		drop(buf);

		/* The next user gets the buffer once the key is dead, and no sooner. */
		buf = fragbuf_pool_get(pool, env.pd, GFP_NOWAIT);
		fragbuf_free(buf);
		CHECK_ERR(buf, valid ? -EAGAIN : 0);
		drop(stall);
		drop(pool_buf(pool));
		CHECK_EQ(remote_touch(&seg, 0, true), -EIO);
		CHECK_OK(fragbuf_mr_pool_flush(mrs));
		CHECK_EQ(atomic_read(&env.adapter->deregs_begun) - deregs, valid);
	}
}

static void failed_post_of_a_local_inv(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, SIZE, 0);
	struct fragbuf_mr *mr = pool_mr(mrs, NEW_BUF(.size = SIZE), ANY_ACCESS);
	struct fragbuf_seg seg = seg_of(mr);

	end_by(mr, INV_NOT_POSTED);
	put_mr(mr);
	CHECK_OK(fragbuf_mr_pool_flush(mrs));
	CHECK_EQ(remote_touch(&seg, 0, true), -EIO);
}

/* On hfi1 and qib, a LOCAL_INV does not stop a WRITE that has begun. A reply comes behind it. */
static void write_outlives_no_io(void)
{
	bool outlives = env.adapter->profile->write_outlives_inv;
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	int err;

	add_islands(req, set, 1);
	start_request(req, DMA_FROM_DEVICE, ISLAND_LEN);
	end_request(req);
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), 0);

	add_islands(req, set, 1);
	start_request(req, DMA_FROM_DEVICE, ISLAND_LEN);
	CHECK_OK(adapter_begin_write(env.adapter, req->segs[0].rkey));
	run_chain(fragbuf_io_prep_inv(req->io, NULL, 1), NULL, IB_WR_LOCAL_INV);
	err = fragbuf_io_finish(req->io, &inv_completion);
	if (err)
		CHECK_OK(fragbuf_io_abort(req->io));
	CHECK_EQ(adapter_finish_write(env.adapter, random_data(8), 8), -EIO);
	CHECK_EQ(err, outlives ? -EBUSY : 0);
}

static void write_outlives_no_pooled_mr(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, SIZE, 0);
	struct fragbuf *buf = NEW_BUF(.size = SIZE);
	struct fragbuf_mr *mr = pool_mr(mrs, buf, ANY_ACCESS);
	bool ended;

	CHECK_OK(post_reg(mr));
	CHECK_OK(adapter_begin_write(env.adapter, fragbuf_mr_rkey(mr)));
	CHECK_OK(post_inv(mr));
	ended = fragbuf_mr_invalidated_by(mr, &inv_completion);
	put_mr(mr);
	CHECK_OK(fragbuf_mr_pool_flush(mrs));
	CHECK_EQ(adapter_finish_write(env.adapter, random_data(8), 8), -EIO);
	CHECK_EQ(ended, !env.adapter->profile->write_outlives_inv);

	/* After a reply, the MR is reused. */
	mr = pool_mr(mrs, buf, ANY_ACCESS);
	CHECK_OK(post_reg(mr));
	end_key(mr);
	put_mr(mr);
	CHECK_OK(fragbuf_mr_pool_flush(mrs));
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), !ended);
}

static int finish_by(struct test_io *req, enum ib_wc_opcode opcode, u64 wr_id)
{
	const struct ib_wc wc = { .wr_id = wr_id, .opcode = opcode };

	return fragbuf_io_finish(req->io, &wc);
}

static void finish_knows_its_completion(void)
{
	struct test_io *req = mapped_islands(NULL, 2);
	struct ib_send_wr *chain, next = {};

	open_keys(req, DMA_TO_DEVICE, 2 * ISLAND_LEN);
	chain = fragbuf_io_prep_inv(req->io, NULL, 7);
	CHECK_EQ(finish_by(req, IB_WC_RECV, 7), -EBUSY);
	CHECK_EQ(finish_by(req, IB_WC_SEND, 7), -EBUSY);
	CHECK_EQ(finish_by(req, IB_WC_LOCAL_INV, 8), -EBUSY);
	run_chain(chain, NULL, IB_WR_LOCAL_INV);
	CHECK_OK(finish_by(req, IB_WC_LOCAL_INV, 7));

	/* A reply says nothing of how far the send queue has come. */
	req = mapped_islands(NULL, 2);
	open_keys(req, DMA_TO_DEVICE, 2 * ISLAND_LEN);
	chain = fragbuf_io_prep_inv(req->io, &next, 0);
	CHECK_EQ(finish_by(req, IB_WC_RECV, 0), -EBUSY);
	CHECK_EQ(finish_by(req, IB_WC_RECV_RDMA_WITH_IMM, 0), -EBUSY);
	run_chain(chain, &next, IB_WR_LOCAL_INV);
	CHECK_OK(finish_by(req, IB_WC_SEND, 9));
}

enum io_stage { UNPOSTED, POSTED, FINISHED, ABORTED, NR_STAGES };

/* The client's next call is ib_dealloc_pd(). */
static void io_is_freed_after_its_pool(void)
{
	enum io_stage stage;

	env.adapter->dereg_ms = 10;
	for (stage = 0; stage < NR_STAGES; stage++) {
		struct test_io *req = mapped_islands(NULL, 2);

		CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), 2 * ISLAND_LEN);
		if (stage != UNPOSTED)
			run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR);
		drop(req->mrs);
		if (stage == FINISHED)
			end_request(req);
		if (stage == ABORTED)
			CHECK_OK(fragbuf_io_abort(req->io));
		drop(req->io);
		CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 0);
	}
}

/*
 * qedr writes to an MR when it polls past the REG_MR, an unsignaled one too. A peer's invalidate
 * comes through the other queue, and does not show that this has happened.
 */
static void mr_ended_by_the_peer_stays(void)
{
	struct removable *second = move_to_removable(env.adapter->profile);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, PAGE_SIZE, 0);
	struct test_io *req = mapped_islands(mrs, 2);
	struct fragbuf_mr *mr;
	struct ib_wc wc;
	u32 i;

	CHECK_OK(fragbuf_mr_pool_set_max(mrs, 3));
	mr = pool_mr(mrs, NEW_BUF(.size = SIZE), ANY_ACCESS);
	open_keys(req, DMA_TO_DEVICE, 2 * ISLAND_LEN);
	for (i = 0; i < req->nr; i++) {
		remote_reply(req->segs[i].rkey, &wc);
		CHECK(fragbuf_io_invalidated_by(req->io, &wc));
	}
	CHECK_OK(fragbuf_io_finish(req->io, NULL));
	end_by(mr, BY_THE_PEER);
	put_mr(mr);

	for (i = 0; i < 3; i++)
		end_mr_period(mrs);
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 3);
	CHECK_OK(fragbuf_mr_pool_set_max(mrs, 1));
	CHECK_OK(fragbuf_mr_pool_flush(mrs));
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 3);

	/* The client has yet to hear of the removal, and to drain its QP. */
	start_removal(second);
	check_job_waits(second->removal);
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 3);
	drop(mrs);
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 0);
}

const struct test_case mr_lifetime_cases[] = {
	CASE(no_pooled_remote_key_on_a_wrap, ON_ADAPTER),
	CASE(put_recycles_no_valid_key, ON_ADAPTER, "hns"),
	CASE(failed_post_of_a_local_inv, ON_ADAPTER),
	CASE(write_outlives_no_io, ON_ADAPTER, "hfi1"),
	CASE(write_outlives_no_pooled_mr, ON_ADAPTER, "hfi1"),
	CASE(finish_knows_its_completion, ON_ADAPTER),
	CASE(io_is_freed_after_its_pool, ON_ADAPTER),
	CASE(mr_ended_by_the_peer_stays, 0, "qedr"),
	{}
};
