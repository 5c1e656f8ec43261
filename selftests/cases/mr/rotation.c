// SPDX-License-Identifier: GPL-2.0
/* No rkey comes again within 256 uses, nor then with its iova: a late access finds no memory. */
#include "request.h"

#define SPAN	256

struct history {
	u32 keys[SPAN - 1];
	u32 count;
};

static struct history *new_history(void)
{
	return (struct history *)scratch(sizeof(struct history));
}

static void note_key(struct history *history, u32 rkey)
{
	u32 age;

	for (age = 1; age < SPAN && age <= history->count; age++)
		if (history->keys[(history->count - age) % (SPAN - 1)] == rkey)
			FAIL("key %#x comes again after %u uses", rkey, age);
	history->keys[history->count++ % (SPAN - 1)] = rkey;
}

static struct fragbuf_mr *noted_mr(struct history *history, struct fragbuf *buf)
{
	struct fragbuf_mr *mr = kept_mr(fragbuf_register(buf, 0, 1, ANY_ACCESS, GFP_KERNEL));

	note_key(history, fragbuf_mr_rkey(mr));
	return mr;
}

/* Each MR gets the index of the last, and a byte that is constant or counts. */
static void one_mr_after_another(void)
{
	struct history *history = new_history();
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int i;

	for (i = 0; i < SPAN + 10; i++)
		drop(noted_mr(history, buf));
}

static void indices_far_apart(void)
{
	static const u32 distances[] = { 64, 256, 1000, 1024, 4000, 4096, 65536, 1048576 };
	struct history *history = new_history();
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int i, j;

	for (i = 0; i < ARRAY_SIZE(distances); i++) {
		struct fragbuf_mr *far;

		env.adapter->lowest_index = 10 + distances[i];
		far = noted_mr(history, buf);
		env.adapter->lowest_index = 10;
		for (j = 0; j < 3; j++)
			drop(noted_mr(history, buf));
		drop(far);
	}
	drop(noted_mr(history, buf));
}

static void use_io(struct history *history, struct test_io *req, struct page_set *set)
{
	add_islands(req, set, 1);
	start_request(req, DMA_TO_DEVICE, ISLAND_LEN);
	note_key(history, req->segs[0].rkey);
	if (random_below(16))
		end_request(req);
	else
		CHECK_OK(fragbuf_io_abort(req->io));
}

static void use_buffer(struct history *history, struct fragbuf_mr_pool *mrs, struct fragbuf *buf)
{
	struct fragbuf_mr *mr = pool_mr(mrs, buf, ANY_ACCESS);

	note_key(history, fragbuf_mr_rkey(mr));
	while (!random_below(4)) {
		fragbuf_mr_rearm(mr);
		note_key(history, fragbuf_mr_rkey(mr));
	}
	if (random_below(16))
		put_mr(mr);
	else
		discard_mr(mr);
}

/* A CPU's cache hands out the same MR again and again, until that is replaced. */
static void every_use_of_a_pool(void)
{
	struct history *history = new_history();
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(mrs, .max_len = PAGE_SIZE);
	struct fragbuf *buf = NEW_BUF(.size = 64);

	while (history->count < 3 * SPAN) {
		if (random_below(2))
			use_io(history, req, set);
		else
			use_buffer(history, mrs, buf);
	}
}

enum renewal { SAME_MR, NEW_MR, REARM };

/* The rkey does come again, and only the address tells the first use from that one. */
static void old_address_is_refused(enum renewal renewal)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, PAGE_SIZE, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr = pool_mr(mrs, buf, ANY_ACCESS);
	struct fragbuf_seg old = { .addr = fragbuf_mr_iova(mr), .rkey = fragbuf_mr_rkey(mr) };
	int use, repeats = 0;

	for (use = 0; use <= 2 * SPAN; use++) {
		CHECK_OK(post_reg(mr));
		CHECK_EQ(remote_touch(&old, 0, true), use ? -EIO : 0);
		CHECK(lower_32_bits(fragbuf_mr_iova(mr)) <= U32_MAX - FRAGBUF_MAX_SIZE);
		repeats += use && fragbuf_mr_rkey(mr) == old.rkey;
		end_key(mr);
		if (renewal == REARM) {
			fragbuf_mr_rearm(mr);
			continue;
		}
		if (renewal == NEW_MR && use % 64 == 9)
			drop(mr);
		else
			put_mr(mr);
		mr = pool_mr(mrs, buf, ANY_ACCESS);
	}
	CHECK_EQ(repeats, 2);
	drop(mr);
	drop(mrs);
}

static void late_write_to_the_same_mr(void)
{
	old_address_is_refused(SAME_MR);
}

static void late_write_to_a_replacement(void)
{
	old_address_is_refused(NEW_MR);
}

static void late_write_after_rearming(void)
{
	old_address_is_refused(REARM);
}

const struct test_case mr_rotation_cases[] = {
	CASE(one_mr_after_another, ON_ADAPTER, "qedr"),
	CASE(indices_far_apart, ON_ADAPTER, "qedr"),
	CASE(every_use_of_a_pool, ON_ADAPTER, "hns"),
	CASE(late_write_to_the_same_mr, ON_ADAPTER, "hfi1"),
	CASE(late_write_to_a_replacement, ON_ADAPTER, "qedr"),
	CASE(late_write_after_rearming, ON_ADAPTER, "cxgb4"),
	{}
};
