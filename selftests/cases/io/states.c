// SPDX-License-Identifier: GPL-2.0
/* Every state of an I/O: the calls that it refuses there, and the ways out. */
#include "request.h"

#define NR_KEYS	3
#define LEN	(NR_KEYS * ISLAND_LEN)

enum state {
	EMPTY,
	ADDED,
	MAPPED,
	REGISTERED,
	POSTED,		/* its keys are valid */
	ANSWERED,	/* the peer has written, and has ended the second key */
	INVALIDATING,	/* the other keys' LOCAL_INVs are built, but have not run */
	NR_STATES
};

/* A destination of user memory, in islands, so that it holds pins, a mapping and several MRs. */
static struct {
	struct test_io *req;
	struct area *area;
	enum state state;
	struct ib_send_wr *invs;
	u8 *want;
} s;

static const struct ib_wc success = { .opcode = IB_WC_LOCAL_INV, .wr_id = 1 };
static const struct ib_wc flushed = { .status = IB_WC_WR_FLUSH_ERR };

static void set_up(void)
{
	s.area = new_area(NR_KEYS * PAGE_SIZE);
	s.want = scratch(s.area->size);
	/* No MR to spare, so one that goes missing stops the next request. */
	s.req = NEW_REQUEST(new_mr_pool(env.pd, NR_KEYS, PAGE_SIZE, 0), .max_len = 2 * LEN,
			    .max_parts = NR_KEYS + 1);
	s.state = EMPTY;
}

static void step(void)
{
	struct iovec iov[NR_KEYS];
	struct iov_iter iter;
	struct ib_wc wc;
	int i;

	switch (++s.state) {
	case ADDED:
		for (i = 0; i < NR_KEYS; i++)
			iov[i] = (struct iovec){
				.iov_base	= s.area->user + ISLAND_AT(i),
				.iov_len	= ISLAND_LEN,
			};
		iov_iter_init(&iter, READ, iov, NR_KEYS, LEN);
		CHECK_EQ(fragbuf_io_add_iter(s.req->io, &iter, SIZE_MAX), LEN);
		s.req->nr = 0;
		break;
	case MAPPED:
		CHECK_OK(fragbuf_io_map(s.req->io, DMA_FROM_DEVICE));
		break;
	case REGISTERED:
		CHECK_OK(fragbuf_mr_pool_flush(s.req->mrs));
		CHECK_EQ(try_register(s.req, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL), LEN);
		CHECK_EQ(s.req->nr, NR_KEYS);
		break;
	case POSTED:
		CHECK_EQ(run_chain(fragbuf_io_prep_reg(s.req->io, NULL), NULL, IB_WR_REG_MR),
			 NR_KEYS);
		break;
	case ANSWERED:
		for (i = 0; i < NR_KEYS; i++)
			remote_scribble(s.req, i * ISLAND_LEN, s.want + ISLAND_AT(i), ISLAND_LEN);
		remote_reply(s.req->segs[1].rkey, &wc);
		CHECK(fragbuf_io_invalidated_by(s.req->io, &wc));
		break;
	default:
		s.invs = MUST(fragbuf_io_prep_inv(s.req->io, NULL, 1));
	}
}

static void go_to(enum state state)
{
	while (s.state < state)
		step();
}

static void check_released(void)
{
	u8 *got = scratch(s.area->size);

	CHECK(!usage().pinned_pages && !usage().mappings);
	if (env.adapter)
		check_keys_dead(s.req);
	area_get(s.area, KIND_IOVEC, 0, got, s.area->size);
	CHECK_BYTES(got, s.want, s.area->size);
	drop(got);
	s.state = EMPTY;
}

static void go_to_the_end(void)
{
	if (has_local_inv()) {
		go_to(INVALIDATING);
		CHECK_EQ(run_chain(s.invs, NULL, IB_WR_LOCAL_INV), NR_KEYS - 1);
		CHECK_OK(fragbuf_io_finish(s.req->io, &success));
	} else {
		go_to(ANSWERED);
		CHECK_OK(fragbuf_io_abort(s.req->io));
	}
	check_released();
}

