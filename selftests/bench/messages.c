// SPDX-License-Identifier: GPL-2.0
/* A whole cycle of sending or receiving, beside the copy alone. */
#include "by_hand.h"
#include "sources.h"

static struct lane {
	struct iov_iter iter;
	struct fragbuf *buf;
	void *flat;
	struct plain plain;
} lanes[MAX_LANES];

struct message {
	size_t len;
	size_t size, frag_size;		/* of the buffer */
	enum source kind;
	/*
	 * Hardened usercopy looks up the object behind each copy_from_iter() whose length is not a
	 * constant. fragbuf has that done only for user memory, and so has a fair baseline.
	 */
	bool checked;
	const char *name;
};

static const struct message messages[] = {
	{ 64, SZ_4K, 0, KVEC, false, "64 bytes" },
	{ 64, SZ_4K, 0, KVEC, true, "64 bytes, beside a hardened copy" },
	{ 64, SZ_1M, 0, KVEC, false, "64 bytes in a buffer of 1 MiB" },
	{ SZ_64K, SZ_64K, 0, KVEC, false, "64 KiB" },
	{ SZ_64K, SZ_64K, SZ_4K, KVEC, false, "64 KiB in 4 KiB" },
	{ 64, SZ_4K, 0, USER_SMALL, true, "64 bytes, user" },
	{ SZ_64K, SZ_64K, 0, USER_SMALL, true, "64 KiB, user" },
	{ SZ_64K, SZ_64K, SZ_4K, USER_SMALL, true, "64 KiB in 4 KiB, user" },
};

/* Each of these works on a fresh copy of the iterator, and returns true if it has failed. */
static __always_inline bool cycle(const struct lane *lane, int rw, size_t len)
{
	struct iov_iter iter = lane->iter;
	struct ib_send_wr send;
	struct ib_recv_wr recv;

	if (rw == READ)
		return fragbuf_prep_recv(lane->buf, &recv) || fragbuf_received(lane->buf, len) ||
		       fragbuf_drain(lane->buf, 0, &iter) != len;
	if (fragbuf_fill(lane->buf, &iter) < 0 || fragbuf_prep_send(lane->buf, &send))
		return true;
	fragbuf_sent(lane->buf);
	return false;
}

static __always_inline bool copy(void *memory, size_t len, struct iov_iter *iter, int rw,
				 bool checked)
{
	if (rw == READ)
		return len != (checked ? copy_to_iter(memory, len, iter) :
					 _copy_to_iter(memory, len, iter));
	return len != (checked ? copy_from_iter(memory, len, iter) :
				 _copy_from_iter(memory, len, iter));
}

static __always_inline bool copy_flat(const struct lane *lane, int rw, size_t len, bool checked)
{
	struct iov_iter iter = lane->iter;

	return copy(lane->flat, len, &iter, rw, checked);
}

static __always_inline bool copy_plain(const struct lane *lane, int rw, bool checked)
{
	struct iov_iter iter = lane->iter;
	u32 i;

	for (i = 0; i < lane->plain.count; i++)
		if (copy(lane->plain.memory[i], min_t(size_t, iov_iter_count(&iter), SZ_4K), &iter,
			 rw, checked))
			return true;
	return false;
}

static __always_inline void take_turn(struct duel *duel, const struct message *m, int rw,
				      bool checked)
{
	size_t len = m->len;
	u32 i;

	BATCH(duel, OURS, i, cycle(&lanes[i], rw, len));
	if (m->frag_size)
		BATCH(duel, BASELINE, i, copy_plain(&lanes[i], rw, checked));
	else
		BATCH(duel, BASELINE, i, copy_flat(&lanes[i], rw, len, checked));
}

static __always_inline void message_row(struct bench *b, const struct message *m, int rw)
{
	struct duel *duel = duel_start(b, lanes_for(m->size), "copy alone", "%s %s",
				       rw == WRITE ? "send" : "receive", m->name);
	u32 i;

	if (!duel || !has_source(m->kind))
		return;
	for (i = 0; i < duel->lanes; i++) {
		lanes[i].iter = source_iter(m->kind, rw, i, m->len);
		lanes[i].buf = bench_alloc(b, m->size, m->frag_size,
					   rw == WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
		lanes[i].flat = kzalloc(PAGE_ALIGN(m->len), GFP_KERNEL);
		b->failed |= plain_alloc(&lanes[i].plain, b->pd, m->len) || !lanes[i].flat;
	}

	while (duel_next_turn(duel))
		if (m->checked)
			take_turn(duel, m, rw, true);
		else
			take_turn(duel, m, rw, false);

	for (i = 0; i < duel->lanes; i++) {
		fragbuf_free(lanes[i].buf);
		kfree(lanes[i].flat);
		plain_free(&lanes[i].plain, b->pd);
	}
}

void bench_messages(struct bench *b)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(messages); i++) {
		message_row(b, &messages[i], WRITE);
		message_row(b, &messages[i], READ);
	}
}
