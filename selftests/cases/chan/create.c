// SPDX-License-Identifier: GPL-2.0
/* Making a channel: its limits, using all that was asked for, and the memory that it holds. */
#include <linux/delay.h>

#include "buffer/pool.h"
#include "chan/chan.h"
#include "channel.h"
#include "kmsg.h"
#include "periods.h"

#define SIZES	.send_size = 64, .recv_size = 64

static void bad_attributes(void)
{
	static const struct {
		struct fragbuf_chan_attr attr;
		int err;
		const char *limit;
	} rows[] = {
		{ { SIZES }, -EINVAL, "depth" },
		{ { .depth = 1, .recv_size = 64 }, -EINVAL, "send_size" },
		{ { .depth = 1, .send_size = 64 }, -EINVAL, "recv_size" },
		{ { .depth = 1, SIZES, .max_ios = 3 }, -EINVAL, "max_ios" },
		{ { .depth = 1, SIZES, .flags = BIT(20) }, -EINVAL, "flags" },
		{ { .depth = 1, SIZES, .poll_ctx = 99 }, -EINVAL, "poll_ctx" },
		{ { .depth = 1, SIZES, .flags = FRAGBUF_CHAN_ON_VECTOR, .comp_vector = 1 }, -EINVAL,
		  "comp_vector" },
		{ { .depth = 1, SIZES, .flags = FRAGBUF_CHAN_ON_VECTOR, .comp_vector = -1 },
		  -EINVAL, "comp_vector" },
		{ { .depth = ADAPTER_MAX_WR + 1, SIZES }, -E2BIG, "depth" },
		{ { .depth = U32_MAX, SIZES }, -E2BIG, "depth" },
		{ { .depth = 1, SIZES, .nr_recvs = U32_MAX }, -E2BIG, "nr_recvs" },
		{ { .depth = 1, .send_size = SIZE_MAX, .recv_size = 64 }, -E2BIG, "send_size" },
		{ { .depth = 1, .send_size = 64, .recv_size = SIZE_MAX }, -E2BIG, "recv_size" },
		{ { .depth = 1, SIZES, .io.max_len = SIZE_MAX }, -E2BIG, "max_len" },
		{ { .depth = 1, SIZES, .io = { .max_len = 64, .flags = BIT(20) } }, -EINVAL,
		  "flags" },
		{ { .depth = 1, SIZES, .io.max_len = SZ_1M, .mr_len = SZ_64K }, -EMSGSIZE,
		  "max_segs" },
	};
	struct file *log = watch_log();
	u32 i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		struct fragbuf_chan *chan = fragbuf_chan_create(env.pd, NULL, &rows[i].attr);

		fragbuf_chan_destroy(chan);
		if (PTR_ERR_OR_ZERO(chan) != rows[i].err)
			test_log("row %u is %d, not %d", i, PTR_ERR_OR_ZERO(chan), rows[i].err);
		if (!was_logged(log, rows[i].limit))
			test_log("row %u: the log does not name %s", i, rows[i].limit);
	}
	CHECK(!*test_read_log());
}

/* A device without MRs carries messages, and says so if it is asked for more. */
static void no_fast_registration(void)
{
	struct fragbuf_chan_attr attr = { .depth = 1, SIZES, .io.max_len = PAGE_SIZE };
	struct file *log = watch_log();

	CHECK_ERR(fragbuf_chan_create(env.pd, NULL, &attr), -EOPNOTSUPP);
	CHECK(was_logged(log, "max_len"));
}

/* Each part needs a key if MRs have no gaps. What a bounce buffer adds refuses no channel. */
static void more_parts_than_keys(void)
{
	struct fragbuf_chan_attr attr = {
		.depth = 1, SIZES, .io = { .max_len = SZ_64K, .max_parts = 2 },
	};
	struct file *log = watch_log();

	CHECK_ERR(fragbuf_chan_create(env.pd, NULL, &attr), -EMSGSIZE);
	CHECK(was_logged(log, "max_parts"));
	attr.io.max_segs = 2;
	fragbuf_chan_destroy(MUST(fragbuf_chan_create(env.pd, NULL, &attr)));
}

/* The calls share one such stretch of a page set as their source, and each has one as its sink. */
#define WORST_SPAN	(SZ_64K + 4 * PAGE_SIZE)

