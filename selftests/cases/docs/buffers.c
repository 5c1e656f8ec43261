// SPDX-License-Identifier: GPL-2.0
/* The code of docs/buffers.md, and cases that run it. */
#include "helpers.h"

static int size_my_qp(struct ib_device *dev, struct fragbuf_attr *attr, struct ib_qp_cap *cap)
{
	struct fragbuf_geometry geo;
	int err;

	attr->max_sge = min(dev->attrs.max_send_sge, dev->attrs.max_recv_sge);
	err = fragbuf_query(dev, attr, &geo);
	if (err) {
		pr_err("cannot post my buffers: %s\n", fragbuf_limit_text(geo.limit));
		return err;
	}
	attr->max_sge = geo.max_sge;
	cap->max_send_sge = geo.max_sge;
	cap->max_recv_sge = geo.max_sge;
	return 0;
}

static struct fragbuf_pool *make_pool(struct ib_device *dev, struct ib_qp_cap *cap)
{
	struct fragbuf_pool_attr attr = {
		.name	= "myfs-tx",
		.buf	= { .size = SZ_8K, .dir = DMA_TO_DEVICE, .headroom = sizeof(__le32) },
		.min	= 4,
		.max	= 1024,
	};
	int err = size_my_qp(dev, &attr.buf, cap);

	if (err)
		return ERR_PTR(err);
	return fragbuf_pool_share(dev, &attr);
}

/* Takes what fits of @payload, and puts its length in front. After an error it has taken none. */
static int build_message(struct fragbuf *buf, struct iov_iter *payload)
{
	struct iov_iter rest = *payload;
	ssize_t len = fragbuf_fill(buf, &rest);
	void *header;

	if (len < 0)
		return len;
	header = fragbuf_push(buf, sizeof(__le32));
	if (IS_ERR(header))
		return PTR_ERR(header);
	memcpy(header, &(__le32){ cpu_to_le32(len) }, sizeof(__le32));
	*payload = rest;
	return 0;
}

static void pooled_message(void)
{
	struct ib_qp_cap cap = {};
	struct fragbuf *buf = pool_buf(kept_pool(make_pool(env.dev, &cap)));
	u8 *want = random_data(304);
	struct kvec kvec = { .iov_base = want + 4, .iov_len = 300 };
	struct iov_iter iter;

	CHECK(fragbuf_nr_frags(buf) <= cap.max_send_sge);
	iov_iter_kvec(&iter, WRITE, &kvec, 1, 300);
	CHECK_EQ(build_message(NEW_BUF(.size = 304), &iter), -ENOSPC);
	CHECK_OK(build_message(buf, &iter));
	CHECK_EQ(iov_iter_count(&iter), 0);
	*(__le32 *)want = cpu_to_le32(300);
	CHECK_SENDS(buf, want, 304);
}

/* Whatever memory is like, the buffer then fits a QP that the device can make. */
static void sizing_a_qp(void)
{
	struct fragbuf_attr attr = { .size = SZ_8K, .frag_size = SZ_4K };
	const struct ib_device_attr *dev = &env.dev->attrs;
	struct ib_recv_wr wr = {};
	struct ib_qp_cap cap = {};

	CHECK_OK(size_my_qp(env.dev, &attr, &cap));
	CHECK(cap.max_send_sge == 2 && attr.max_sge == 2);

	attr = (struct fragbuf_attr){ .size = SZ_256K };
	CHECK_OK(size_my_qp(env.dev, &attr, &cap));
	CHECK(cap.max_send_sge <= dev->max_send_sge && cap.max_recv_sge <= dev->max_recv_sge);
	CHECK_OK(fragbuf_prep_recv(kept_buf(MUST(try_alloc(&attr))), &wr));
	CHECK(wr.num_sge <= cap.max_recv_sge);

	attr = (struct fragbuf_attr){ .size = SZ_1M, .frag_size = SZ_4K };
	CHECK_EQ(size_my_qp(env.dev, &attr, &cap), -EMSGSIZE);
}

const struct test_case docs_buffers_cases[] = {
	CASE(pooled_message, ON_ANY),
	CASE(sizing_a_qp, ON_ANY),
	{}
};
