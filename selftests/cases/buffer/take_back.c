// SPDX-License-Identifier: GPL-2.0
/* What a buffer holds after a take-back, which must not depend on whether DMA bounces. */
#include "area.h"
#include "helpers.h"

#define SIZE	2048
#define WRITTEN	1000
#define CLAIMED	16

/* Whole pages and a short tail. */
#define WRAP_LEN	(2 * PAGE_SIZE + 128)

static u8 *receive_into(struct fragbuf *buf, size_t len)
{
	struct ib_recv_wr wr = {};
	u8 *data = random_data(len);
	struct ib_wc wc;

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	CHECK_OK(peer()->ops->give(peer(), &wr, data, len, 0, &wc));
	return data;
}

static void check_area(struct area *area, enum iter_kind kind, const u8 *want)
{
	u8 *got = scratch(WRAP_LEN);

	area_get(area, kind, 0, got, WRAP_LEN);
	CHECK_BYTES(got, want, WRAP_LEN);
	drop(got);
}

static struct fragbuf *wrap_area(struct area *area, enum iter_kind kind, int rw)
{
	struct kvec kvec = { .iov_base = area->kernel, .iov_len = WRAP_LEN };
	struct iovec iov = { .iov_base = area->user, .iov_len = WRAP_LEN };
	struct iov_iter iter;

	if (kind == KIND_IOVEC)
		iov_iter_init(&iter, rw, &iov, 1, WRAP_LEN);
	else
		iov_iter_kvec(&iter, rw, &kvec, 1, WRAP_LEN);
	return new_wrap(env.pd, &iter);
}

/* A filesystem zeroes what lies past the end of the file, and frees the wrap after that. */
static void free_leaves_a_wrap_alone(void)
{
	struct area *area = new_area(WRAP_LEN);
	u8 *zeroes = scratch(WRAP_LEN);
	int way;

	for (way = 0; way < 16; way++) {
		enum iter_kind kind = way & 1 ? KIND_IOVEC : KIND_VMALLOC;
		struct fragbuf *wrap = wrap_area(area, kind, READ);
		struct fragbuf *buf = way & 2 ? new_slice(wrap, 0, WRAP_LEN) : wrap;
		u8 *data;

		/* A registration then has the last reference. */
		if (way & 4)
			kept_mr(fragbuf_register(buf, 0, 1, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL));
		data = receive_into(buf, WRAP_LEN);
		if (way & 8)
			fragbuf_sent(buf);
		else
			CHECK_OK(fragbuf_received(buf, CLAIMED));
		check_area(area, kind, data);

		area_put(area, kind, 0, zeroes, WRAP_LEN);
		drop(wrap);
		drop_after(zeroes);
		check_area(area, kind, zeroes);
	}
}

static void wrap_is_handed_over_as_the_caller_left_it(void)
{
	struct area *area = new_area(WRAP_LEN);
	u8 *want = random_data(WRAP_LEN);
	struct fragbuf *buf = wrap_area(area, KIND_VMALLOC, READ);

	deliver(buf, WRAP_LEN);
	area_put(area, KIND_VMALLOC, 0, want, WRAP_LEN);
	memcpy(want, deliver(buf, CLAIMED), CLAIMED);
	check_area(area, KIND_VMALLOC, want);
	drop(buf);
	check_area(area, KIND_VMALLOC, want);

	buf = wrap_area(area, KIND_VMALLOC, WRITE);
	CHECK_SENDS(buf, want, WRAP_LEN);
	randomize(want, WRAP_LEN);
	area_put(area, KIND_VMALLOC, 0, want, WRAP_LEN);
	CHECK_SENDS(buf, want, WRAP_LEN);
}

enum origin { ALLOCATED, POOLED, SLOT, SLICE, WRAPPED, NR_ORIGINS };

/* A buffer of SIZE bytes. Its memory starts out stale, unless it is wrapped. */
static struct fragbuf *buffer_from(enum origin origin, enum dma_data_direction dir)
{
	struct fragbuf_attr attr = {
		.size = SIZE, .dir = dir, .backing = &new_backing(NULL)->backing,
	};
	struct kvec kvec = { .iov_base = scratch(SIZE), .iov_len = SIZE };
	struct iov_iter iter;

