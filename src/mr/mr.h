/* SPDX-License-Identifier: GPL-2.0 */
/* Registration: what fragbuf_register() and the MR pools share. */
#ifndef FRAGBUF_MR_H
#define FRAGBUF_MR_H

#include <linux/scatterlist.h>
#include <fragbuf/mr.h>

#include "../buffer/buffer.h"

#define FRAGBUF_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/**
 * struct fragbuf_mr - a registration
 * @ib: the driver's MR
 * @buf: held for as long as the MR may be valid
 * @start: the position of the window, as in struct fragbuf_frag
 * @len: its length
 * @access: as it will be registered
 * @sge: for posting the buffer through it
 * @gone: tells @home that the MR has been destroyed
 * @home: its pool, if any
 * @link: on a list of @home
 * @sg: a pooled MR's room for mapping a window
 */
struct fragbuf_mr {
	struct ib_mr *ib;
	struct fragbuf *buf;
	u32 start;
	u32 len;
	int access;
	struct ib_sge sge;
	void (*gone)(void *home);
	void *home;
	struct list_head link;
	struct scatterlist *sg;
};

/* How much of a window an MR can hold, and what that takes. */
struct fragbuf_fit {
	u32 len;
	u32 slots;
	u32 entries;
};

struct fragbuf_fit fragbuf_window_fit(const struct fragbuf *buf, u32 offset, u32 len,
				      enum ib_mr_type type, u32 max_slots);
int fragbuf_window_map(struct ib_mr *mr, const struct fragbuf *buf, u32 offset,
		       const struct fragbuf_fit *fit, struct scatterlist *sg);

int fragbuf_mr_check(const struct fragbuf *buf, size_t offset, size_t len, int *access);
struct fragbuf_mr *fragbuf_mr_new(struct ib_pd *pd, enum ib_mr_type type, u32 slots, gfp_t gfp);
void fragbuf_mr_bind(struct fragbuf_mr *mr, struct fragbuf *buf, u32 offset, u32 len, int access,
		     bool may_sleep);

#endif /* FRAGBUF_MR_H */
