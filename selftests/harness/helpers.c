// SPDX-License-Identifier: GPL-2.0
/* Helpers for buffers and the peer. */
#include <linux/mm.h>

#include "helpers.h"
#include "hooks/link.h"

void poll_again(const char *file, int line, const char *what, unsigned long since)
{
	if (time_after(jiffies, since + PATIENCE))
		test_fail(file, line, "%s never came true", what);
	schedule_timeout_idle(1);
}

u32 random_below(u32 limit)
{
	return reciprocal_scale(prandom_u32_state(&env.random), limit);
}

static void free_scratch(void *data)
{
	kvfree(data);
}

u8 *scratch(size_t len)
{
	return keep(MUST(kvzalloc(len ?: 1, GFP_KERNEL)), free_scratch);
}

void randomize(u8 *data, size_t len)
{
	u64 state = prandom_u32_state(&env.random);
	size_t i;

	for (i = 0; i < len; i += sizeof(state)) {
		u64 word;

		state = state * 6364136223846793005ULL + 1442695040888963407ULL;
		word = (state ^ state >> 29) | 0x0101010101010101ULL;
		if (len - i >= sizeof(word))
			memcpy(data + i, &word, sizeof(word));
		else
			memcpy(data + i, &word, len - i);
	}
}

u8 *random_data(size_t len)
{
	u8 *data = scratch(len);

	randomize(data, len);
	return data;
}

void check_bytes(const char *file, int line, const u8 *got, const u8 *want, size_t len)
{
	size_t i;

	if (want ? !memcmp(got, want, len) : !memchr_inv(got, 0, len))
		return;
	for (i = 0; got[i] == (want ? want[i] : 0); i++)
		;
	test_fail(file, line, "byte %zu of %zu is %#x, not %#x", i, len, got[i],
		  want ? want[i] : 0);
}

struct fragbuf_usage usage(void)
{
	struct fragbuf_usage now;

	fragbuf_get_usage(&now);
	return now;
}

static void free_buf(void *buf)
{
	fragbuf_free(buf);
}

struct fragbuf *kept_buf(struct fragbuf *buf)
{
	return keep(MUST(buf), free_buf);
}

static void free_mr(void *mr)
{
	fragbuf_deregister(mr);
}

struct fragbuf_mr *kept_mr(struct fragbuf_mr *mr)
{
	return keep(MUST(mr), free_mr);
}

static void free_pd(void *pd)
{
	ib_dealloc_pd(pd);
}

struct ib_pd *new_pd(struct ib_device *dev)
{
	return keep(MUST(ib_alloc_pd(dev, 0)), free_pd);
}

struct fragbuf *try_alloc(const struct fragbuf_attr *attr)
{
	return fragbuf_alloc(env.pd, attr, GFP_KERNEL);
}

static void free_pool(void *pool)
{
	fragbuf_pool_destroy(pool);
}

struct fragbuf_pool *kept_pool(struct fragbuf_pool *pool)
{
	return keep(MUST(pool), free_pool);
}

struct fragbuf_pool *new_pool(struct ib_device *dev, const struct fragbuf_pool_attr *attr)
{
	return kept_pool(fragbuf_pool_create(dev, attr));
}

static void free_mr_pool(void *pool)
{
	fragbuf_mr_pool_destroy(pool);
}

struct fragbuf_mr_pool *kept_mr_pool(struct fragbuf_mr_pool *pool)
{
	return keep(MUST(pool), free_mr_pool);
}

struct fragbuf_mr_pool *new_mr_pool(struct ib_pd *pd, u32 count, size_t max_len, u32 flags)
{
	struct fragbuf_mr_pool_attr attr = {
		.name = "test MRs", .count = count, .max_len = max_len, .flags = flags,
	};

	return kept_mr_pool(fragbuf_mr_pool_create(pd, &attr));
}

static void free_arena(void *arena)
{
	fragbuf_arena_destroy(arena);
}

struct fragbuf_arena *new_arena(size_t slot_size, u32 nr_slots, enum dma_data_direction dir)
{
	struct fragbuf_arena_attr attr = {
		.slot_size = slot_size, .nr_slots = nr_slots, .dir = dir,
	};

	return keep(MUST(fragbuf_arena_create(env.pd, &attr, GFP_KERNEL)), free_arena);
}

struct fragbuf *pool_buf(struct fragbuf_pool *pool)
{
	return kept_buf(fragbuf_pool_get(pool, env.pd, GFP_KERNEL));
}

struct fragbuf *new_slice(struct fragbuf *buf, size_t offset, size_t len)
{
	return kept_buf(fragbuf_slice(buf, offset, len, GFP_KERNEL));
}

struct fragbuf *new_wrap(struct ib_pd *pd, struct iov_iter *iter)
{
	return kept_buf(fragbuf_wrap(pd, iter, SIZE_MAX, GFP_KERNEL));
}

struct fragbuf_mr *try_pool_mr(struct fragbuf_mr_pool *pool, struct fragbuf *buf, int access,
			       gfp_t gfp)
{
	return fragbuf_mr_pool_get(pool, buf, 0, fragbuf_size(buf), access, gfp);
}

struct fragbuf_mr *pool_mr(struct fragbuf_mr_pool *pool, struct fragbuf *buf, int access)
{
	return kept_mr(try_pool_mr(pool, buf, access, GFP_KERNEL));
}

void put_mr(struct fragbuf_mr *mr)
{
	forget(mr);
	fragbuf_mr_put(mr);
}

void discard_mr(struct fragbuf_mr *mr)
{
	forget(mr);
	fragbuf_mr_discard(mr);
}

