// SPDX-License-Identifier: GPL-2.0
/* Slices. */
#include "request.h"

static void slice_rules(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 1024), *a, *b, *c;
	u8 *data = fill_random(buf, 1500);
	struct ib_send_wr wr;

	CHECK_ERR(fragbuf_slice(buf, 0, 0, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_slice(buf, 2999, 2, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_slice(buf, SIZE_MAX, 2, GFP_KERNEL), -EINVAL);
	CHECK_OK(fragbuf_prep_send(buf, &wr));
	CHECK_ERR(fragbuf_slice(buf, 0, 1, GFP_KERNEL), -EBUSY);
	fragbuf_sent(buf);

	a = new_slice(buf, 1000, 1500);
	b = new_slice(a, 20, 100);
	c = new_slice(buf, 2500, 500);
	CHECK(fragbuf_size(a) == 1500 && fragbuf_nr_frags(a) == 3 && !fragbuf_len(c));
	CHECK_MESSAGE(a, data + 1000, 500);
	CHECK_MESSAGE(buf, data, 1500);
	CHECK_EQ(fill_from(buf, data, 1), -EBUSY);
	CHECK_EQ(fragbuf_prep_send(buf, &wr), -EBUSY);
	CHECK_EQ(fragbuf_prep_remote(a), -EBUSY);
	CHECK_EQ(fragbuf_resize(buf, 1, GFP_KERNEL), -EBUSY);
	CHECK_ERR(fragbuf_push(c, 1), -ENOSPC);

	drop(a);
	drop(c);
	CHECK_SENDS(b, data + 1020, 100);
	CHECK_EQ(fragbuf_reset(buf), -EBUSY);
	drop(b);
	CHECK_SENDS(buf, data, 1500);
}

static void neighbours_are_undisturbed(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 2048,
				      .backing = &new_backing(NULL)->backing);
	struct fragbuf *left = new_slice(buf, 0, 1001), *middle = new_slice(buf, 1001, 1100);
	struct fragbuf *right = new_slice(buf, 2101, 800);
	u8 *want = scratch(3000);
	struct ib_recv_wr wr = {};
	struct ib_wc wc;

	/* The device writes the middle while the CPU writes and sends on both sides. */
	randomize(want, 2901);
	CHECK_OK(fragbuf_prep_recv(middle, &wr));
	CHECK_OK(peer()->ops->give(peer(), &wr, want + 1001, 1100, 0, &wc));
	CHECK_EQ(fill_from(left, want, 1001), 1001);
	CHECK_SENDS(left, want, 1001);
	CHECK_EQ(fill_from(right, want + 2101, 800), 800);
	live_mr(buf, 2048, 952, IB_ACCESS_REMOTE_READ);
	CHECK_OK(fragbuf_received(middle, 1100));
	CHECK_MESSAGE(right, want + 2101, 800);

	drop(left);
	drop(middle);
	drop(right);
	CHECK_OK(fragbuf_set_len(buf, 3000));
	CHECK_MESSAGE(buf, want, 3000);
	CHECK_SENDS(buf, want, 3000);
}

static void slices_nest_deeply(void)
{
	struct fragbuf *buf = MUST(TRY_ALLOC(.size = 3000));
	u8 *data = fill_random(buf, 3000);
	int depth;

	for (depth = 0; depth < 2999; depth++) {
		struct fragbuf *slice = fragbuf_slice(buf, 1, 2999 - depth, GFP_KERNEL);

		fragbuf_free(buf);
		buf = MUST(slice);
	}
	CHECK_SENDS(kept_buf(buf), data + 2999, 1);
}

const struct test_case buffer_slice_cases[] = {
	CASE(slice_rules, ON_ANY),
	CASE(neighbours_are_undisturbed, ON_ANY),
	CASE(slices_nest_deeply, ON_ADAPTER),
	{}
};
