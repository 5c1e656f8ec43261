// SPDX-License-Identifier: GPL-2.0
/* Bad timing, slow drivers and awkward sizes. starved.c has what needs a lack of memory. */
#include <linux/delay.h>

#include "helpers.h"
#include "link.h"
#include "region.h"

enum last_call { LAST_FREE, LAST_DISCARD, LAST_FREE_OF_SLICE, NR_LAST_CALLS };

/* Behind swiotlb, an unmapping copies the bounce buffer over the memory. */
static void discard_leaves_wrapped_memory_alone(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, PAGE_SIZE, 0);
	struct region *region = new_region(PAGE_SIZE);
	struct kvec kvec = { .iov_base = page_address(region->pages[0]), .iov_len = PAGE_SIZE };
	u8 *sent = random_data(PAGE_SIZE), *reused = random_data(PAGE_SIZE);
	long mappings = usage().mappings;
	enum last_call last;

	for (last = 0; last < NR_LAST_CALLS; last++) {
		struct fragbuf *wrap, *buf;
		struct fragbuf_mr *mr;
		struct iov_iter iter;
		void *stall;

		iov_iter_kvec(&iter, READ, &kvec, 1, PAGE_SIZE);
		wrap = new_wrap(env.pd, &iter);
		buf = last == LAST_FREE_OF_SLICE ? new_slice(wrap, 0, PAGE_SIZE) : wrap;
		mr = pool_mr(pool, buf, IB_ACCESS_REMOTE_WRITE);
		CHECK_OK(post_reg(mr));
		CHECK_OK(fragbuf_mr_prep_remote(mr));
		CHECK_OK(peer_write(mr, 0, sent, PAGE_SIZE));

		stall = stall_deregs(env.adapter);
		if (last != LAST_DISCARD)
			discard_mr(mr);
		drop(wrap);
		if (last == LAST_FREE_OF_SLICE)
			drop(buf);
		if (last == LAST_DISCARD)
			discard_mr(mr);

		memcpy(kvec.iov_base, reused, PAGE_SIZE);
		drop(stall);
		CHECK_OK(fragbuf_mr_pool_flush(pool));
		CHECK_EQ(usage().mappings, mappings);
		CHECK_BYTES(kvec.iov_base, reused, PAGE_SIZE);
	}
}

static int flush_job(struct job *job)
{
	return fragbuf_mr_pool_flush(job->arg);
}

static void flush_waits_for_dead_keys(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf_mr *mr = pool_mr(pool, NEW_BUF(.size = 64), IB_ACCESS_REMOTE_READ);
	u64 iova = fragbuf_mr_iova(mr);
	u32 rkey = fragbuf_mr_rkey(mr);
	struct job *flush;
	void *stall;
	u8 byte;

	/* An MR that is out is not its business. */
	CHECK_OK(post_reg(mr));
	CHECK_OK(fragbuf_mr_pool_flush(pool));

	env.adapter->stall_dereg = true;
	discard_mr(mr);
	flush = start_job(flush_job, pool, -1);
	/* Kept last, so that a failed check ends the stall before it waits for the job. */
	stall = stall_deregs(env.adapter);
	check_job_waits(flush);
	CHECK_OK(peer()->ops->access(peer(), rkey, iova, &byte, 1, false));

	drop(stall);
	CHECK_OK(join_job(flush));
	CHECK_EQ(peer()->ops->access(peer(), rkey, iova, &byte, 1, false), -EIO);
}

struct crowd {
	struct fragbuf_mr_pool *pool;
	struct completion go;
	struct job *jobs[32];
};

static int flush_with_crowd_job(struct job *job)
{
	struct crowd *crowd = job->arg;

	return wait_for_completion_killable(&crowd->go) ?: fragbuf_mr_pool_flush(crowd->pool);
}

