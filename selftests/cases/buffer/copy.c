// SPDX-License-Identifier: GPL-2.0
/* Copying in and out, and access in place. */
#include <linux/fs.h>
#include <linux/pipe_fs_i.h>

#include "area.h"
#include "helpers.h"

static void every_iterator(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 30000, .frag_size = 1000);
	struct area *area = new_area(40000);
	u8 *data = scratch(30000), *got = scratch(30000);
	struct iov_iter iter;
	enum iter_kind kind;

	for (kind = 0; kind < NR_KINDS; kind++) {
		if (!area_iter(area, &iter, kind, WRITE, 123, 35000))
			continue;
		randomize(data, 30000);
		area_put(area, kind, 123, data, 30000);
		CHECK_EQ(fragbuf_fill(buf, &iter), 30000);
		CHECK_EQ(iov_iter_count(&iter), 5000);
		CHECK_MESSAGE(buf, data, 30000);

		area_iter(area, &iter, kind, READ, 4001, 35000);
		CHECK_EQ(fragbuf_drain(buf, 999, &iter), 29001);
		CHECK_EQ(iov_iter_count(&iter), 5999);
		area_get(area, kind, 4001, got, 29001);
		CHECK_BYTES(got, data + 999, 29001);
	}

	iov_iter_discard(&iter, READ, 5000);
	CHECK_EQ(fragbuf_drain(buf, 0, &iter), 5000);
	CHECK_EQ(fragbuf_fill(buf, &iter), -EINVAL);
	CHECK_MESSAGE(buf, data, 30000);
}

#define PIPE_SLOTS	2

static void release_pipe(void *data)
{
	struct pipe_inode_info *pipe = data;
	int i;

	for (i = 0; i < PIPE_SLOTS; i++)
		if (pipe->bufs[i].ops)
			pipe_buf_release(pipe, &pipe->bufs[i]);
}

static void pipe_iterator(void)
{
	struct pipe_inode_info *pipe = (struct pipe_inode_info *)scratch(sizeof(*pipe));
	struct fragbuf *buf = NEW_BUF(.size = 3 * PAGE_SIZE, .frag_size = 1000);
	u8 *data = fill_random(buf, 3 * PAGE_SIZE);
	struct iov_iter iter;

	set_pipe_slots(pipe, PIPE_SLOTS);
	pipe->bufs = (struct pipe_buffer *)scratch(PIPE_SLOTS * sizeof(*pipe->bufs));
	keep(pipe, release_pipe);

	CHECK(try_iter_pipe(&iter, pipe, 3 * PAGE_SIZE));
	CHECK_ERR(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_drain(buf, 0, &iter), 2 * PAGE_SIZE);
	CHECK_BYTES(page_address(pipe->bufs[0].page), data, PAGE_SIZE);
	CHECK_BYTES(page_address(pipe->bufs[1].page), data + PAGE_SIZE, PAGE_SIZE);
}

static void fault_halfway(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 4 * PAGE_SIZE, .frag_size = 1500);
	struct area *area = new_area(4 * PAGE_SIZE);
	u8 *data = random_data(2 * PAGE_SIZE), *old;
	struct iov_iter iter;
	enum iter_kind kind;

	area_punch(area, 2 * PAGE_SIZE);
	for (kind = KIND_IOVEC; kind < NR_KINDS; kind++) {
		if (!area_iter(area, &iter, kind, READ, 0, 4 * PAGE_SIZE))
			continue;
		old = fill_random(buf, 4 * PAGE_SIZE);
		CHECK_EQ(fragbuf_drain(buf, 0, &iter), -EFAULT);
		CHECK_EQ(iov_iter_count(&iter), 4 * PAGE_SIZE);
		CHECK_MESSAGE(buf, old, 4 * PAGE_SIZE);

		area_put(area, kind, 0, data, 2 * PAGE_SIZE);
		area_iter(area, &iter, kind, WRITE, 0, 4 * PAGE_SIZE);
		iov_iter_advance(&iter, 7);
		CHECK_OK(fragbuf_set_len(buf, 10));
		CHECK_EQ(fragbuf_append(buf, &iter), -EFAULT);
		CHECK_MESSAGE(buf, old, 10);
		CHECK_EQ(fragbuf_fill(buf, &iter), -EFAULT);
		CHECK_EQ(fragbuf_len(buf), 0);

		/* The iterator is where it was, so it gives the same bytes again. */
		CHECK_EQ(iov_iter_count(&iter), 4 * PAGE_SIZE - 7);
		iov_iter_truncate(&iter, 2 * PAGE_SIZE - 7);
		CHECK_EQ(fragbuf_fill(buf, &iter), 2 * PAGE_SIZE - 7);
		CHECK_MESSAGE(buf, data + 7, 2 * PAGE_SIZE - 7);
	}
}

