// SPDX-License-Identifier: GPL-2.0
/* Registration: ranges, access, keys and stale bytes. */
#include "files.h"
#include "helpers.h"

static struct fragbuf_mr *try_register(struct fragbuf *buf, size_t offset, size_t len, int access)
{
	return fragbuf_register(buf, offset, len, access, GFP_KERNEL);
}

/* The peer reads all of the range, and writes it. */
static void check_range(struct fragbuf *buf, size_t offset, size_t len)
{
	size_t size = fragbuf_size(buf);
	u8 *data = fill_random(buf, size), *got = scratch(len);
	struct fragbuf_mr *mr = live_mr(buf, offset, len, ANY_ACCESS);

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(peer_read(mr, 0, got, len));
	CHECK_BYTES(got, data + offset, len);
	randomize(data + offset, len);
	CHECK_OK(peer_write(mr, 0, data + offset, len));
	CHECK_OK(fragbuf_received(buf, size));
	CHECK_MESSAGE(buf, data, size);
	drop(mr);
}

static void whole_range(void)
{
	size_t page = PAGE_SIZE;

	check_range(NEW_BUF(.size = 16 * page, .frag_size = min_t(size_t, 4 * page, SZ_64K)),
		    0, 16 * page);
	check_range(NEW_BUF(.size = 8192, .frag_size = 8192), 0, 8192);
	check_range(NEW_BUF(.size = 2 * page + 30, .frag_size = page), 0, 2 * page + 30);
	check_range(NEW_BUF(.size = 4 * page, .frag_size = page), page - 1, 2 * page + 2);
	check_range(NEW_BUF(.size = 4 * page, .frag_size = page), 4 * page - 1, 1);
	check_range(NEW_BUF(.size = 4 * page, .headroom = 100), 0, 4 * page);
}

static void gaps(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 12000, .frag_size = 6000);
	bool bridged = fragbuf_has_sg_gaps(env.dev);

	CHECK_EQ(fragbuf_reg_max_len(buf, 0), bridged ? 12000 : 6000);
	CHECK_EQ(fragbuf_reg_max_len(buf, 6001), 5999);
	CHECK_EQ(fragbuf_reg_max_len(buf, 12000), 0);
	if (bridged)
		check_range(buf, 0, 12000);
	else
		CHECK_ERR(try_register(buf, 0, 6001, 0), -EMSGSIZE);
	check_range(buf, 100, 5900);
}

static enum ib_mr_type type_of(struct fragbuf *buf)
{
	struct ib_reg_wr wr;

	fragbuf_mr_prep_reg(kept_mr(try_register(buf, 0, fragbuf_size(buf), 0)), &wr);
	return wr.mr->type;
}

static void gaps_only_when_needed(void)
{
	CHECK_EQ(type_of(NEW_BUF(.size = 12000, .frag_size = 6000)), IB_MR_TYPE_SG_GAPS);
	CHECK_EQ(type_of(NEW_BUF(.size = 3 * PAGE_SIZE - 1, .frag_size = PAGE_SIZE)),
		 IB_MR_TYPE_MEM_REG);
}

static void page_limit(void)
{
	size_t limit = env.dev->attrs.max_fast_reg_page_list_len * PAGE_SIZE;
	struct fragbuf *buf = NEW_BUF(.size = limit + PAGE_SIZE);

	CHECK_EQ(fragbuf_reg_max_len(buf, 0), limit);
	CHECK_EQ(fragbuf_reg_max_len(buf, 10), limit - 10);
	CHECK_ERR(try_register(buf, 0, limit + 1, 0), -EMSGSIZE);
	CHECK_ERR(try_register(buf, 10, limit - 9, 0), -EMSGSIZE);
	live_mr(buf, 0, limit, 0);
	live_mr(buf, 10, limit - 10, 0);
}