/* Each of them wakes the worker anew, which must not end the wait of those before it. */
static void flushes_at_once_all_wait(void)
{
	struct crowd *crowd = (struct crowd *)scratch(sizeof(*crowd));
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int begun = atomic_read(&env.adapter->deregs_begun), i;
	struct fragbuf_mr *mr;
	void *stall;

	crowd->pool = new_mr_pool(env.pd, 1, 64, 0);
	init_completion(&crowd->go);
	mr = pool_mr(crowd->pool, buf, 0);
	for (i = 0; i < ARRAY_SIZE(crowd->jobs); i++)
		crowd->jobs[i] = start_job(flush_with_crowd_job, crowd, -1);

	stall = stall_deregs(env.adapter);
	discard_mr(mr);
	EVENTUALLY(atomic_read(&env.adapter->deregs_begun) > begun);
	complete_all(&crowd->go);
	msleep(200);
	for (i = 0; i < ARRAY_SIZE(crowd->jobs); i++)
		CHECK(!completion_done(&crowd->jobs[i]->done));

	drop(stall);
	for (i = 0; i < ARRAY_SIZE(crowd->jobs); i++)
		CHECK_OK(join_job(crowd->jobs[i]));
}

struct mr_user {
	struct fragbuf_mr_pool *pool;
	struct fragbuf *buf;
	bool served;
};

/* Holds the MR until the job is dropped. */
static int mr_user_job(struct job *job)
{
	struct mr_user *user = job->arg;
	struct fragbuf_mr *mr = try_pool_mr(user->pool, user->buf, 0, GFP_NOIO);

	WRITE_ONCE(user->served, !IS_ERR(mr));
	while (!READ_ONCE(job->stop))
		schedule_timeout_idle(1);
	fragbuf_mr_put(mr);
	return 0;
}

static void mr_sleepers_are_served_in_turn(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct mr_user *users = (struct mr_user *)scratch(3 * sizeof(*users));
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr = pool_mr(pool, buf, 0);
	struct job *jobs[3];
	int i;

	for (i = 0; i < 3; i++) {
		users[i] = (struct mr_user){ .pool = pool, .buf = NEW_BUF(.size = 64) };
		jobs[i] = start_job(mr_user_job, &users[i], -1);
		check_job_waits(jobs[i]);
	}

	put_mr(mr);
	mr = try_pool_mr(pool, buf, 0, GFP_NOWAIT);
	fragbuf_mr_put(mr);
	CHECK_ERR(mr, -EAGAIN);

	for (i = 0; i < 3; i++) {
		EVENTUALLY(READ_ONCE(users[i].served));
		CHECK(i == 2 || !READ_ONCE(users[i + 1].served));
		drop(jobs[i]);
	}
}

static int put_errand(void *mr)
{
	fragbuf_mr_put(mr);
	return 0;
}

/* The parent is too large to be freed in an interrupt, but its slice and its MR are not. */
static void last_reference_goes_in_a_softirq(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct test_backing *memory = new_backing(NULL);
	long buffers = usage().buffers;
	int by_mr;

	for (by_mr = 0; by_mr < 2; by_mr++) {
		struct fragbuf *parent = NEW_BUF(.size = (FRAGBUF_ATOMIC_FRAGS + 1) * 64,
						 .frag_size = 64, .dir = DMA_TO_DEVICE,
						 .backing = &memory->backing);
		void *last = by_mr ? MUST(fragbuf_mr_pool_get(pool, parent, 0, 64, 0, GFP_KERNEL)) :
				     MUST(fragbuf_slice(parent, 0, 64, GFP_KERNEL));

		drop(parent);
		/* A kernel that checks for sleeping in atomic sections would warn here. */
		CHECK_OK(in_interrupt_do(false, by_mr ? put_errand : free_errand, last));
		CHECK_EQ(usage().buffers, buffers);
		CHECK_EQ(atomic_read(&memory->live), 0);
	}
}

#define NR_SMALL	(16 * PAGE_SIZE / SZ_2K)