static int call_add_iter(void)
{
	struct iov_iter iter;
	ssize_t len;

	area_iter(s.area, &iter, KIND_IOVEC, READ, 0, 1);
	len = fragbuf_io_add_iter(s.req->io, &iter, 1);
	CHECK_EQ(iov_iter_count(&iter), 1);
	return len;
}

static int call_add_pages(void)
{
	return fragbuf_io_add_pages(s.req->io, s.area->pages, 0, 1);
}

static int call_map(void)
{
	return fragbuf_io_map(s.req->io, DMA_FROM_DEVICE);
}

static int call_adopt(void)
{
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	sg_dma_len(&sg) = 1;
	return fragbuf_io_adopt(s.req->io, &sg, 1, 0, 1, DMA_FROM_DEVICE);
}

static int call_sges(void)
{
	struct ib_sge sge;
	u32 nr = 1;

	return fragbuf_io_sges(s.req->io, 0, 1, &sge, &nr);
}

static int call_register(void)
{
	return try_register(s.req, IB_ACCESS_REMOTE_WRITE, GFP_NOWAIT);
}

static int call_prep_reg(void)
{
	return PTR_ERR_OR_ZERO(fragbuf_io_prep_reg(s.req->io, NULL));
}

static int call_prep_inv(void)
{
	return PTR_ERR_OR_ZERO(fragbuf_io_prep_inv(s.req->io, NULL, 1));
}

static int call_finish(void)
{
	return fragbuf_io_finish(s.req->io, NULL);
}

static int call_finish_flushed(void)
{
	return fragbuf_io_finish(s.req->io, &flushed);
}

/* The reply says nothing about this side's LOCAL_INVs. */
static int call_finish_with_reply(void)
{
	const struct ib_wc reply = { .status = IB_WC_SUCCESS, .opcode = IB_WC_RECV };

	return fragbuf_io_finish(s.req->io, &reply);
}

static int call_finish_with_success(void)
{
	return fragbuf_io_finish(s.req->io, &success);
}

#define EARLY	(-EINVAL)
#define LATE	(-EBUSY)

/* 0 marks a call that is in order, and so is not made. */
static const struct {
	int (*call)(void);
	int err[NR_STATES];
} refusals[] = {
	/*				EMPTY  ADDED  MAPPED REGIST POSTED ANSWER INVALIDATING */
	{ call_add_iter,	      { 0,     0,     LATE,  LATE,  LATE,  LATE,  LATE } },
	{ call_add_pages,	      { 0,     0,     LATE,  LATE,  LATE,  LATE,  LATE } },
	{ call_map,		      { EARLY, 0,     LATE,  LATE,  LATE,  LATE,  LATE } },
	{ call_adopt,		      { 0,     LATE,  LATE,  LATE,  LATE,  LATE,  LATE } },
	{ call_sges,		      { EARLY, EARLY, 0,     0,     0,     0,     0 } },
	{ call_register,	      { EARLY, EARLY, 0,     LATE,  LATE,  LATE,  LATE } },
	{ call_prep_reg,	      { EARLY, EARLY, 0,     0,     LATE,  LATE,  LATE } },
	{ call_prep_inv,	      { EARLY, EARLY, 0,     0,     0,     0,     LATE } },
	{ call_finish,		      { 0,     0,     0,     0,     LATE,  LATE,  LATE } },
	{ call_finish_flushed,	      { 0,     0,     0,     0,     LATE,  LATE,  LATE } },
	{ call_finish_with_reply,     { 0,     0,     0,     0,     LATE,  LATE,  LATE } },
	{ call_finish_with_success,   { 0,     0,     0,     0,     LATE,  LATE,  0 } },
};

static enum state last_state(void)
{
	return has_local_inv() ? INVALIDATING : ANSWERED;
}

