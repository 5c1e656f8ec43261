// SPDX-License-Identifier: GPL-2.0
/* In time: a message beside its copy alone, and the choice between a copy and a wrap. */
#include "sources.h"

static struct lane {
	struct iov_iter iter;
	struct fragbuf *buf;
	struct fragbuf_pool *pool;
	void *flat;
} lanes[MAX_LANES];

/* Each of these works on a fresh copy of the iterator, and returns true if it has failed. */
static __always_inline bool send(const struct lane *lane)
{
	struct iov_iter iter = lane->iter;
	struct ib_send_wr wr;
	bool failed;

	failed = fragbuf_fill(lane->buf, &iter) < 0 || fragbuf_prep_send(lane->buf, &wr);
	fragbuf_sent(lane->buf);
	return failed;
}

static __always_inline bool receive(const struct lane *lane, size_t len)
{
	struct iov_iter iter = lane->iter;
	struct ib_recv_wr wr;

	return fragbuf_prep_recv(lane->buf, &wr) || fragbuf_received(lane->buf, len) ||
	       fragbuf_drain(lane->buf, 0, &iter) != len;
}

static __always_inline bool copy_alone(const struct lane *lane, int rw, size_t len)
{
	struct iov_iter iter = lane->iter;

	if (rw == WRITE)
		return copy_from_iter(lane->flat, len, &iter) != len;
	return copy_to_iter(lane->flat, len, &iter) != len;
}

static void message_rows(struct bench *b, int rw, size_t len, u32 target)
{
	size_t size = max_t(size_t, len, SZ_4K);
	u32 count = lanes_for(len), i;
	bool failed = false;
	struct duel *duel;

	for (i = 0; i < count; i++) {
		lanes[i].iter = source_iter(SOURCE_KVEC, rw, i, len);
		lanes[i].buf = bench_alloc(b, size, 0,
					   rw == WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
		lanes[i].flat = kzalloc(size, GFP_KERNEL);
		b->failed |= !lanes[i].flat;
	}

	duel = duel_start(b, count, 1, target, "copy alone", "%s %zu bytes",
			  rw == WRITE ? "send" : "receive", len);
	while (duel_next_turn(duel)) {
		if (rw == WRITE) {
			BATCH(duel, OURS, i, failed |= send(&lanes[i]));
			BATCH(duel, BASELINE, i, failed |= copy_alone(&lanes[i], WRITE, len));
		} else {
			BATCH(duel, OURS, i, failed |= receive(&lanes[i], len));
			BATCH(duel, BASELINE, i, failed |= copy_alone(&lanes[i], READ, len));
		}
		b->failed = failed;
	}

	for (i = 0; i < count; i++) {
		fragbuf_free(lanes[i].buf);
		kfree(lanes[i].flat);
	}
}

static void all_message_rows(struct bench *b)
{
	message_rows(b, WRITE, 64, 125);
	message_rows(b, READ, 64, 125);
	message_rows(b, WRITE, SZ_64K, 102);
	message_rows(b, READ, SZ_64K, 102);
}

void time_messages(struct bench *b)
{
	with_sources(b, all_message_rows);
}

enum way { CHOOSE, COPY, WRAP };

/* From the caller's memory to a SEND's list, and back. Returns true if that has failed. */
static noinline bool send_by(enum way way, const struct lane *lane, struct ib_pd *pd)
{
	struct iov_iter iter = lane->iter;
	struct ib_send_wr wr;
	struct fragbuf *buf;
	bool failed;

	if (way == CHOOSE)
		buf = fragbuf_copy_or_wrap(lane->pool, pd, &iter, SIZE_MAX, GFP_KERNEL);
	else if (way == WRAP)
		buf = fragbuf_wrap(pd, &iter, SIZE_MAX, GFP_KERNEL);
	else
		buf = fragbuf_pool_get(lane->pool, pd, GFP_KERNEL);
	if (IS_ERR(buf))
		return true;

	failed = (way == COPY && fragbuf_fill(buf, &iter) < 0) || fragbuf_prep_send(buf, &wr);
	fragbuf_sent(buf);
	fragbuf_free(buf);
	return failed;
}

static void choice_rows(struct bench *b, enum source_kind kind, size_t len)
{
	static const char * const kinds[] = {
		[SOURCE_ADJACENT] = "adjacent",
		[SOURCE_SCATTERED] = "scattered",
		[SOURCE_USER] = "user",
	};
	struct fragbuf_pool_attr attr = { .buf = { .size = len, .dir = DMA_TO_DEVICE }, .min = 1 };
	u32 count = lanes_for(len), i;
	struct ib_pd *pd = b->pd;
	struct duel *duel;
	bool can_wrap = true;

	for (i = 0; i < count; i++) {
		lanes[i].iter = source_iter(kind, WRITE, i, len);
		lanes[i].pool = fragbuf_pool_create(pd->device, &attr);
		b->failed |= IS_ERR(lanes[i].pool);
		/* A wrap is no choice if it has more SGEs than a SEND may. */
		can_wrap &= !send_by(WRAP, &lanes[i], pd);
	}

	duel = duel_start(b, count, 1, 125, "copy", "copy_or_wrap, %zu bytes, %s", len,
			  kinds[kind]);
	duel->against[OTHER_BASELINE] = "wrap";
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, b->failed |= send_by(CHOOSE, &lanes[i], pd));
		BATCH(duel, BASELINE, i, b->failed |= send_by(COPY, &lanes[i], pd));
		if (can_wrap)
			BATCH(duel, OTHER_BASELINE, i, b->failed |= send_by(WRAP, &lanes[i], pd));
	}

	for (i = 0; i < count; i++)
		fragbuf_pool_destroy(lanes[i].pool);
}

static void all_choice_rows(struct bench *b)
{
	static const size_t lengths[] = {
		256, SZ_1K, SZ_2K, SZ_4K, SZ_8K, SZ_16K, SZ_32K, SZ_64K, SZ_256K, SZ_1M,
	};
	/* User-Mode Linux reaches user memory by walking page tables in software. */
	enum source_kind kind, last = IS_ENABLED(CONFIG_UML) ? SOURCE_SCATTERED : SOURCE_USER;
	int i;

	for (kind = SOURCE_ADJACENT; kind <= last; kind++)
		for (i = 0; i < ARRAY_SIZE(lengths); i++)
			if (kind != SOURCE_SCATTERED || lengths[i] > PAGE_SIZE)
				choice_rows(b, kind, lengths[i]);
}

void time_choice(struct bench *b)
{
	with_sources(b, all_choice_rows);
}