/* Fills the bounce buffers up, but for eight times this: a free page, 2 KiB in use, a gap. */
static void leave_odd_bounce_buffers(void)
{
	struct fragbuf **small = (struct fragbuf **)scratch(NR_SMALL * sizeof(*small));
	struct fragbuf *buf;
	size_t size;
	u64 dma;
	int i;

	for (i = 0; i < NR_SMALL; i++)
		small[i] = NEW_BUF(.size = 64);
	for (size = SZ_256K; size >= SZ_2K; size /= 2)
		while (!IS_ERR(buf = TRY_ALLOC(.size = size, .frag_size = size,
					       .dir = DMA_TO_DEVICE)))
			kept_buf(buf);
	for (i = 0; i < NR_SMALL; i++) {
		CHECK_OK(fragbuf_dma_addr(small[i], 0, &dma));
		if ((dma & (2 * PAGE_SIZE - SZ_2K)) != PAGE_SIZE)
			drop(small[i]);
	}
}

static void free_block(void *block)
{
	kfree(block);
}

/* swiotlb puts a mapping that is shorter than a page at any multiple of 2 KiB. */
static void short_tail_registers(void)
{
	u8 *head = keep(MUST(kmalloc(4 * PAGE_SIZE, GFP_KERNEL)), free_block);
	u8 *tail = head + 2 * PAGE_SIZE, *want = random_data(2 * PAGE_SIZE), byte;
	struct kvec kvec[] = {
		{ .iov_base = memcpy(head, want, PAGE_SIZE), .iov_len = PAGE_SIZE },
		{ .iov_base = memcpy(tail, want + PAGE_SIZE, PAGE_SIZE), .iov_len = 1 },
	};
	size_t len = PAGE_SIZE + 1;
	struct fragbuf_mr *mr;
	struct iov_iter iter;
	struct fragbuf *buf;

	leave_odd_bounce_buffers();
	iov_iter_kvec(&iter, WRITE, kvec, 2, len);
	buf = new_wrap(env.pd, &iter);
	mr = live_mr(buf, 0, len, IB_ACCESS_REMOTE_READ);
	CHECK_READS(mr, want, len);
	CHECK_EQ(peer_read(mr, len, &byte, 1), -EIO);
	drop(mr);
	drop(buf);

	iov_iter_kvec(&iter, READ, kvec, 2, len);
	buf = new_wrap(env.pd, &iter);
	mr = live_mr(buf, 0, len, IB_ACCESS_REMOTE_WRITE);
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	/* The tail's neighbours are someone else's, who writes them meanwhile. */
	randomize(want, 2 * PAGE_SIZE);
	memcpy(tail + 1, want + len, PAGE_SIZE - 1);
	CHECK_OK(peer_write(mr, 0, want, len));
	CHECK_EQ(peer_write(mr, len, &byte, 1), -EIO);
	CHECK_OK(fragbuf_received(buf, len));
	drop(mr);
	drop(buf);
	CHECK_BYTES(head, want, PAGE_SIZE);
	CHECK_BYTES(tail, want + PAGE_SIZE, PAGE_SIZE);
}

/* The bulk get cannot be served while the one buffer is held, however long others stand back. */
static void bulk_waiter_stalls_nobody(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 4, .max = 4);
	struct fragbuf *held = pool_buf(pool);
	struct job *bulk = start_waiter(pool, env.pd, 4, GFP_KERNEL);
	int i, slept = 0;

	/* Long enough for it to count as starving. */
	msleep(300);
	for (i = 0; i < 20; i++) {
		unsigned long switches = current->nvcsw;
		struct fragbuf *buf = fragbuf_pool_get(pool, env.pd, GFP_KERNEL);

		slept += current->nvcsw != switches;
		fragbuf_free(MUST(buf));
	}
	if (slept > 5)
		FAIL("%d of 20 gets slept, with three buffers idle", slept);

	drop(held);
	CHECK_OK(join_job(bulk));
}

