// SPDX-License-Identifier: GPL-2.0
/* This side's own SEND and READ through an I/O's keys. */
#include "request.h"

/* hfi1 counts a local SGE from the address that was mapped, and pvrdma has an lkey apart. */
static void send_and_read_through_a_key(void)
{
	const size_t start = 256, len = 2 * PAGE_SIZE;
	struct page_set *set = new_page_set(start + len, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	u8 *want = set->want + start;
	struct ib_sge sge;
	u32 i;

	add_bytes(req, set, start, len);
	start_request(req, DMA_BIDIRECTIONAL, len);
	for (i = 0; i < req->nr; want += req->segs[i++].len) {
		struct ib_rdma_wr wr = { .wr = { .sg_list = &sge, .num_sge = 1 } };

		CHECK_OK(fragbuf_io_key_sge(req->io, i, &sge));
		CHECK_TAKEN(&wr.wr, want, req->segs[i].len);
		randomize(want, sge.length);
		CHECK_OK(peer()->ops->serve(peer(), &wr, want, sge.length));
	}
	end_request(req);
	CHECK_PAGES(set);
}

/* On irdma, cxgb4 and bnxt_re a LOCAL_INV can overtake the SEND or WRITE ahead of it. */
static void no_invalidation_follows_the_callers_request(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	struct ib_sge sge;
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	struct ib_send_wr next = { .opcode = IB_WR_SEND };
	const struct ib_wc sent = { .opcode = IB_WC_SEND };
	u8 *got = scratch(ISLAND_LEN);

	add_islands(req, set, 1);
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), ISLAND_LEN);
	CHECK_OK(fragbuf_io_key_sge(req->io, 0, &sge));
	CHECK_EQ(adapter_post_chain(peer(), MUST(fragbuf_io_prep_reg(req->io, &send)), got),
		 ISLAND_LEN);
	CHECK_BYTES(got, set->want + ISLAND_AT(0), ISLAND_LEN);
	CHECK_OK(adapter_post_chain(peer(), MUST(fragbuf_io_prep_inv(req->io, &next, 0)), got));
	CHECK_OK(fragbuf_io_finish(req->io, &sent));
	check_keys_dead(req);

	/* One post for it all, as is usual on other adapters, loses the message here. */
	add_islands(req, set, 1);
	start_request(req, DMA_TO_DEVICE, ISLAND_LEN);
	CHECK_OK(fragbuf_io_key_sge(req->io, 0, &sge));
	send.next = MUST(fragbuf_io_prep_inv(req->io, NULL, 1));
	CHECK_EQ(adapter_post_chain(peer(), &send, got),
		 env.adapter->profile->inv_overtakes ? -EIO : ISLAND_LEN);
}

static void only_while_there_is_such_a_key(void)
{
	struct test_io *req = mapped_islands(NULL, 2);
	struct ib_sge sge;

	CHECK_EQ(fragbuf_io_key_sge(req->io, 0, &sge), -EINVAL);
	open_keys(req, DMA_TO_DEVICE, 2 * ISLAND_LEN);
	CHECK_OK(fragbuf_io_key_sge(req->io, 1, &sge));
	CHECK_EQ(fragbuf_io_key_sge(req->io, 2, &sge), -EINVAL);
	CHECK_EQ(fragbuf_io_key_sge(req->io, U32_MAX, &sge), -EINVAL);
	MUST(fragbuf_io_prep_inv(req->io, NULL, 1));
	CHECK_EQ(fragbuf_io_key_sge(req->io, 0, &sge), -EBUSY);
}

const struct test_case io_own_use_cases[] = {
	CASE(send_and_read_through_a_key, ON_EVERY),
	CASE(no_invalidation_follows_the_callers_request, ON_ADAPTER, "bnxt_re"),
	CASE(only_while_there_is_such_a_key, ON_ADAPTER),
	{}
};
