/* SPDX-License-Identifier: GPL-2.0 */
/* Moves a message over a link: from one buffer to another, or between an I/O and a buffer. */
#ifndef FRAGBUF_TEST_TRANSFER_H
#define FRAGBUF_TEST_TRANSFER_H

#include <fragbuf/fragbuf.h>

#include "link.h"

/* The most keys that transfer_io() uses. */
#define TRANSFER_SEGS	8

enum transfer_path {
	PATH_SEND, PATH_READ, PATH_WRITE,
	/* The end that is reached by key is an I/O, not a buffer. */
	PATH_IO_READ, PATH_IO_WRITE,
	/* Only settings of the hooks: the same, for an I/O on a region. */
	PATH_REGION_READ, PATH_REGION_WRITE,
};

/* Running totals, then the most SGEs in one work request, and the largest page of a buffer's MR. */
struct transfer_stats {
	u64 requests;
	u64 registrations;
	u32 source_sges;
	u32 sink_sges;
	u32 page_size;
};

int transfer(struct link *link, enum transfer_path path, struct fragbuf *source,
	     struct fragbuf *sink, struct transfer_stats *stats);

/*
 * The steps of a request for a registered I/O, with the near side as the client.
 * A failed work request is -EIO, and leaves @link drained.
 */

/* Posts the REG_MRs, and an empty SEND that the far side receives. */
int transfer_request(struct link *link, struct fragbuf_io *io);
/* The far side READs the segments into @buf, or WRITEs them from it. */
int transfer_segs(struct link *link, enum transfer_path path, struct fragbuf *buf,
		  const struct fragbuf_seg *segs, u32 nr, struct transfer_stats *stats);
/* The far side answers, and invalidates @rkey unless that is 0. @wc receives the completion. */
int transfer_reply(struct link *link, u32 rkey, struct ib_wc *wc);
/* Invalidates the keys that are left, and finishes. */
int transfer_finish(struct link *link, struct fragbuf_io *io);

/* All of those, for a mapped I/O. Returns the bytes moved, and leaves it empty. */
ssize_t transfer_mapped(struct link *link, enum transfer_path path, struct fragbuf_io *io,
			struct fragbuf_mr_pool *mrs, struct fragbuf *buf,
			struct transfer_stats *stats);
/* The same, for one that only has its memory added. */
ssize_t transfer_io(struct link *link, enum transfer_path path, struct fragbuf_io *io,
		    struct fragbuf_mr_pool *mrs, struct fragbuf *buf, struct transfer_stats *stats);

#endif /* FRAGBUF_TEST_TRANSFER_H */