static void drain_in_pieces(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 8192, .frag_size = 4096);
	u8 *data = deliver(buf, 5000), *got = scratch(5000);
	size_t done;

	for (done = 0; done < 5000; done += 700)
		CHECK_EQ(drain_to(buf, done, got + done, 700), min_t(size_t, 700, 5000 - done));
	CHECK_BYTES(got, data, 5000);
	CHECK_EQ(drain_to(buf, 5000, got, 1), 0);
	CHECK_EQ(drain_to(buf, 5001, got, 1), -EINVAL);
	CHECK_EQ(drain_to(buf, SIZE_MAX, got, 1), -EINVAL);
	CHECK_EQ(drain_to(buf, 0, got, 0), 0);
	CHECK_MESSAGE(buf, data, 5000);
}

static void header_and_payload(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 6000, .frag_size = 4096);
	struct kvec kvec = { random_data(7000), 7000 };
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, 7000);
	CHECK_OK(fragbuf_write(buf, 0, kvec.iov_base, 23));
	iov_iter_advance(&iter, 23);
	CHECK_EQ(fragbuf_append_max(buf, &iter, 4100), 4100);
	CHECK_EQ(iov_iter_count(&iter), 2877);
	CHECK_EQ(fragbuf_append(buf, &iter), 1877);
	CHECK_EQ(fragbuf_append(buf, &iter), 0);
	CHECK_SENDS(buf, kvec.iov_base, 6000);
}

static void plain_memory(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 1024,
				      .backing = &new_backing(NULL)->backing);
	u8 *want = scratch(3000), *got = scratch(3000);

	randomize(want + 1000, 1500);
	CHECK_OK(fragbuf_write(buf, 1000, want + 1000, 1500));
	CHECK_SENDS(buf, want, 2500);

	/* A patch after a send reaches the device too. */
	randomize(want + 1020, 8);
	CHECK_OK(fragbuf_write(buf, 1020, want + 1020, 8));
	CHECK_SENDS(buf, want, 2500);

	CHECK_EQ(fragbuf_write(buf, 2999, got, 2), -EMSGSIZE);
	CHECK_EQ(fragbuf_write(buf, SIZE_MAX, got, 2), -EMSGSIZE);
	CHECK_EQ(fragbuf_read(buf, 2499, got, 2), -EINVAL);
	CHECK_EQ(fragbuf_read(buf, 2, got, SIZE_MAX), -EINVAL);
	CHECK_OK(fragbuf_read(buf, 1001, got, 1499));
	CHECK_BYTES(got, want + 1001, 1499);
}

static void in_place(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 1024,
				      .backing = &new_backing(NULL)->backing);
	u8 *want = scratch(3000), *header;

	CHECK_ERR(fragbuf_poke(buf, 1020, 5), -ERANGE);
	CHECK_ERR(fragbuf_poke(buf, 2999, 2), -EINVAL);
	CHECK_ERR(fragbuf_poke(buf, 3000, 0), -EINVAL);
	header = MUST(fragbuf_poke(buf, 1024, 16));
	CHECK_EQ(fragbuf_len(buf), 0);

	/* The pointer outlasts a registration, whose rkey a header may carry. */
	live_mr(buf, 1024, 100, IB_ACCESS_REMOTE_READ);
	randomize(want + 1024, 12);
	memcpy(header, want + 1024, 12);
	CHECK_EQ(fragbuf_set_len(buf, 3001), -EINVAL);
	CHECK_OK(fragbuf_set_len(buf, 2000));
	CHECK_SENDS(buf, want, 2000);

	want = deliver(buf, 2500);
	CHECK_BYTES(MUST(fragbuf_peek(buf, 2048, 452)), want + 2048, 452);
	CHECK_ERR(fragbuf_peek(buf, 2047, 2), -ERANGE);
	CHECK_ERR(fragbuf_peek(buf, 2048, 453), -EINVAL);
	CHECK_OK(fragbuf_reset(buf));
	CHECK_EQ(fragbuf_len(buf), 0);
}

const struct test_case buffer_copy_cases[] = {
	CASE(every_iterator, ON_ANY),
	CASE(pipe_iterator, ON_ANY | IF_PIPE_ITER),
	CASE(fault_halfway, ON_ANY),
	CASE(drain_in_pieces, ON_ANY),
	CASE(header_and_payload, ON_ANY),
	CASE(plain_memory, ON_ANY),
	CASE(in_place, ON_ANY),
	{}
};
