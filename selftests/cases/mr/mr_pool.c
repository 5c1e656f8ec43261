// SPDX-License-Identifier: GPL-2.0
/* MR pools. */
#include <linux/sched/signal.h>

#include "helpers.h"

static struct fragbuf_mr *get_mr(struct fragbuf_mr_pool *pool, struct fragbuf *buf, gfp_t gfp)
{
	return try_pool_mr(pool, buf, IB_ACCESS_REMOTE_READ, gfp);
}

static void new_key_on_every_io(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 2 * PAGE_SIZE, 0);
	struct fragbuf *buf = NEW_BUF(.size = 4 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	gfp_t gfp = env.adapter && env.adapter->profile->map_sleeps ? GFP_NOIO : GFP_ATOMIC;
	u8 *got = scratch(2 * PAGE_SIZE);
	long mrs = usage().mrs;
	u32 last = 0;
	int i;

	for (i = 0; i < 5; i++) {
		u8 *data = fill_random(buf, 4 * PAGE_SIZE);
		size_t offset = i * (PAGE_SIZE / 4 + 1);
		struct fragbuf_mr *mr;

		mr = kept_mr(fragbuf_mr_pool_get(pool, buf, offset, 2 * PAGE_SIZE,
						 IB_ACCESS_REMOTE_READ, gfp));
		CHECK(!i || (fragbuf_mr_rkey(mr) != last && fragbuf_mr_rkey(mr) >> 8 == last >> 8));
		last = fragbuf_mr_rkey(mr);
		CHECK_OK(post_reg(mr));
		CHECK_OK(fragbuf_mr_prep_remote(mr));
		CHECK_OK(peer_read(mr, 0, got, 2 * PAGE_SIZE));
		CHECK_BYTES(got, data + offset, 2 * PAGE_SIZE);
		end_key(mr);
		put_mr(mr);
		fragbuf_sent(buf);
	}
	CHECK_EQ(usage().mrs, mrs);
}

static int create_error(struct fragbuf_mr_pool_attr attr)
{
	return PTR_ERR_OR_ZERO(fragbuf_mr_pool_create(env.pd, &attr));
}

static void bad_mr_pools(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 100, 0);
	struct fragbuf_attr attr = { .size = 100 };
	struct fragbuf *buf = kept_buf(try_alloc(&attr));

	CHECK_EQ(create_error((struct fragbuf_mr_pool_attr){ .max_len = 1 }), -EINVAL);
	CHECK_EQ(create_error((struct fragbuf_mr_pool_attr){ .count = 1 }), -EINVAL);
	CHECK_EQ(create_error((struct fragbuf_mr_pool_attr){ NULL, 1, 1, BIT(7) }), -EINVAL);
	CHECK_EQ(create_error((struct fragbuf_mr_pool_attr){ NULL, 1, SIZE_MAX }), -EMSGSIZE);
	atomic_set(&env.adapter->fail_mr_call, 3);
	CHECK_EQ(create_error((struct fragbuf_mr_pool_attr){ NULL, 5, 1 }), -ENOSPC);

	CHECK_ERR(get_mr(pool, NEW_BUF(.size = 101), GFP_KERNEL), -EMSGSIZE);
	CHECK_ERR(get_mr(pool, NEW_BUF(.size = 9, .dir = DMA_FROM_DEVICE), GFP_KERNEL), -EINVAL);
	CHECK_ERR(get_mr(pool, kept_buf(fragbuf_alloc(new_pd(env.dev), &attr, GFP_KERNEL)),
			 GFP_KERNEL), -EINVAL);
	atomic_set(&env.adapter->fail_mr_call, 1);
	CHECK_ERR(get_mr(pool, buf, GFP_KERNEL), -ENOSPC);
	kept_mr(get_mr(pool, buf, GFP_NOWAIT));

	fragbuf_mr_put(NULL);
	fragbuf_mr_discard(ERR_PTR(-EAGAIN));
	fragbuf_mr_pool_destroy(NULL);
	/* One that is from no pool is left for fragbuf_deregister(). */
	fragbuf_mr_put(live_mr(buf, 0, 1, 0));
}

static void pooled_gaps(void)
{
	struct fragbuf_mr_pool *plain = new_mr_pool(env.pd, 1, 4 * PAGE_SIZE, 0);
	struct fragbuf_mr_pool *gaps = new_mr_pool(env.pd, 1, 4 * PAGE_SIZE, FRAGBUF_MR_POOL_GAPS);
	struct fragbuf *buf = NEW_BUF(.size = 12000, .frag_size = 6000);
	u8 *data = fill_random(buf, 12000), *got = scratch(12000);
	struct fragbuf_mr *mr;

	CHECK_ERR(get_mr(plain, buf, GFP_KERNEL), -EMSGSIZE);
	CHECK_ERR(get_mr(gaps, NEW_BUF(.size = 7800, .frag_size = 1300), GFP_KERNEL), -EMSGSIZE);
	mr = kept_mr(get_mr(gaps, buf, GFP_KERNEL));
	CHECK_OK(post_reg(mr));
	CHECK_OK(peer_read(mr, 0, got, 12000));
	CHECK_BYTES(got, data, 12000);
}

