/* SPDX-License-Identifier: GPL-2.0 */
/* What the making of a receive queue and of a channel share. */
#ifndef FRAGBUF_SETUP_H
#define FRAGBUF_SETUP_H

#include "../core/dev.h"

__printf(3, 4) int fragbuf_refuse(const char *name, int err, const char *fmt, ...);
const char *fragbuf_part_name(char name[FRAGBUF_NAME_LEN], const char *owner, const char *part);
int fragbuf_check_message_size(struct ib_device *ib, const struct fragbuf_attr *attr,
			       const char *name, const char *kind);
bool fragbuf_mr_can_hold(const struct fragbuf_dev *dev, size_t size, size_t frag_size);

/* The most fragments that a buffer has, when memory is at its most fragmented. */
static inline size_t fragbuf_worst_frags(size_t size, size_t frag_size)
{
	return DIV_ROUND_UP(size, frag_size ? frag_size : PAGE_SIZE);
}

#endif /* FRAGBUF_SETUP_H */