/* As in the guide: the device's limit goes into max_sge, and the query sizes the QP. */
static void qp_is_sized_by_the_query(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_attr attr = { .size = SZ_1M, .backing = &memory->backing };
	u32 limit = min(env.dev->attrs.max_send_sge, env.dev->attrs.max_recv_sge);
	struct ib_qp_init_attr qp_attr = { .qp_type = IB_QPT_RC };
	struct fragbuf_geometry geo;
	struct ib_recv_wr wr;

	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK_EQ(geo.limit, geo.max_sge > limit ? FRAGBUF_LIMIT_DEVICE_SGE : FRAGBUF_LIMIT_NONE);

	attr.max_sge = limit;
	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK(!geo.limit && geo.max_sge <= limit);
	if (!env.adapter) {
		qp_attr.send_cq = new_link()->cq;
		qp_attr.recv_cq = qp_attr.send_cq;
		qp_attr.cap = (struct ib_qp_cap){
			.max_send_wr = 1, .max_send_sge = geo.max_sge,
			.max_recv_wr = 1, .max_recv_sge = geo.max_sge,
		};
		CHECK_OK(ib_destroy_qp(MUST(ib_create_qp(env.pd, &qp_attr))));
	}

	/* However memory is broken up, a buffer can be posted or is refused at once. */
	for (memory->max_size = SZ_1M; memory->max_size >= PAGE_SIZE; memory->max_size /= 2) {
		struct fragbuf *buf = try_alloc(&attr);

		if (memory->max_size * limit < SZ_1M) {
			CHECK_ERR(buf, -ENOMEM);
			continue;
		}
		CHECK_OK(fragbuf_prep_recv(kept_buf(buf), &wr));
		CHECK(wr.num_sge <= geo.max_sge);
		drop(buf);
	}
}

/* A pool's buffers outlive the cgroup of whoever grew it; a buffer of one's own does not. */
static void pools_charge_no_cgroup(void)
{
	struct test_backing *own = new_backing(NULL), *pooled = new_backing(NULL);
	struct fragbuf_attr attr = { .size = 64, .backing = &own->backing };
	struct fragbuf_pool *pool;

	kept_buf(fragbuf_alloc(env.pd, &attr, GFP_KERNEL_ACCOUNT));
	CHECK(own->small_gfp & __GFP_ACCOUNT);

	attr.backing = &pooled->backing;
	pool = NEW_POOL(.buf = attr, .min = 1);
	kept_buf(fragbuf_pool_get(pool, env.pd, GFP_KERNEL_ACCOUNT));
	kept_buf(fragbuf_pool_get(pool, env.pd, GFP_KERNEL_ACCOUNT));
	kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT | __GFP_ACCOUNT));
	CHECK_EQ(atomic_read(&pooled->live), 3);
	CHECK(!(pooled->small_gfp & __GFP_ACCOUNT));
}

/* Looks behind fragbuf's back at the end of a buffer, whose memory started out stale. */
static bool end_is_zero(struct test_backing *memory)
{
	return !memchr_inv(memory->last, 0, PAGE_SIZE);
}

static void large_buffers_are_cleared_early(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_attr attr = { .size = SZ_4M + PAGE_SIZE, .backing = &memory->backing };
	struct fragbuf *buf = kept_buf(try_alloc(&attr));

	CHECK(end_is_zero(memory));
	drop(buf);

	/* A call that cannot sleep is not refused, and leaves it to the first one that can. */
	buf = kept_buf(fragbuf_alloc(env.pd, &attr, GFP_NOWAIT));
	CHECK(!end_is_zero(memory));
	live_mr(buf, 0, PAGE_SIZE, IB_ACCESS_REMOTE_WRITE);
	CHECK(end_is_zero(memory));

	attr.flags = FRAGBUF_TRUSTED_PEER;
	kept_buf(try_alloc(&attr));
	CHECK(!end_is_zero(memory));
}