	switch (origin) {
	case ALLOCATED:
		return kept_buf(try_alloc(&attr));
	case POOLED:
		return pool_buf(NEW_POOL(.buf = attr));
	case SLOT:
		return kept_buf(fragbuf_arena_get(new_arena(SIZE, 2, dir)));
	case SLICE:
		attr.size += 256;
		return new_slice(kept_buf(try_alloc(&attr)), 256, SIZE);
	default:
		iov_iter_kvec(&iter, READ, &kvec, 1, SIZE);
		return new_wrap(env.pd, &iter);
	}
}

static u8 *write_through_a_key(struct fragbuf *buf)
{
	struct fragbuf_mr *mr = live_mr(buf, 0, SIZE, IB_ACCESS_REMOTE_WRITE);
	u8 *want = scratch(SIZE);

	randomize(want, WRITTEN);
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	CHECK_OK(peer_write(mr, 0, want, WRITTEN));
	return want;
}

enum reveal { BY_SET_LEN, BY_SLICE, BY_WRITE, BY_POKE, BY_SEND, NR_REVEALS };

static void check_revealed(struct fragbuf *buf, enum reveal reveal, u8 *want)
{
	switch (reveal) {
	case BY_SLICE:
		buf = new_slice(buf, 0, SIZE);
		break;
	case BY_WRITE:
		want[500] ^= 1;
		CHECK_OK(fragbuf_write(buf, 500, want + 500, 1));
		CHECK_MESSAGE(buf, want, 501);
		break;
	case BY_POKE:
		CHECK_BYTES(MUST(fragbuf_poke(buf, 500, 8)), want + 500, 8);
		break;
	case BY_SEND:
		CHECK_SENDS(buf, want, CLAIMED);
		break;
	default:
		break;
	}
	CHECK_OK(fragbuf_set_len(buf, SIZE));
	CHECK_MESSAGE(buf, want, SIZE);
}

static void bytes_past_a_short_take_back(void)
{
	void *mark = scratch(0);
	enum reveal reveal;
	enum origin origin;

	for (origin = 0; origin < NR_ORIGINS; origin++) {
		for (reveal = 0; reveal < (origin == WRAPPED ? BY_WRITE : NR_REVEALS); reveal++) {
			struct fragbuf *buf = buffer_from(origin, reveal < BY_WRITE ?
							  DMA_FROM_DEVICE : DMA_BIDIRECTIONAL);
			u8 *want = write_through_a_key(buf);

			CHECK_OK(fragbuf_received(buf, CLAIMED));
			check_revealed(buf, reveal, want);
			drop_after(mark);
		}
	}
}

static void parent_shows_all_that_a_slice_was_given(void)
{
	struct fragbuf *parent = buffer_from(ALLOCATED, DMA_FROM_DEVICE), *slice;
	u8 *want;

	CHECK_OK(fragbuf_set_len(parent, SIZE));
	slice = new_slice(parent, 0, SIZE);
	want = write_through_a_key(slice);
	CHECK_OK(fragbuf_received(slice, CLAIMED));
	CHECK_MESSAGE(parent, want, SIZE);
}

static void sent_after_a_peers_write(void)
{
	enum origin origin;

	for (origin = 0; origin < NR_ORIGINS; origin++) {
		struct fragbuf *buf = buffer_from(origin, DMA_BIDIRECTIONAL);
		u8 *want;

		CHECK_OK(fragbuf_set_len(buf, CLAIMED));
		want = write_through_a_key(buf);
		fragbuf_sent(buf);
		CHECK_MESSAGE(buf, want, CLAIMED);
		check_revealed(buf, BY_SET_LEN, want);
	}
}

