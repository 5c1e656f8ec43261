/* SPDX-License-Identifier: GPL-2.0 */
/* What the I/O cases are written in. As in helpers.h, each checks its steps and keeps its work. */
#ifndef FRAGBUF_TEST_REQUEST_H
#define FRAGBUF_TEST_REQUEST_H

#include "area.h"
#include "helpers.h"

#define REQUEST_SEGS	64

/* An I/O, its MRs, and what the peer has been told. */
struct test_io {
	struct fragbuf_io *io;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_seg segs[REQUEST_SEGS];
	u32 nr;
};

struct fragbuf_io *new_io(struct ib_pd *pd, const struct fragbuf_io_attr *attr);
#define NEW_IO(...) new_io(env.pd, &(struct fragbuf_io_attr){ __VA_ARGS__ })
/* max_segs is REQUEST_SEGS by default. With no @mrs, it gets the pool that the query asks for. */
struct test_io *new_request(struct fragbuf_mr_pool *mrs, struct fragbuf_io_attr attr);
#define NEW_REQUEST(mrs, ...) new_request(mrs, (struct fragbuf_io_attr){ __VA_ARGS__ })

/* Adds all of a range. A set must be made before the request, so that it is freed after it. */
void add_bytes(struct test_io *req, struct page_set *set, size_t offset, size_t len);

/* Adds the middle of each of the first @count pages, so that no two can share an ordinary MR. */
#define ISLAND_AT(i)	((i) * PAGE_SIZE + 512)
#define ISLAND_LEN	256
void add_islands(struct test_io *req, struct page_set *set, u32 count);

/* The remote access that goes with a mapping. */
int access_for(enum dma_data_direction dir);
ssize_t try_register(struct test_io *req, int access, gfp_t gfp);
/* Runs a chain that the I/O has built, up to @end. Returns how many work requests that was. */
u32 run_chain(struct ib_send_wr *wr, const struct ib_send_wr *end, enum ib_wr_opcode opcode);
/* Registers a mapped I/O, which must be @len bytes long, and makes its keys valid. */
void open_keys(struct test_io *req, enum dma_data_direction dir, size_t len);
/* The same, after mapping it. */
void start_request(struct test_io *req, enum dma_data_direction dir, size_t len);

/* A region must be kept before the requests that use it, so that it is freed after them. */
struct fragbuf_region *kept_region(struct fragbuf_region *region);
struct fragbuf_region *region_of(struct page_set *set, enum dma_data_direction dir);
/* As start_request(), for part of a region. */
void start_on_region(struct test_io *req, struct fragbuf_region *region, size_t offset, size_t len,
		     enum dma_data_direction dir);

/* The peer reads or writes, at an offset in the I/O. */
void remote_move(struct test_io *req, size_t offset, void *data, size_t len, bool write);
void check_remote(const char *file, int line, struct test_io *req, size_t offset, const u8 *want,
		  size_t len);
#define CHECK_REMOTE(req, offset, want, len) \
	check_remote(__FILE__, __LINE__, req, offset, want, len)
/* Makes up @len new bytes at @want, and has the peer write them. */
void remote_scribble(struct test_io *req, size_t offset, u8 *want, size_t len);
/* What the peer gets for one byte at @offset from a segment. */
int remote_touch(const struct fragbuf_seg *seg, s64 offset, bool write);

bool has_local_inv(void);
/* Whether the device has an IOMMU, a bounce buffer, or neither between it and memory. */
enum dma_setup dma_setup(void);
/* The peer answers with an empty message, and invalidates @rkey unless that is 0. */
void remote_reply(u32 rkey, struct ib_wc *wc);
/* Ends the keys, through the peer if the device has no LOCAL_INV, and finishes. */
void end_request(struct test_io *req);
/* No segment can be read or written. On the wire each refusal costs a connection. */
void check_keys_dead(struct test_io *req);

/* A source of @count islands, mapped. */
struct test_io *mapped_islands(struct fragbuf_mr_pool *mrs, u32 count);

#endif /* FRAGBUF_TEST_REQUEST_H */
