/* SPDX-License-Identifier: GPL-2.0 */
/* Moves one buffer's message into another, over a link. */
#ifndef FRAGBUF_TEST_TRANSFER_H
#define FRAGBUF_TEST_TRANSFER_H

#include <fragbuf/fragbuf.h>

struct link;

enum transfer_path { PATH_SEND, PATH_READ, PATH_WRITE };

/* Running totals, apart from the SGEs, which are the most in one work request. */
struct transfer_stats {
	u64 requests;
	u64 registrations;
	u32 source_sges;
	u32 sink_sges;
};

int transfer(struct link *link, enum transfer_path path, struct fragbuf *source,
	     struct fragbuf *sink, struct transfer_stats *stats);

#endif /* FRAGBUF_TEST_TRANSFER_H */