/* Each part starts and ends inside a page, and together they are as long as the I/O may be. */
static void map_worst(struct call *call, enum call_io which, struct page_set *set)
{
	const struct fragbuf_io_attr *attr = &call->c->attr.io;
	u8 *start = set->addr + (which == SINK ? call->header.index + 1 : 0) * WORST_SPAN;
	size_t part = attr->max_len / attr->max_parts;
	struct kvec vecs[2];
	struct iov_iter iter;
	u32 i;

	for (i = 0; i < attr->max_parts; i++)
		vecs[i] = (struct kvec){ start + 512 + i * (part + 2 * PAGE_SIZE), part };
	iov_iter_kvec(&iter, which == SOURCE ? WRITE : READ, vecs, i, attr->max_len);
	CHECK_EQ(map_iter(call, which, &iter, NULL, GFP_KERNEL), attr->max_len);
}

/* That many of the largest request at once. Each reply is the longest, and invalidates nothing. */
static void use_to_the_full(struct test_chan *c, struct page_set *set, u32 count)
{
	u8 *reply = scratch(c->attr.recv_size);
	struct kvec vec = { set->addr, c->attr.send_size - HEADER_LEN };
	struct iov_iter data;
	u32 i;

	for (i = 0; i < count; i++) {
		struct call *call = new_call(c, i, i % 2);

		map_worst(call, SOURCE, set);
		map_worst(call, SINK, set);
		iov_iter_kvec(&data, WRITE, &vec, 1, vec.iov_len);
		CHECK_OK(send_call(call, &data, 0, GFP_KERNEL));
	}
	for (i = 0; i < count; i++) {
		struct call *call = take_call(c);
		struct call_memory *source = &call->io[SOURCE];

		CHECK_EQ(c->taken_len, c->attr.send_size);
		CHECK_BYTES(c->taken + HEADER_LEN, set->want, vec.iov_len);
		CHECK_OK(far_access(c->far, source->segs, source->nr, reply, 256, false));
		CHECK_BYTES(reply, set->want + 512, 256);
		memcpy(reply, &call->header, HEADER_LEN);
		CHECK_OK(far_send(c->far, reply, c->attr.recv_size, 0));
	}
	for (i = 0; i < count; i++)
		CHECK_OK(await_call(&c->calls[i]));
	drop(reply);
}

static struct fragbuf_chan_attr demanding_attr(u32 depth)
{
	return (struct fragbuf_chan_attr){
		.depth		= depth,
		.send_size	= SZ_32K + 1,
		.recv_size	= SZ_32K + 1,
		.io		= { .max_len = SZ_64K, .max_parts = 2, .max_segs = CALL_SEGS },
		.max_ios	= 2,
		.frag_size	= PAGE_SIZE,
	};
}

static void all_that_was_asked_for(void)
{
	struct page_set *set = new_page_set(4 * WORST_SPAN, 0);
	struct test_chan *c = new_chan(demanding_attr(3));

	use_to_the_full(c, set, 3);
	close_chan(c);
}

/* The reserves serve one request at a time, and the others wait their turn. */
static void no_more_mrs(void)
{
	struct page_set *set = new_page_set(2 * WORST_SPAN, 0);
	struct test_chan *c = new_chan(demanding_attr(3));
	u32 i;

	WRITE_ONCE(env.adapter->out_of_mrs, true);
	for (i = 0; i < 3; i++)
		use_to_the_full(c, set, 1);
	close_chan(c);
}

static int map_islands(struct job *job)
{
	struct call *call = job->arg;
	struct page_set *set = call->c->arg;
	struct kvec vecs[CALL_SEGS];
	struct iov_iter iter;
	u32 i;

	for (i = 0; i < CALL_SEGS; i++)
		vecs[i] = (struct kvec){ set->addr + i * PAGE_SIZE + 100, 200 };
	iov_iter_kvec(&iter, WRITE, vecs, CALL_SEGS, CALL_SEGS * 200);
	return map_iter(call, SOURCE, &iter, set->want + 100, GFP_KERNEL);
}

/* The header has room for a key for each piece, but the reserve is for one part only. */
static void more_gaps_than_mrs(void)
{
	struct page_set *set = new_page_set(CALL_SEGS * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 2,
				       .io = { .max_len = set->size, .max_segs = CALL_SEGS });
	struct call *call = new_call(c, 0, true);
	int len;

	c->arg = set;
	WRITE_ONCE(env.adapter->out_of_mrs, true);
	len = join_job(start_job(map_islands, call, -1));
	CHECK(len > 0 && len < CALL_SEGS * 200);
	CHECK_EQ(len, call->io[SOURCE].nr * 200);
	CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
	close_chan(c);
}

static int send_filled_io(struct job *job)
{
	return send_call(job->arg, NULL, 0, GFP_KERNEL);
}

static int register_filled_io(struct job *job)
{
	return map_iter(job->arg, SOURCE, NULL, NULL, GFP_KERNEL);
}