/* Everything that takes the list of pools, or a worker. */
static int use_pools_job(struct job *job)
{
	struct fragbuf_mr_pool_attr mr_attr = { .count = 1, .max_len = 64 };
	struct fragbuf_pool_attr attr = { .buf.size = 64, .min = 1 };
	struct fragbuf_mr_pool *mrs = fragbuf_mr_pool_create(env.pd, &mr_attr);
	struct fragbuf_pool *pool = fragbuf_pool_share(env.dev, &attr);
	int err = PTR_ERR_OR_ZERO(mrs) ?: PTR_ERR_OR_ZERO(pool), i;

	for (i = 0; i < 2 && !err; i++) {
		struct fragbuf_mr *mr = try_pool_mr(mrs, job->arg, 0, GFP_KERNEL);

		fragbuf_mr_discard(mr);
		err = PTR_ERR_OR_ZERO(mr) ?: fragbuf_mr_pool_flush(mrs);
	}
	fragbuf_pool_destroy(pool);
	fragbuf_mr_pool_destroy(mrs);
	return err;
}

static int destroy_job(struct job *job)
{
	fragbuf_mr_pool_destroy(job->arg);
	return 0;
}

static void check_others_go_on(struct adapter *slow, int deregs_begun)
{
	struct job *other;

	EVENTUALLY(atomic_read(&slow->deregs_begun) > deregs_begun);
	other = start_job(use_pools_job, NEW_BUF(.size = 64), -1);
	/* Kept last, so that a failed check ends the stall before it waits for any job. */
	stall_deregs(slow);
	CHECK_OK(join_job(other));
	drop(&slow->stall_dereg);
}

static void slow_driver_stalls_no_other(void)
{
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *pool = new_mr_pool(second->pd, 1, 64, 0);
	struct job *destroy;

	forget(pool);
	second->adapter->stall_dereg = true;
	destroy = start_job(destroy_job, pool, -1);
	check_others_go_on(second->adapter, 0);
	CHECK_OK(join_job(destroy));

	pool = new_mr_pool(second->pd, 1, 64, 0);
	second->adapter->stall_dereg = true;
	start_removal(second);
	check_others_go_on(second->adapter, 1);
	drop(pool);
	finish_removal(second);
}

/* The CPU uses one address for these bytes, and the mapping another. */
static void vmalloc_alias_stays_right(void)
{
	struct region *region = new_region(3 * PAGE_SIZE);
	struct kvec kvec = { .iov_base = region->kernel + 256, .iov_len = 2 * PAGE_SIZE };
	struct iov_iter iter;
	struct fragbuf *buf;
	u8 *data;

	randomize(kvec.iov_base, kvec.iov_len);
	iov_iter_kvec(&iter, WRITE, &kvec, 1, kvec.iov_len);
	buf = new_wrap(env.pd, &iter);
	CHECK_SENDS(buf, kvec.iov_base, kvec.iov_len);
	drop(buf);

	iov_iter_kvec(&iter, READ, &kvec, 1, kvec.iov_len);
	buf = new_wrap(env.pd, &iter);
	data = deliver(buf, kvec.iov_len);
	CHECK_BYTES(kvec.iov_base, data, kvec.iov_len);
	drop(buf);
	CHECK_BYTES(kvec.iov_base, data, kvec.iov_len);
}

const struct test_case strain_cases[] = {
	CASE(discard_leaves_wrapped_memory_alone, ON_ADAPTER),
	CASE(flush_waits_for_dead_keys, ON_ADAPTER),
	CASE(flushes_at_once_all_wait, ON_ADAPTER),
	CASE(mr_sleepers_are_served_in_turn, ON_ADAPTER),
	CASE(last_reference_goes_in_a_softirq, ON_ADAPTER),
	CASE(short_tail_registers, IF_BOUNCE, "mlx5-nogaps"),
	CASE(bulk_waiter_stalls_nobody, ON_ADAPTER),
	CASE(qp_is_sized_by_the_query, ON_ANY),
	CASE(pools_charge_no_cgroup, ON_ADAPTER),
	CASE(large_buffers_are_cleared_early, ON_ADAPTER),
	CASE(slow_driver_stalls_no_other, ON_ADAPTER),
	CASE(vmalloc_alias_stays_right, ON_ADAPTER, "noncoherent"),
	{}
};