ssize_t fill_from(struct fragbuf *buf, const void *data, size_t len)
{
	struct kvec kvec = { (void *)data, len };
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, len);
	return fragbuf_fill(buf, &iter);
}

ssize_t drain_to(struct fragbuf *buf, size_t offset, void *data, size_t len)
{
	struct kvec kvec = { data, len };
	struct iov_iter iter;

	iov_iter_kvec(&iter, READ, &kvec, 1, len);
	return fragbuf_drain(buf, offset, &iter);
}

u8 *fill_random(struct fragbuf *buf, size_t len)
{
	u8 *data = random_data(len);

	CHECK_EQ(fill_from(buf, data, len), len);
	return data;
}

void check_message(const char *file, int line, struct fragbuf *buf, const u8 *want, size_t len)
{
	u8 *got = scratch(len + 1);

	test_check_eq(file, line, "the length", fragbuf_len(buf), len);
	test_check_eq(file, line, "the drain", drain_to(buf, 0, got, len + 1), len);
	check_bytes(file, line, got, want, len);
	drop(got);
}

static void close_link(void *link)
{
	link_close(link);
}

struct link *new_link(void)
{
	return keep(MUST(link_open(env.pd)), close_link);
}

struct peer *peer(void)
{
	if (!env.peer)
		env.peer = MUST(env.adapter ? adapter_peer_open(env.pd) : wire_peer_open(env.pd));
	return env.peer;
}

int post_reg(struct fragbuf_mr *mr)
{
	struct ib_reg_wr wr = {};

	CHECK_OK(fragbuf_mr_prep_reg(mr, &wr));
	return peer()->ops->post(peer(), &wr.wr);
}

int post_inv(struct fragbuf_mr *mr)
{
	struct ib_send_wr wr = {};

	CHECK_OK(fragbuf_mr_prep_inv(mr, &wr));
	return peer()->ops->post(peer(), &wr);
}

const struct ib_wc plain_reply = { .opcode = IB_WC_RECV };
const struct ib_wc inv_completion = { .opcode = IB_WC_LOCAL_INV, .wr_id = 1 };

void end_key(struct fragbuf_mr *mr)
{
	struct ib_recv_wr empty = {};
	struct ib_wc wc;

	if (env.adapter && env.adapter->profile->no_local_inv) {
		CHECK_OK(peer()->ops->give(peer(), &empty, NULL, 0, fragbuf_mr_rkey(mr), &wc));
		CHECK(fragbuf_mr_invalidated_by(mr, &wc));
	} else {
		CHECK(!fragbuf_mr_invalidated_by(mr, &plain_reply));
		CHECK_OK(post_inv(mr));
		CHECK(fragbuf_mr_invalidated_by(mr, &inv_completion));
	}
}

size_t mr_bytes(u32 pages)
{
	pages = min(pages, env.dev->attrs.max_fast_reg_page_list_len);
	return min_t(size_t, pages * PAGE_SIZE, PEER_MAX_LEN);
}

size_t recv_frag_size(size_t size, size_t frag_size)
{
	return DIV_ROUND_UP(size, frag_size) > env.dev->attrs.max_recv_sge ? size : frag_size;
}

struct fragbuf_mr *live_mr(struct fragbuf *buf, size_t offset, size_t len, int access)
{
	struct fragbuf_mr *mr = kept_mr(fragbuf_register(buf, offset, len, access, GFP_KERNEL));

	CHECK_OK(post_reg(mr));
	return mr;
}

int peer_read(struct fragbuf_mr *mr, s64 offset, void *data, size_t len)
{
	return peer()->ops->access(peer(), fragbuf_mr_rkey(mr), fragbuf_mr_iova(mr) + offset,
				   data, len, false);
}

int peer_write(struct fragbuf_mr *mr, s64 offset, const void *data, size_t len)
{
	return peer()->ops->access(peer(), fragbuf_mr_rkey(mr), fragbuf_mr_iova(mr) + offset,
				   (void *)data, len, true);
}

void check_taken(const char *file, int line, struct ib_send_wr *wr, const u8 *want, size_t len)
{
	size_t listed = 0;
	u8 *got;
	int i;

	for (i = 0; i < wr->num_sge; i++) {
		test_check_eq(file, line, "an SGE's being empty", !wr->sg_list[i].length, 0);
		listed += wr->sg_list[i].length;
	}
	test_check_eq(file, line, "the sum of the SGEs", listed, len);

	got = scratch(len);
	test_check_eq(file, line, "what the peer took", peer()->ops->take(peer(), wr, got), len);
	check_bytes(file, line, got, want, len);
	drop(got);
}

void check_sends(const char *file, int line, struct fragbuf *buf, const u8 *want, size_t len)
{
	struct ib_send_wr wr = {};

	test_check_eq(file, line, "the prep", fragbuf_prep_send(buf, &wr), 0);
	check_taken(file, line, &wr, want, len);
	fragbuf_sent(buf);
}

void check_reads(const char *file, int line, struct fragbuf_mr *mr, const u8 *want, size_t len)
{
	u8 *got = scratch(len);

	test_check_eq(file, line, "the peer's READ", peer_read(mr, 0, got, len), 0);
	check_bytes(file, line, got, want, len);
	drop(got);
}

u8 *deliver(struct fragbuf *buf, size_t len)
{
	u8 *data = random_data(len);
	struct ib_recv_wr wr = {};
	struct ib_wc wc;

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	CHECK_OK(peer()->ops->give(peer(), &wr, data, len, 0, &wc));
	CHECK_EQ(wc.byte_len, len);
	CHECK_OK(fragbuf_received(buf, wc.byte_len));
	return data;
}