static void no_fast_registration(void)
{
	struct fragbuf_mr_pool_attr attr = { .count = 1, .max_len = 1 };
	struct fragbuf *buf = NEW_BUF(.size = 100);

	CHECK_ERR(try_register(buf, 0, 100, 0), -EOPNOTSUPP);
	CHECK_EQ(fragbuf_reg_max_len(buf, 0), 0);
	CHECK_ERR(fragbuf_mr_pool_create(env.pd, &attr), -EOPNOTSUPP);
}

static void driver_maps_short(void)
{
	struct fragbuf *pages = NEW_BUF(.size = 4 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	struct fragbuf *odd = NEW_BUF(.size = 12000, .frag_size = 6000);

	/* Pages that happen to be adjacent would otherwise take fewer entries. */
	set_large_pages("off");
	env.adapter->missing_entries = 1;
	CHECK_ERR(try_register(odd, 0, 12000, 0), -EIO);
	CHECK(IS_ERR(try_register(pages, 0, 4 * PAGE_SIZE, 0)));
	env.adapter->missing_entries = 0;
	env.adapter->missing_bytes = 1;
	CHECK_ERR(try_register(pages, 0, 4 * PAGE_SIZE, 0), -EIO);
	env.adapter->missing_bytes = 0;
	check_range(pages, 0, 4 * PAGE_SIZE);
}

static void bad_requests(void)
{
	struct fragbuf *out = NEW_BUF(.size = 100, .dir = DMA_TO_DEVICE);
	struct fragbuf *in = NEW_BUF(.size = 100, .dir = DMA_FROM_DEVICE);

	CHECK_ERR(try_register(out, 0, 0, 0), -EINVAL);
	CHECK_ERR(try_register(out, 1, 100, 0), -EINVAL);
	CHECK_ERR(try_register(out, SIZE_MAX, 2, 0), -EINVAL);
	CHECK_ERR(try_register(out, 0, 100, IB_ACCESS_LOCAL_WRITE), -EINVAL);
	CHECK_ERR(try_register(out, 0, 100, IB_ACCESS_REMOTE_WRITE), -EINVAL);
	CHECK_ERR(try_register(in, 0, 100, IB_ACCESS_REMOTE_READ), -EINVAL);
	CHECK_ERR(try_register(in, 0, 100, IB_ACCESS_REMOTE_ATOMIC), -EINVAL);
	CHECK_ERR(try_register(in, 0, 100, IB_ACCESS_MW_BIND), -EINVAL);
	CHECK_ERR(fragbuf_register(in, 0, 100, 0, GFP_ATOMIC), -EINVAL);
}

static void work_requests(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 100);
	struct fragbuf_mr *mr = kept_mr(try_register(buf, 0, 100, IB_ACCESS_REMOTE_WRITE));
	struct ib_cqe cqe;
	struct ib_send_wr inv = { .next = &inv, .wr_cqe = &cqe, .send_flags = 5, .num_sge = 9 };
	struct ib_reg_wr reg = { inv };
	u32 rkey = fragbuf_mr_rkey(mr);

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(fragbuf_mr_prep_reg(mr, &reg));
	CHECK_OK(fragbuf_mr_prep_reg(mr, &reg));
	CHECK_OK(fragbuf_mr_prep_inv(mr, &inv));
	CHECK(reg.wr.next == &inv && reg.wr.wr_cqe == &cqe && reg.wr.send_flags == 5);
	CHECK(inv.next == &inv && inv.wr_cqe == &cqe && inv.send_flags == 5);
	CHECK(reg.wr.opcode == IB_WR_REG_MR && !reg.wr.num_sge && reg.key == rkey);
	CHECK(inv.opcode == IB_WR_LOCAL_INV && !inv.num_sge && inv.ex.invalidate_rkey == rkey);
	CHECK_EQ(reg.access, IB_ACCESS_REMOTE_WRITE | IB_ACCESS_LOCAL_WRITE);
	CHECK(reg.mr->length == 100 && reg.mr->iova == fragbuf_mr_iova(mr));
	CHECK_EQ(fragbuf_mr_lkey(mr), reg.mr->lkey);

	fragbuf_mr_prep_reg(kept_mr(try_register(buf, 0, 100, IB_ACCESS_REMOTE_READ)), &reg);
	CHECK_EQ(reg.access, IB_ACCESS_REMOTE_READ);
}

