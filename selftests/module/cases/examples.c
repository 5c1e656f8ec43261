// SPDX-License-Identifier: GPL-2.0
/* The code that docs/ quotes, and cases that run it. */
#include "helpers.h"

static u32 sges_for_my_qp(struct ib_device *dev)
{
	struct fragbuf_attr attr = { .size = SZ_8K, .frag_size = SZ_4K };
	struct fragbuf_geometry geo;

	if (fragbuf_query(dev, &attr, &geo) || geo.limit) {
		pr_err("cannot post my buffers: %s\n", fragbuf_limit_text(geo.limit));
		return 0;
	}
	return geo.max_sge;
}

static int build_request(struct fragbuf *buf, struct iov_iter *payload)
{
	ssize_t len = fragbuf_fill(buf, payload);
	__le32 *header;

	if (len < 0)
		return len;
	header = fragbuf_push(buf, sizeof(*header));
	if (IS_ERR(header))
		return PTR_ERR(header);
	*header = cpu_to_le32(len);
	return 0;
}

static struct fragbuf_mr *offer_to_peer(struct fragbuf *buf, struct ib_reg_wr *wr)
{
	struct fragbuf_mr *mr;
	int err;

	mr = fragbuf_register(buf, 0, fragbuf_size(buf), IB_ACCESS_REMOTE_WRITE, GFP_NOFS);
	if (IS_ERR(mr))
		return mr;
	err = fragbuf_mr_prep_reg(mr, wr) ?: fragbuf_prep_remote(buf);
	if (err) {
		fragbuf_deregister(mr);
		return ERR_PTR(err);
	}
	return mr;	/* post wr, and send the peer the rkey and the iova */
}

static struct fragbuf_pool *make_pool(struct ib_device *dev)
{
	struct fragbuf_pool_attr attr = {
		.name	= "myfs-tx",
		.buf	= { .size = SZ_8K, .dir = DMA_TO_DEVICE, .headroom = 16 },
		.min	= 4,
		.max	= 1024,
	};

	return fragbuf_pool_create(dev, &attr);
}

static void destroy_pool(void *pool)
{
	fragbuf_pool_destroy(pool);
}

static void api_guide(void)
{
	struct fragbuf *buf = pool_buf(keep(MUST(make_pool(env.dev)), destroy_pool));
	u8 *want = random_data(304);
	struct kvec kvec = { want + 4, 300 };
	struct ib_reg_wr wr = {};
	struct fragbuf_mr *mr;
	struct iov_iter iter;

	CHECK_EQ(sges_for_my_qp(env.dev), 2);

	iov_iter_kvec(&iter, WRITE, &kvec, 1, 300);
	CHECK_OK(build_request(buf, &iter));
	*(__le32 *)want = cpu_to_le32(300);
	CHECK_SENDS(buf, want, 304);

	buf = NEW_BUF(.size = 304, .dir = DMA_FROM_DEVICE);
	mr = kept_mr(offer_to_peer(buf, &wr));
	CHECK_OK(peer()->ops->post(peer(), &wr.wr));
	CHECK_OK(peer_write(mr, 0, want, 304));
	CHECK_OK(fragbuf_received(buf, 304));
	CHECK_MESSAGE(buf, want, 304);
}

const struct test_case examples_cases[] = {
	CASE(api_guide, ON_ANY),
	{}
};