/* Gives a call an I/O with a gap after each of its pages. */
static struct call *fill_with_gaps(struct test_chan *c, u32 index, struct page_set *set)
{
	struct call *call = new_call(c, index, false);
	struct fragbuf_io *io = MUST(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL));
	u32 i;

	for (i = 0; i < PFN_DOWN(set->size); i++)
		CHECK_EQ(fragbuf_io_add_pages(io, set->pages + i, 0, PAGE_SIZE - 64),
			 PAGE_SIZE - 64);
	CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
	return call;
}

/* The first I/O is copied, and that copy needs the only MR for SENDs. */
static void filled_io_with_more_gaps_than_mrs(void)
{
	struct page_set *set = new_page_set(CALL_SEGS * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 2, .send_size = set->size, .frag_size = PAGE_SIZE,
				       .max_sge = 2,
				       .io = { .max_len = set->size, .max_segs = CALL_SEGS,
					       .flags = FRAGBUF_IO_PARTIAL });
	int len;

	WRITE_ONCE(env.adapter->out_of_mrs, true);
	CHECK_OK(join_job(start_job(send_filled_io, fill_with_gaps(c, 0, set), -1)));
	take_call(c);
	CHECK_EQ(c->taken_len, HEADER_LEN + CALL_SEGS * (PAGE_SIZE - 64));

	len = join_job(start_job(register_filled_io, fill_with_gaps(c, 1, set), -1));
	CHECK(len > 0 && len < CALL_SEGS * (PAGE_SIZE - 64));
	close_chan(c);
}

static int map_and_wait(struct job *job)
{
	struct call *call = job->arg;

	return map_range(call, SOURCE, call->c->arg, PAGE_SIZE, PAGE_SIZE, GFP_KERNEL);
}

/* Takes calls from 0 on until one is refused, and returns that one. */
static struct call *use_up_the_mrs(struct test_chan *c, struct page_set *set)
{
	ssize_t len;
	u32 i;

	for (i = 0; ; i++) {
		len = map_range(new_call(c, i, false), SOURCE, set, 0, 64, GFP_NOWAIT);
		if (len < 0)
			break;
		CHECK_OK(send_call(&c->calls[i], NULL, 0, GFP_KERNEL));
	}
	CHECK_EQ(len, -EAGAIN);
	CHECK(i);
	return &c->calls[i];
}

static void waiting_for_an_mr(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 16, .io.max_len = PAGE_SIZE);
	struct call *refused;
	struct job *job;

	c->arg = set;
	WRITE_ONCE(env.adapter->out_of_mrs, true);
	refused = use_up_the_mrs(c, set);
	atomic_set(&c->rooms, 0);
	CHECK_OK(await_call(serve_call(c, true)));
	AWAIT(c, atomic_read(&c->rooms));
	CHECK_EQ(map_range(refused, SOURCE, set, 0, 64, GFP_NOWAIT), 64);
	CHECK_OK(send_call(refused, NULL, 0, GFP_KERNEL));

	job = start_job(map_and_wait, new_call(c, 0, false), -1);
	check_job_waits(job);
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_EQ(join_job(job), PAGE_SIZE);

	/* The destroy ends such a wait too. */
	job = start_job(map_and_wait, new_call(c, c->nr_calls - 1, false), -1);
	check_job_waits(job);
	destroy_chan(c);
	CHECK_EQ(join_job(job), -ENOTCONN);
}

static void each_mr_call_fails(void)
{
	struct fragbuf_chan_attr attr = demanding_attr(2);
	struct fragbuf_usage before = usage(), after;
	u32 nth, failures = 0;
	int left = 0;

	for (nth = 1; left <= 0; nth++) {
		struct fragbuf_chan *chan;

		atomic_set(&env.adapter->fail_mr_call, nth);
		chan = fragbuf_chan_create(env.pd, NULL, &attr);
		left = atomic_xchg(&env.adapter->fail_mr_call, 0);
		CHECK(left <= 0 || !IS_ERR(chan));
		failures += IS_ERR(chan);
		fragbuf_chan_destroy(chan);
		after = usage();
		CHECK_BYTES((u8 *)&after, (u8 *)&before, sizeof(before));
	}
	CHECK(failures);
}

/* What fragbuf holds for a channel beside the bytes of its RECVs. */
static struct fragbuf_usage idle_usage(u32 depth, u32 flags)
{
	struct fragbuf_chan_attr attr = {
		.depth = depth, SIZES, .io = { .max_len = SZ_1M }, .flags = flags,
	};
	struct fragbuf_chan *chan = MUST(fragbuf_chan_create(env.pd, NULL, &attr));
	u32 recvs = to_adapter_qp(chan->qp)->recv_head;
	struct fragbuf_usage held = usage();