static void each_key_has_its_own_reach(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 2 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	u8 *data = fill_random(buf, 2 * PAGE_SIZE), got[10];
	struct fragbuf_mr *readable = live_mr(buf, 100, 1000, IB_ACCESS_REMOTE_READ);
	struct fragbuf_mr *writable = live_mr(buf, 500, PAGE_SIZE, IB_ACCESS_REMOTE_WRITE);

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_EQ(peer_write(readable, 0, got, 1), -EIO);
	CHECK_EQ(peer_read(writable, 0, got, 1), -EIO);
	CHECK_EQ(peer_read(readable, -1, got, 1), -EIO);
	CHECK_EQ(peer_write(writable, PAGE_SIZE, got, 1), -EIO);

	randomize(data + 500, 10);
	CHECK_OK(peer_write(writable, 0, data + 500, 10));
	CHECK_OK(peer_read(readable, 400, got, 10));
	CHECK_BYTES(got, data + 500, 10);
	CHECK_OK(fragbuf_received(buf, 2 * PAGE_SIZE));
	CHECK_MESSAGE(buf, data, 2 * PAGE_SIZE);
}

static void invalidate_and_rearm(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 100), *note = NEW_BUF(.size = 8);
	u8 *data = fill_random(buf, 100), *got = scratch(100);
	struct fragbuf_mr *mr = live_mr(buf, 0, 100, IB_ACCESS_REMOTE_READ);
	u32 first = fragbuf_mr_rkey(mr);
	struct ib_recv_wr recv = {};
	struct ib_wc wc;

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(peer_read(mr, 0, got, 100));
	CHECK_OK(post_inv(mr));
	CHECK_EQ(fragbuf_mr_rkey(mr), first);
	CHECK_EQ(peer_read(mr, 0, got, 100), -EIO);

	fragbuf_mr_rearm(mr);
	CHECK(fragbuf_mr_rkey(mr) != first);
	CHECK_OK(post_reg(mr));
	memset(got, 0, 100);
	CHECK_OK(peer_read(mr, 0, got, 100));
	CHECK_BYTES(got, data, 100);

	CHECK_OK(fragbuf_prep_recv(note, &recv));
	CHECK_OK(peer()->ops->give(peer(), &recv, data, 8, 0, &wc));
	CHECK(!fragbuf_mr_invalidated_by(mr, &wc));
	CHECK_OK(peer()->ops->give(peer(), &recv, data, 8, fragbuf_mr_rkey(mr), &wc));
	CHECK(fragbuf_mr_invalidated_by(mr, &wc));
	CHECK_EQ(peer_read(mr, 0, got, 100), -EIO);

	fragbuf_mr_rearm(mr);
	CHECK_OK(post_reg(mr));
	CHECK_OK(peer_read(mr, 0, got, 100));
	/* The bits that a re-arm changes are not checked by siw. */
	if (env.dev->ops.driver_id != RDMA_DRIVER_SIW)
		CHECK_EQ(peer()->ops->access(peer(), first, fragbuf_mr_iova(mr), got, 1, false),
			 -EIO);
}