static void calls_out_of_order(void)
{
	struct fragbuf_usage before, after;
	enum state state;
	int i, err;

	set_up();
	for (state = EMPTY; state <= last_state(); state++) {
		go_to(state);
		before = usage();
		for (i = 0; i < ARRAY_SIZE(refusals); i++) {
			err = refusals[i].err[state] ? refusals[i].call() : 0;
			if (err != refusals[i].err[state])
				FAIL("%ps gives %d in state %d", refusals[i].call, err, state);
		}
		after = usage();
		CHECK(!memcmp(&before, &after, sizeof(before)));
	}
	go_to_the_end();
}

static void finish_before_posting(void)
{
	enum state state;

	set_up();
	for (state = EMPTY; state <= REGISTERED; state++) {
		go_to(state);
		CHECK_OK(fragbuf_io_finish(s.req->io, NULL));
		check_released();
	}
	go_to_the_end();
}

static void abort_in_every_state(void)
{
	enum state state;

	set_up();
	for (state = EMPTY; state <= last_state(); state++) {
		go_to(state);
		CHECK_OK(fragbuf_io_abort(s.req->io));
		check_released();
	}
	go_to_the_end();
}

static void free_in_every_state(void)
{
	enum state state;

	set_up();
	for (state = EMPTY; state <= last_state(); state++) {
		go_to(state);
		drop(s.req->io);
		check_released();
		s.req->io = NEW_IO(.max_len = LEN, .max_parts = NR_KEYS, .max_segs = NR_KEYS);
	}
	go_to_the_end();
	fragbuf_io_free(NULL);
	fragbuf_io_free(ERR_PTR(-ENOMEM));
}

static bool ends_key(u32 rkey, enum ib_wc_status status, int flags)
{
	struct ib_wc wc = { .status = status, .wc_flags = flags, .ex.invalidate_rkey = rkey };

	return fragbuf_io_invalidated_by(s.req->io, &wc);
}

static void only_a_valid_key_is_ended(void)
{
	struct ib_wc wc;
	int i;

	set_up();
	CHECK(!ends_key(0, IB_WC_SUCCESS, IB_WC_WITH_INVALIDATE));
	go_to(REGISTERED);
	CHECK(!ends_key(s.req->segs[0].rkey, IB_WC_SUCCESS, IB_WC_WITH_INVALIDATE));
	go_to(ANSWERED);
	CHECK(!ends_key(s.req->segs[1].rkey, IB_WC_SUCCESS, IB_WC_WITH_INVALIDATE));
	CHECK(!ends_key(s.req->segs[0].rkey ^ 1, IB_WC_SUCCESS, IB_WC_WITH_INVALIDATE));
	CHECK(!ends_key(s.req->segs[0].rkey, IB_WC_SUCCESS, IB_WC_WITH_IMM));
	CHECK(!ends_key(s.req->segs[0].rkey, IB_WC_WR_FLUSH_ERR, IB_WC_WITH_INVALIDATE));
	/* A LOCAL_INV that is on its way must not meet an MR that has a new user. */
	go_to(INVALIDATING);
	for (i = 0; i < NR_KEYS; i++)
		ends_key(s.req->segs[i].rkey, IB_WC_SUCCESS, IB_WC_WITH_INVALIDATE);
	CHECK_EQ(call_finish(), -EBUSY);
	go_to_the_end();
	CHECK(!ends_key(s.req->segs[0].rkey, IB_WC_SUCCESS, IB_WC_WITH_INVALIDATE));

	/* With all of them ended there is nothing to post. */
	go_to(ANSWERED);
	for (i = 0; i < NR_KEYS; i += 2) {
		CHECK_EQ(call_finish(), -EBUSY);
		remote_reply(s.req->segs[i].rkey, &wc);
		CHECK(fragbuf_io_invalidated_by(s.req->io, &wc));
	}
	CHECK(!fragbuf_io_prep_inv(s.req->io, NULL, 1));
	CHECK_OK(call_finish());
	check_released();
}

