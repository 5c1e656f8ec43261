// SPDX-License-Identifier: GPL-2.0
/* What the making of a receive queue and of a channel share. */
#include "setup.h"

/* Tells the kernel log which limit the attributes of @name break, and returns @err. */
int fragbuf_refuse(const char *name, int err, const char *fmt, ...)
{
	struct va_format text = { .fmt = fmt };
	va_list args;

	va_start(args, fmt);
	text.va = &args;
	pr_err(FRAGBUF_NAME ": %s: %pV\n", name, &text);
	va_end(args);
	return err;
}

const char *fragbuf_part_name(char name[FRAGBUF_NAME_LEN], const char *owner, const char *part)
{
	snprintf(name, FRAGBUF_NAME_LEN, "%.23s-%.7s", owner, part);
	return name;
}

/* Checks that buffers of @attr can be made. @kind says which messages they are for. */
int fragbuf_check_message_size(struct ib_device *ib, const struct fragbuf_attr *attr,
			       const char *name, const char *kind)
{
	struct fragbuf_geometry geo;
	int err = fragbuf_query(ib, attr, &geo);

	if (!err || err == -ENODEV)
		return err;
	if (geo.limit == FRAGBUF_LIMIT_MAX_SGE)
		return fragbuf_refuse(name, err,
				      "a %s message of %zu bytes has %u fragments, but max_sge is %u and no MR can hold it",
				      kind, attr->size, geo.min_sge, attr->max_sge);
	return fragbuf_refuse(name, err, "a %s message of %zu bytes with frag_size %zu: %s", kind,
			      attr->size, attr->frag_size, fragbuf_limit_text(geo.limit));
}

/* Whether a buffer with too many fragments can go through an MR, in any context. */
bool fragbuf_mr_can_hold(const struct fragbuf_dev *dev, size_t size, size_t frag_size)
{
	/* No peer knows the key, so only a LOCAL_INV can end it. */
	if (dev->quirks & (FRAGBUF_NO_LOCAL_INV | FRAGBUF_MAP_SLEEPS))
		return false;
	return PAGE_ALIGNED(frag_size) && dev->page_size <= PAGE_SIZE &&
	       size <= (u64)dev->max_mr_pages * dev->page_size;
}