static void one_sge(void)
{
	size_t size = mr_bytes(100);
	struct fragbuf *buf = NEW_BUF(.size = size, .frag_size = PAGE_SIZE);
	struct fragbuf_mr *mr = live_mr(buf, 0, size - 5, IB_ACCESS_LOCAL_WRITE);
	u8 *data = fill_random(buf, size);
	struct ib_send_wr send = {};
	struct ib_recv_wr recv = {};
	struct ib_wc wc;

	CHECK_EQ(fragbuf_mr_prep_send(mr, &send), -EMSGSIZE);
	CHECK_EQ(fragbuf_mr_prep_remote(mr), -EINVAL);
	CHECK_EQ(fragbuf_mr_prep_recv(live_mr(buf, 0, 10, 0), &recv), -EINVAL);
	CHECK_EQ(fragbuf_mr_prep_recv(live_mr(buf, 1, 10, IB_ACCESS_LOCAL_WRITE), &recv), -EINVAL);

	CHECK_OK(fragbuf_set_len(buf, size - 9));
	CHECK_OK(fragbuf_mr_prep_send(mr, &send));
	CHECK_EQ(send.num_sge, 1);
	CHECK_EQ(fragbuf_mr_prep_send(mr, &send), -EBUSY);
	CHECK_TAKEN(&send, data, size - 9);
	fragbuf_sent(buf);

	CHECK_OK(fragbuf_mr_prep_recv(mr, &recv));
	CHECK(recv.num_sge == 1 && recv.sg_list->length == size - 5);
	randomize(data, size);
	CHECK_OK(peer()->ops->give(peer(), &recv, data, size - 7, 0, &wc));
	CHECK_OK(fragbuf_received(buf, wc.byte_len));
	CHECK_MESSAGE(buf, data, size - 7);

	CHECK_OK(fragbuf_reset(buf));
	CHECK_OK(fragbuf_mr_prep_send(mr, &send));
	CHECK_EQ(send.num_sge, 0);
}

static void free_while_registered(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf *buf = NEW_BUF(.size = 5000, .backing = &memory->backing);
	u8 *data = fill_random(buf, 5000), *got = scratch(5000);
	struct fragbuf_mr *first = live_mr(buf, 0, 5000, IB_ACCESS_REMOTE_READ);
	struct fragbuf_mr *second = live_mr(buf, 0, 5000, IB_ACCESS_REMOTE_READ);

	CHECK_OK(fragbuf_prep_remote(buf));
	drop(buf);
	drop(first);
	CHECK(atomic_read(&memory->live));
	CHECK_OK(peer_read(second, 0, got, 5000));
	CHECK_BYTES(got, data, 5000);
	drop(second);
	CHECK_EQ(atomic_read(&memory->live), 0);
}

static void no_stale_bytes(void)
{
	struct fragbuf_attr attr = {
		.size		= 3 * PAGE_SIZE,
		.frag_size	= recv_frag_size(3 * PAGE_SIZE, PAGE_SIZE),
		.backing	= &new_backing(NULL)->backing,
	};
	u8 *want = scratch(attr.size), *got = scratch(attr.size);
	struct ib_recv_wr recv;
	struct fragbuf_mr *mr;
	struct fragbuf *buf;

	/* A peer sees no old bytes through an rkey, from the moment that it exists. */
	buf = kept_buf(try_alloc(&attr));
	randomize(want, 100);
	CHECK_EQ(fill_from(buf, want, 100), 100);
	CHECK_OK(peer_read(live_mr(buf, 0, attr.size, IB_ACCESS_REMOTE_READ), 0, got, attr.size));
	CHECK_BYTES(got, want, attr.size);

	/* A length that the peer claims falsely shows none, within its range or beyond. */
	attr.dir = DMA_FROM_DEVICE;
	buf = kept_buf(try_alloc(&attr));
	mr = live_mr(buf, 0, PAGE_SIZE, IB_ACCESS_REMOTE_WRITE);
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	CHECK_OK(peer_write(mr, 0, want, 100));
	CHECK_OK(fragbuf_received(buf, attr.size));
	CHECK_MESSAGE(buf, want, attr.size);

	/* Nor do any show to a peer that uses no MR. */
	buf = kept_buf(try_alloc(&attr));
	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(fragbuf_received(buf, attr.size));
	CHECK_MESSAGE(buf, NULL, attr.size);

	/* Zeroing never races with the device. */
	buf = kept_buf(try_alloc(&attr));
	CHECK_OK(fragbuf_set_len(buf, 100));
	CHECK_OK(fragbuf_prep_recv(buf, &recv));
	CHECK_ERR(try_register(buf, 0, 101, IB_ACCESS_REMOTE_WRITE), -EBUSY);
	live_mr(buf, 0, 100, IB_ACCESS_REMOTE_WRITE);
	live_mr(buf, 0, 101, IB_ACCESS_LOCAL_WRITE);
}