static void check_chain(const struct ib_send_wr *wr, const struct ib_send_wr *next, u64 last_id)
{
	for (; wr != next; wr = wr->next) {
		bool signaled = last_id && !wr->next;

		CHECK_EQ(!!(wr->send_flags & IB_SEND_SIGNALED), signaled);
		CHECK_EQ(wr->wr_id, signaled ? last_id : 0xabc00000def);
		CHECK_EQ(wr->num_sge, 0);
	}
}

static void chains(void)
{
	const struct ib_wc done = { .opcode = IB_WC_LOCAL_INV, .wr_id = 0x123456789 };
	struct ib_send_wr next = { .wr_id = 5 }, *first;
	u32 last_key = 0;
	int i;

	set_up();
	s.req->io = NEW_IO(.max_len = LEN, .max_parts = NR_KEYS, .max_segs = NR_KEYS,
			   .unsignaled_id = 0xabc00000def);
	for (i = 0; i < 4; i++) {
		struct ib_send_wr *end = i % 2 ? &next : NULL;

		go_to(REGISTERED);
		CHECK(s.req->segs[0].rkey != last_key);
		last_key = s.req->segs[0].rkey;
		first = MUST(fragbuf_io_prep_reg(s.req->io, end));
		CHECK_EQ(run_chain(first, end, IB_WR_REG_MR), NR_KEYS);
		check_chain(first, end, 0);

		first = MUST(fragbuf_io_prep_inv(s.req->io, end, done.wr_id));
		CHECK_EQ(run_chain(first, end, IB_WR_LOCAL_INV), NR_KEYS);
		check_chain(first, end, end ? 0 : done.wr_id);
		CHECK_OK(fragbuf_io_finish(s.req->io, &done));
		check_released();
	}
	CHECK(next.wr_id == 5 && !next.send_flags && !next.next);

	/* An I/O that goes by SGEs alone can share the caller's code. */
	go_to(MAPPED);
	CHECK(fragbuf_io_prep_reg(s.req->io, &next) == &next);
	CHECK(fragbuf_io_prep_inv(s.req->io, &next, 1) == &next);
	CHECK_OK(call_finish());
}

static void bad_attributes(void)
{
	static const struct {
		struct fragbuf_io_attr attr;
		int err;
	} bad[] = {
		{ { .flags = BIT(31) }, -EINVAL },
		{ { .max_len = FRAGBUF_MAX_SIZE + 1UL }, -E2BIG },
		{ { .max_len = SIZE_MAX }, -E2BIG },
		{ { .max_parts = FRAGBUF_MAX_FRAGS + 1 }, -E2BIG },
		{ { .max_parts = U32_MAX }, -E2BIG },
		{ { .max_segs = FRAGBUF_MAX_FRAGS + 1 }, -E2BIG },
	};
	struct fragbuf_io_limits limits;
	int i;

	for (i = 0; i < ARRAY_SIZE(bad); i++) {
		CHECK_ERR(fragbuf_io_alloc(env.pd, &bad[i].attr, GFP_KERNEL), bad[i].err);
		CHECK_EQ(fragbuf_io_query(env.dev, &bad[i].attr, NULL, &limits), bad[i].err);
	}
}

static void bad_registrations(void)
{
	struct fragbuf_mr_pool *foreign = new_mr_pool(new_pd(env.dev), NR_KEYS, PAGE_SIZE, 0);
	struct fragbuf_mr_pool *small = new_mr_pool(env.pd, NR_KEYS - 1, PAGE_SIZE, 0);
	int write = IB_ACCESS_REMOTE_WRITE;
	u32 nr = 0;

	set_up();
	go_to(MAPPED);
	CHECK_EQ(fragbuf_io_register(s.req->io, s.req->mrs, write, s.req->segs, &nr, GFP_KERNEL),
		 -EINVAL);
	nr = NR_KEYS;
	CHECK_EQ(fragbuf_io_register(s.req->io, foreign, write, s.req->segs, &nr, GFP_KERNEL),
		 -EINVAL);
	CHECK_EQ(fragbuf_io_register(s.req->io, small, write, s.req->segs, &nr, GFP_KERNEL),
		 -EMSGSIZE);
	CHECK_EQ(nr, NR_KEYS);
	CHECK_EQ(try_register(s.req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), -EINVAL);
	CHECK_EQ(try_register(s.req, write | IB_ACCESS_MW_BIND, GFP_KERNEL), -EINVAL);
	go_to_the_end();

	CHECK_EQ(call_add_pages(), 1);
	CHECK_OK(fragbuf_io_map(s.req->io, DMA_TO_DEVICE));
	CHECK_EQ(try_register(s.req, write, GFP_KERNEL), -EINVAL);
	CHECK_EQ(try_register(s.req, IB_ACCESS_LOCAL_WRITE, GFP_KERNEL), -EINVAL);
	CHECK_EQ(try_register(s.req, IB_ACCESS_REMOTE_ATOMIC, GFP_KERNEL), -EINVAL);
}