static void through_an_mr_if_need_be(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 3 * PAGE_SIZE, 0);
	struct fragbuf *buf = NEW_BUF(.size = 3 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	u8 *data = fill_random(buf, 3 * PAGE_SIZE);
	struct ib_send_wr send = {};
	struct ib_recv_wr recv = {};
	struct fragbuf_mr *mr;
	struct ib_wc wc;

	CHECK(!fragbuf_mr_pool_prep_send(pool, buf, &send, GFP_NOWAIT) && send.num_sge == 3);
	CHECK_ERR(fragbuf_mr_pool_prep_recv(pool, buf, &recv, GFP_NOWAIT), -EBUSY);
	fragbuf_sent(buf);

	fragbuf_set_max_sge(buf, 2);
	CHECK_ERR(fragbuf_mr_pool_prep_send(NULL, buf, &send, GFP_NOWAIT), -EMSGSIZE);
	mr = kept_mr(fragbuf_mr_pool_prep_send(pool, buf, &send, GFP_NOWAIT));
	CHECK_OK(post_reg(mr));
	CHECK_TAKEN(&send, data, 3 * PAGE_SIZE);
	fragbuf_sent(buf);
	CHECK_ERR(fragbuf_mr_pool_prep_recv(pool, buf, &recv, GFP_NOWAIT), -EAGAIN);
	end_key(mr);
	put_mr(mr);

	CHECK_OK(post_reg(kept_mr(fragbuf_mr_pool_prep_recv(pool, buf, &recv, GFP_NOWAIT))));
	CHECK_OK(peer()->ops->give(peer(), &recv, data + 1, 2 * PAGE_SIZE + 1, 0, &wc));
	CHECK_OK(fragbuf_received(buf, wc.byte_len));
	CHECK_MESSAGE(buf, data + 1, 2 * PAGE_SIZE + 1);
}

static void waits_for_an_mr(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr = kept_mr(get_mr(pool, buf, GFP_KERNEL));
	struct job *killed = start_mr_waiter(pool, env.pd);
	struct job *served = start_mr_waiter(pool, env.pd);

	CHECK_ERR(get_mr(pool, buf, GFP_NOWAIT), -EAGAIN);
	send_sig(SIGKILL, killed->task, 1);
	CHECK_EQ(join_job(killed), -EINTR);
	put_mr(mr);
	CHECK_OK(join_job(served));
}

static int discard_it(void *mr)
{
	fragbuf_mr_discard(mr);
	return 0;
}

static void unknown_state_is_replaced(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	int round;

	for (round = 0; round < 3; round++) {
		struct fragbuf *buf = NEW_BUF(.size = 64, .backing = &memory->backing);
		struct fragbuf_mr *mr = kept_mr(get_mr(pool, buf, GFP_KERNEL));

		/* Were the last round's MR reused while still valid, this would be refused. */
		CHECK_OK(post_reg(mr));
		drop(buf);
		CHECK_EQ(atomic_read(&memory->live), 1);
		/* The first replacement fails, and is tried again. */
		if (env.adapter)
			WRITE_ONCE(env.adapter->out_of_mrs, true);
		forget(mr);
		if (round == 1)
			fragbuf_deregister(mr);
		else
			CHECK_OK(in_interrupt_do(true, discard_it, mr));
		usage();
		if (env.adapter)
			WRITE_ONCE(env.adapter->out_of_mrs, false);
		CHECK_EQ(atomic_read(&memory->live), 0);
	}
}

static void destroyed_with_mrs_out(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 3, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *first = kept_mr(get_mr(pool, buf, GFP_KERNEL));
	struct fragbuf_mr *second = kept_mr(get_mr(pool, buf, GFP_KERNEL));

	drop(pool);
	CHECK_EQ(atomic_read(&env.pd->usecnt), 2);
	put_mr(first);
	drop(second);
	usage();
	CHECK_EQ(atomic_read(&env.pd->usecnt), 0);
}

static void mr_pool_device_removal(void)
{
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *spare = new_mr_pool(second->pd, 4, 64, 0);
	struct fragbuf_mr_pool *pool = new_mr_pool(second->pd, 1, 64, 0);
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
	struct job *job;

	buf = kept_buf(fragbuf_alloc(second->pd, &(struct fragbuf_attr){ 64 }, GFP_KERNEL));
	mr = kept_mr(get_mr(pool, buf, GFP_KERNEL));
	job = start_mr_waiter(pool, second->pd);

	start_removal(second);
	CHECK_EQ(join_job(job), -ENODEV);
	EVENTUALLY(atomic_read(&second->adapter->nr_mrs) == 1);
	CHECK_ERR(get_mr(spare, buf, GFP_KERNEL), -ENODEV);
	CHECK_EQ(fragbuf_mr_pool_set_max(spare, 9), -ENODEV);
	drop(mr);
	drop(buf);
	finish_removal(second);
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

const struct test_case mr_mr_pool_cases[] = {
	CASE(new_key_on_every_io, ON_WIRE | ON_VARIED, "hns"),
	CASE(bad_mr_pools, ON_ADAPTER),
	CASE(pooled_gaps, ON_ADAPTER),
	CASE(through_an_mr_if_need_be, ON_ANY),
	CASE(waits_for_an_mr, ON_ANY),
	CASE(unknown_state_is_replaced, ON_ANY),
	CASE(destroyed_with_mrs_out, ON_ANY),
	CASE(mr_pool_device_removal, ON_ADAPTER),
	CASE(mr_sleepers_are_served_in_turn, ON_ADAPTER),
	{}
};