/* A WRITE with immediate data uses up a RECV and reports a length, but puts nothing into it. */
static void check_empty_recv(struct fragbuf *buf, bool through_mr)
{
	struct fragbuf_mr *mr = NULL;
	struct ib_recv_wr wr;

	if (through_mr)
		mr = live_mr(buf, 0, SIZE, IB_ACCESS_LOCAL_WRITE);
	CHECK_OK(mr ? fragbuf_mr_prep_recv(mr, &wr) : fragbuf_prep_recv(buf, &wr));
	CHECK_OK(fragbuf_received(buf, SIZE));
	CHECK_MESSAGE(buf, NULL, SIZE);
	if (mr)
		drop(mr);
}

static void recv_shows_nothing_of_the_allocator(void)
{
	enum origin origin;
	int way;

	for (origin = 0; origin < WRAPPED; origin++)
		for (way = 0; way < 4; way++)
			check_empty_recv(buffer_from(origin, way & 1 ? DMA_FROM_DEVICE :
								       DMA_BIDIRECTIONAL), way & 2);
}

enum last_use {
	RECEIVED, RECEIVED_LESS, FLUSHED, FREED_POSTED, READ_INTO, BY_KEY, IN_A_SLICE, FILLED
};

/* Some drivers give a READ's completion no length. */
static void read_into(struct fragbuf *buf)
{
	const struct ib_wc wc = { .opcode = IB_WC_RDMA_READ };
	struct ib_rdma_wr wr = {};

	CHECK_OK(fragbuf_prep_read(buf, WRITTEN, &wr));
	CHECK_OK(peer()->ops->serve(peer(), &wr, random_data(WRITTEN), WRITTEN));
	CHECK_OK(fragbuf_received_wc(buf, &wc));
}

static void use_and_free(struct fragbuf *buf, enum last_use use)
{
	struct ib_wc wc = { .opcode = IB_WC_RECV, .byte_len = WRITTEN };
	void *mark = scratch(0);

	if (use == FILLED)
		fill_random(buf, SIZE);
	else if (use == READ_INTO)
		read_into(buf);
	else if (use == BY_KEY)
		write_through_a_key(buf);
	else if (use == IN_A_SLICE)
		deliver(new_slice(buf, 256, WRITTEN + 24), WRITTEN);
	else
		receive_into(buf, WRITTEN);

	if (use == FLUSHED)
		wc.status = IB_WC_WR_FLUSH_ERR;
	if (use == RECEIVED || use == FLUSHED)
		CHECK_EQ(fragbuf_received_wc(buf, &wc), wc.status ? -EIO : 0);
	if (use == RECEIVED_LESS || use == BY_KEY)
		CHECK_OK(fragbuf_received(buf, CLAIMED));
	drop_after(mark);
	drop(buf);
}

static void recv_shows_nothing_of_the_last_user(void)
{
	enum last_use use;
	int way;

	for (way = 0; way < 4; way++) {
		enum dma_data_direction dir = way & 1 ? DMA_FROM_DEVICE : DMA_BIDIRECTIONAL;
		struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = SIZE, .dir = dir }, .max = 1);

		for (use = 0; use <= (way & 1 ? IN_A_SLICE : FILLED); use++) {
			struct fragbuf *buf;

			use_and_free(pool_buf(pool), use);
			buf = pool_buf(pool);
			check_empty_recv(buf, way & 2);
			drop(buf);
		}
	}
}

const struct test_case buffer_take_back_cases[] = {
	CASE(free_leaves_a_wrap_alone, ON_ANY, "noncoherent"),
	CASE(wrap_is_handed_over_as_the_caller_left_it, ON_ANY, "noncoherent"),
	CASE(bytes_past_a_short_take_back, ON_ANY, "noncoherent"),
	CASE(parent_shows_all_that_a_slice_was_given, ON_ANY, "noncoherent"),
	CASE(sent_after_a_peers_write, ON_ANY, "noncoherent"),
	CASE(recv_shows_nothing_of_the_allocator, ON_ADAPTER, "noncoherent"),
	CASE(recv_shows_nothing_of_the_last_user, ON_ADAPTER, "noncoherent"),
	{}
};
