// SPDX-License-Identifier: GPL-2.0
/* Takes an I/O through the steps of a request, with the case's peer. */
#include "request.h"

static void free_io(void *io)
{
	fragbuf_io_free(io);
}

struct fragbuf_io *new_io(struct ib_pd *pd, const struct fragbuf_io_attr *attr)
{
	return keep(MUST(fragbuf_io_alloc(pd, attr, GFP_KERNEL)), free_io);
}

struct test_io *new_request(struct fragbuf_mr_pool *mrs, struct fragbuf_io_attr attr)
{
	struct test_io *req = (struct test_io *)scratch(sizeof(*req));
	struct fragbuf_io_limits limits;

	attr.max_segs = attr.max_segs ?: REQUEST_SEGS;
	CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));
	req->mrs = mrs ?: new_mr_pool(env.pd, limits.max_mrs, limits.mr_len, 0);
	req->io = new_io(env.pd, &attr);
	return req;
}

void add_bytes(struct test_io *req, struct page_set *set, size_t offset, size_t len)
{
	CHECK_EQ(fragbuf_io_add_pages(req->io, set->pages, offset, len), len);
}

void add_islands(struct test_io *req, struct page_set *set, u32 count)
{
	u32 i;

	for (i = 0; i < count; i++)
		add_bytes(req, set, ISLAND_AT(i), ISLAND_LEN);
}

int access_for(enum dma_data_direction dir)
{
	if (dir == DMA_BIDIRECTIONAL)
		return ANY_ACCESS;
	return dir == DMA_TO_DEVICE ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE;
}

ssize_t try_register(struct test_io *req, int access, gfp_t gfp)
{
	u32 nr = REQUEST_SEGS;
	ssize_t len = fragbuf_io_register(req->io, req->mrs, access, req->segs, &nr, gfp);

	if (len >= 0)
		req->nr = nr;
	return len;
}

u32 run_chain(struct ib_send_wr *wr, const struct ib_send_wr *end, enum ib_wr_opcode opcode)
{
	u32 count;

	/* The peer takes one at a time, and changes it. io_wire.c posts whole chains. */
	for (count = 0; wr != end; wr = wr->next, count++) {
		struct ib_reg_wr copy = { .wr = *(struct ib_send_wr *)MUST(wr) };

		CHECK_EQ(wr->opcode, opcode);
		if (opcode == IB_WR_REG_MR)
			copy = *reg_wr(wr);
		copy.wr.next = NULL;
		CHECK_OK(peer()->ops->post(peer(), &copy.wr));
	}
	return count;
}

void open_keys(struct test_io *req, enum dma_data_direction dir, size_t len)
{
	size_t covered = 0;
	u32 i;

	CHECK_EQ(try_register(req, access_for(dir), GFP_KERNEL), len);
	for (i = 0; i < req->nr; i++) {
		CHECK(req->segs[i].len);
		covered += req->segs[i].len;
	}
	CHECK_EQ(covered, len);
	CHECK_EQ(run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR), req->nr);
}

void start_request(struct test_io *req, enum dma_data_direction dir, size_t len)
{
	CHECK_OK(fragbuf_io_map(req->io, dir));
	open_keys(req, dir, len);
}

static void free_region(void *region)
{
	fragbuf_region_free(region);
}

struct fragbuf_region *kept_region(struct fragbuf_region *region)
{
	return keep(MUST(region), free_region);
}

struct fragbuf_region *region_of(struct page_set *set, enum dma_data_direction dir)
{
	struct kvec kvec = { .iov_base = set->addr, .iov_len = set->size };
	struct iov_iter iter;

	iov_iter_kvec(&iter, dir == DMA_TO_DEVICE ? WRITE : READ, &kvec, 1, set->size);
	return kept_region(fragbuf_region_pin(env.dev, &iter, SIZE_MAX, dir, GFP_KERNEL));
}

void start_on_region(struct test_io *req, struct fragbuf_region *region, size_t offset, size_t len,
		     enum dma_data_direction dir)
{
	CHECK_OK(fragbuf_io_map_region(req->io, region, offset, len, dir));
	open_keys(req, dir, len);
}

void remote_move(struct test_io *req, size_t offset, void *data, size_t len, bool write)
{
	const struct fragbuf_seg *seg = req->segs;

	while (len) {
		size_t part;

		CHECK(seg < req->segs + req->nr);
		if (offset >= seg->len) {
			offset -= seg++->len;
			continue;
		}
		part = min3(len, seg->len - offset, (size_t)PEER_MAX_LEN);
		CHECK_OK(peer()->ops->access(peer(), seg->rkey, seg->addr + offset, data, part,
					     write));
		offset += part;
		data += part;
		len -= part;
	}
}

void check_remote(const char *file, int line, struct test_io *req, size_t offset, const u8 *want,
		  size_t len)
{
	u8 *got = scratch(len);

	remote_move(req, offset, got, len, false);
	check_bytes(file, line, got, want, len);
	drop(got);
}

void remote_scribble(struct test_io *req, size_t offset, u8 *want, size_t len)
{
	randomize(want, len);
	remote_move(req, offset, want, len, true);
}

int remote_touch(const struct fragbuf_seg *seg, s64 offset, bool write)
{
	u8 byte = 0;

	return peer()->ops->access(peer(), seg->rkey, seg->addr + offset, &byte, 1, write);
}

bool has_local_inv(void)
{
	struct fragbuf_device_limits limits;

	fragbuf_query_device(env.dev, &limits);
	return limits.local_inv;
}

enum dma_setup dma_setup(void)
{
	if (ib_uses_virt_dma(env.dev) || !adapter_usable(adapter_profiles))
		return DMA_DIRECT;
	return adapter_dma_setup();
}

void remote_reply(u32 rkey, struct ib_wc *wc)
{
	struct ib_recv_wr recv = {};

	CHECK_OK(peer()->ops->give(peer(), &recv, NULL, 0, rkey, wc));
}

void end_request(struct test_io *req)
{
	struct ib_wc wc;
	u32 i;

	CHECK(!fragbuf_io_invalidated_by(req->io, &plain_reply));
	for (i = 0; !has_local_inv() && i < req->nr; i++) {
		remote_reply(req->segs[i].rkey, &wc);
		CHECK(fragbuf_io_invalidated_by(req->io, &wc));
	}
	i = run_chain(fragbuf_io_prep_inv(req->io, NULL, 1), NULL, IB_WR_LOCAL_INV);
	CHECK_OK(fragbuf_io_finish(req->io, i ? &inv_completion : NULL));
	if (env.adapter)
		check_keys_dead(req);
}

void check_keys_dead(struct test_io *req)
{
	u32 i;

	for (i = 0; i < req->nr; i++) {
		CHECK_EQ(remote_touch(&req->segs[i], 0, true), -EIO);
		CHECK_EQ(remote_touch(&req->segs[i], 0, false), -EIO);
	}
}

struct test_io *mapped_islands(struct fragbuf_mr_pool *mrs, u32 count)
{
	struct page_set *set = new_page_set(count * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(mrs, .max_len = PAGE_SIZE, .max_parts = count);

	add_islands(req, set, count);
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	return req;
}