static void trusted_peer(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 100, .flags = FRAGBUF_TRUSTED_PEER,
				      .backing = &new_backing(NULL)->backing);
	u8 got[100];

	CHECK_OK(peer_read(live_mr(buf, 0, 100, IB_ACCESS_REMOTE_READ), 0, got, 100));
	CHECK(!memchr_inv(got, 0x5a, 100));
}

static void driver_is_bound_by_gfp(void)
{
	static const gfp_t masks[] = { GFP_KERNEL, GFP_NOFS, GFP_NOIO };
	static const unsigned int scopes[] = { 0, PF_MEMALLOC_NOFS, PF_MEMALLOC_NOIO };
	struct fragbuf *buf = NEW_BUF(.size = 100);
	struct ib_reg_wr wr;
	int i;

	for (i = 0; i < ARRAY_SIZE(masks); i++) {
		fragbuf_mr_prep_reg(kept_mr(fragbuf_register(buf, 0, 100, 0, masks[i])), &wr);
		CHECK_EQ(to_adapter_mr(wr.mr)->alloc_flags, scopes[i]);
		CHECK(!(current->flags & (PF_MEMALLOC_NOFS | PF_MEMALLOC_NOIO)));
	}
}

static void each_driver_call_fails(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf *buf = NEW_BUF(.size = 100, .backing = &memory->backing);
	struct fragbuf_mr *mr;
	int nth;

	for (nth = 1; nth <= 2; nth++) {
		atomic_set(&env.adapter->fail_mr_call, nth);
		CHECK_ERR(try_register(buf, 0, 100, ANY_ACCESS), -ENOSPC);
		CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 0);
	}

	/* An MR that the driver refuses to deregister keeps its buffer's memory. */
	mr = live_mr(buf, 0, 100, ANY_ACCESS);
	drop(buf);
	atomic_set(&env.adapter->fail_mr_call, 1);
	CHECK_EQ(fragbuf_try_deregister(mr), -ENOSPC);
	CHECK_EQ(atomic_read(&memory->live), 1);

	/* The MR is still the caller's, who may try again. */
	CHECK_EQ(usage().stuck_mrs, 0);
	CHECK_READS(mr, NULL, 100);
	forget(mr);
	CHECK_OK(fragbuf_try_deregister(mr));
	CHECK_EQ(atomic_read(&memory->live), 0);
	CHECK_OK(fragbuf_try_deregister(NULL));
	CHECK_OK(fragbuf_try_deregister(ERR_PTR(-ENOMEM)));
}

const struct test_case buffer_register_cases[] = {
	CASE(whole_range, ON_EVERY),
	CASE(gaps, ON_WIRE | ON_VARIED),
	CASE(gaps_only_when_needed, ON_ADAPTER),
	CASE(page_limit, 0, "bnxt_re"),
	CASE(no_fast_registration, 0, "no-fastreg"),
	CASE(driver_maps_short, ON_ADAPTER),
	CASE(bad_requests, ON_ANY),
	CASE(work_requests, ON_ANY),
	CASE(each_key_has_its_own_reach, ON_ANY),
	CASE(invalidate_and_rearm, ON_ANY),
	CASE(one_sge, ON_WIRE | ON_VARIED),
	CASE(free_while_registered, ON_ANY),
	CASE(no_stale_bytes, ON_WIRE | ON_VARIED),
	CASE(trusted_peer, ON_ANY),
	CASE(driver_is_bound_by_gfp, ON_ADAPTER),
	CASE(each_driver_call_fails, ON_ADAPTER),
	{}
};