	fragbuf_chan_destroy(chan);
	held.bytes -= recvs * attr.recv_size;
	return held;
}

static void memory_does_not_follow_the_depth(void)
{
	struct fragbuf_usage shallow = idle_usage(16, FRAGBUF_CHAN_RECV_PER_REQUEST);
	struct fragbuf_usage deep = idle_usage(1024, FRAGBUF_CHAN_RECV_PER_REQUEST);

	CHECK(deep.ios <= 2 && deep.mrs <= 4);
	CHECK(deep.ios == shallow.ios && deep.mrs == shallow.mrs);
	CHECK(deep.bytes <= SZ_64K * (PAGE_SIZE / SZ_4K));
	CHECK(idle_usage(128, 0).bytes <= SZ_64K * (PAGE_SIZE / SZ_4K));
}

static void end_periods(struct test_chan *c)
{
	struct fragbuf_chan_stage *stage = to_fragbuf_channel(c->chan)->stages;
	u32 i;

	/* What a CPU's cache holds takes one period to leave that, and one more to go. */
	for (i = 0; i < 3; i++) {
		end_period(&stage->ios->core.trim);
		end_mr_period(stage->mrs);
	}
}

static void memory_follows_the_requests(void)
{
	struct page_set *set = new_page_set(32 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 128, .io.max_len = SZ_1M);
	struct fragbuf_usage idle = usage();
	u32 i;

	for (i = 0; i < 32; i++)
		start_call(c, i, set, false);
	CHECK(usage().ios >= 32 && usage().ios <= 64);
	CHECK(usage().mrs >= 32 && usage().mrs <= 64);
	for (i = 0; i < 32; i++)
		CHECK_OK(await_call(serve_call(c, i % 2)));
	end_periods(c);
	CHECK_EQ(usage().ios, idle.ios);
	CHECK_EQ(usage().mrs, idle.mrs);
	close_chan(c);
}

static void listed_in_debugfs(void)
{
	struct test_chan *c = NEW_CHAN(.name = "on_show", .depth = 4, .poll_ctx = IB_POLL_DIRECT);
	char recvs[32];

	snprintf(recvs, sizeof(recvs), " recvs=%u ", c->qp->recv_head);
	CHECK_LISTED("chan", "on_show", " device=edu", " state=", recvs, " requests=0 oldest_ms=0");
	start_call(c, 0, NULL, false);
	msleep(100);
	start_call(c, 1, NULL, false);
	CHECK_LISTED("chan", " requests=2 ");
	CHECK(listed_number("chan", " oldest_ms=") >= 100 - jiffies_to_msecs(1));
	fragbuf_chan_fail(c->chan, "a test");
	AWAIT(c, atomic_read(&c->calls[0].test.dones) && atomic_read(&c->calls[1].test.dones));
	EVENTUALLY(!listed_number("chan", " requests="));
	CHECK_LISTED("chan", " oldest_ms=0");
	close_chan(c);
	CHECK(!nr_listed("chan"));
}

/* Other pools have a cache for each possible CPU, which can be thousands. */
static void memory_does_not_follow_the_cpus(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 8, .io.max_len = PAGE_SIZE);
	struct fragbuf_channel *chan = to_fragbuf_channel(c->chan);

	CHECK(!chan->stages[0].ios->core.cache && !chan->stages[0].mrs->core.cache);
	CHECK(!chan->small_bufs->core.cache && !c->chan->rq->pool->core.cache);
	close_chan(c);
}

const struct test_case chan_create_cases[] = {
	CASE(bad_attributes, ON_ADAPTER),
	CASE(no_fast_registration, 0, "no-fastreg"),
	CASE(more_parts_than_keys, 0, "mlx4"),
	CASE(all_that_was_asked_for, ON_EVERY),
	CASE(no_more_mrs, ON_ADAPTER, "x722"),
	CASE(more_gaps_than_mrs, ON_ADAPTER),
	CASE(filled_io_with_more_gaps_than_mrs, ON_ADAPTER),
	CASE(waiting_for_an_mr, ON_ADAPTER),
	CASE(each_mr_call_fails, ON_ADAPTER, "erdma"),
	CASE(memory_does_not_follow_the_depth, ON_ADAPTER),
	CASE(memory_does_not_follow_the_cpus, ON_ADAPTER),
	CASE(memory_follows_the_requests, ON_ADAPTER),
	CASE(listed_in_debugfs, ON_ADAPTER),
	{}
};
