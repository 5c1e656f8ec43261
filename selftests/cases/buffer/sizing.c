// SPDX-License-Identifier: GPL-2.0
/* A QP that is sized by fragbuf_query() can post whatever fits the pool's buffers. */
#include "request.h"

static void copy_or_wrap_keeps_to_the_query(void)
{
	const size_t size = 2 * PAGE_SIZE;
	struct fragbuf_pool_attr attr = { .buf = { .size = size, .frag_size = PAGE_SIZE } };
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	struct fragbuf_geometry geo;
	size_t offset;

	CHECK_OK(fragbuf_query(env.dev, &attr.buf, &geo));
	for (attr.wrap_threshold = 0; attr.wrap_threshold < 2; attr.wrap_threshold++) {
		struct fragbuf_pool *pool = new_pool(env.dev, &attr);

		for (offset = 0; offset <= 512; offset += 512) {
			struct kvec kvec = { .iov_base = set->addr + offset, .iov_len = size };
			struct ib_send_wr wr = {};
			struct iov_iter iter;
			struct fragbuf *buf;

			iov_iter_kvec(&iter, WRITE, &kvec, 1, kvec.iov_len);
			buf = kept_buf(fragbuf_copy_or_wrap(pool, env.pd, &iter, SIZE_MAX,
							    GFP_KERNEL));
			CHECK_EQ(fragbuf_is_wrap(buf),
				 !offset && (attr.wrap_threshold || dma_setup() == DMA_DIRECT ||
					     PAGE_SIZE >= SZ_16K));
			CHECK_OK(fragbuf_prep_send(buf, &wr));
			CHECK_EQ(wr.num_sge, geo.max_sge);
			CHECK_TAKEN(&wr, set->want + offset, kvec.iov_len);
			drop(buf);
		}
	}
}

const struct test_case buffer_sizing_cases[] = {
	CASE(copy_or_wrap_keeps_to_the_query, ON_ANY),
	{}
};