/* The driver fails or cuts short the mapping of each MR in turn. */
static void driver_fails_to_map(void)
{
	int i;

	set_up();
	go_to(MAPPED);
	for (i = 1; i <= NR_KEYS; i++) {
		CHECK_OK(fragbuf_mr_pool_flush(s.req->mrs));
		atomic_set(&env.adapter->fail_mr_call, i);
		CHECK_EQ(call_register(), -ENOSPC);
	}
	CHECK_OK(fragbuf_mr_pool_flush(s.req->mrs));
	env.adapter->missing_bytes = 1;
	CHECK_EQ(call_register(), -EIO);
	env.adapter->missing_bytes = 0;
	go_to_the_end();
}

static void driver_refuses_to_deregister(void)
{
	int i;

	set_up();
	for (i = 0; i < 2; i++) {
		go_to(i ? INVALIDATING : ANSWERED);
		env.adapter->dereg_error = -EIO;
		CHECK_EQ(fragbuf_io_abort(s.req->io), -EIO);
		CHECK_EQ(fragbuf_io_abort(s.req->io), -EIO);

		/* The keys may still work, so the memory must still be there. See mr/stuck.c. */
		CHECK(usage().pinned_pages == NR_KEYS && usage().mappings);
		CHECK_EQ(call_finish(), -EBUSY);
		CHECK_EQ(call_finish_with_success(), -EBUSY);
		CHECK_EQ(call_add_pages(), -EBUSY);
		CHECK_EQ(call_sges(), -EBUSY);
		CHECK_EQ(call_prep_reg(), -EBUSY);
		CHECK_EQ(call_prep_inv(), -EBUSY);
		CHECK_EQ(usage().stuck_mrs, NR_KEYS - 1);

		env.adapter->dereg_error = 0;
		CHECK_OK(fragbuf_io_abort(s.req->io));
		check_released();
	}
	go_to_the_end();
}

/* The driver refuses the first MR alone. */
static void abort_is_refused_once(void)
{
	set_up();
	go_to(ANSWERED);
	atomic_set(&env.adapter->fail_mr_call, 1);
	CHECK_EQ(fragbuf_io_abort(s.req->io), -ENOSPC);
	CHECK_EQ(usage().pinned_pages, NR_KEYS);
	CHECK_OK(fragbuf_io_abort(s.req->io));
	check_released();
	go_to_the_end();
}

const struct test_case io_states_cases[] = {
	CASE(calls_out_of_order, ON_EVERY),
	CASE(finish_before_posting, ON_ANY),
	CASE(abort_in_every_state, ON_EVERY),
	CASE(free_in_every_state, ON_ANY),
	CASE(only_a_valid_key_is_ended, ON_ANY),
	CASE(chains, ON_ADAPTER),
	CASE(bad_attributes, ON_ADAPTER),
	CASE(bad_registrations, ON_ADAPTER),
	CASE(driver_fails_to_map, ON_ADAPTER),
	CASE(driver_refuses_to_deregister, ON_ADAPTER),
	CASE(abort_is_refused_once, ON_ADAPTER),
	{}
};
