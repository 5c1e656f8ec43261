// SPDX-License-Identifier: GPL-2.0
/* MR pools: taking keys, off the fast path. */
#include "mr_pool.h"

/* False if a key would still have atomic access, though that is not wanted now. */
static bool suit_access(struct list_head *mrs, int access)
{
	struct fragbuf_mr *mr;

	list_for_each_entry(mr, mrs, item.link) {
		if (access & IB_ACCESS_REMOTE_ATOMIC)
			mr->had_atomic = mr->dev->quirks & FRAGBUF_STICKY_ATOMIC;
		else if (mr->had_atomic)
			return false;
	}
	return true;
}

static void replace_atomic(struct list_head *mrs)
{
	struct fragbuf_mr *mr, *next;

	list_for_each_entry_safe(mr, next, mrs, item.link) {
		if (mr->had_atomic)
			fragbuf_mr_queue_dereg(mr);
		else
			fragbuf_mr_recycle(mr);
	}
	INIT_LIST_HEAD(mrs);
}

/* As fragbuf_mr_take(), for @count keys or none. @mrs is empty, or has them from a cache. */
int fragbuf_mr_take_bulk(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
		      bool may_wait, struct list_head *mrs)
{
	struct fragbuf_pool_core *core = &pool->core;
	int err = 0;

	if (core->object.dev->quirks & FRAGBUF_MAP_SLEEPS && !gfpflags_allow_blocking(gfp)) {
		err = READ_ONCE(core->dead) ? -ENODEV : -EOPNOTSUPP;
		return fragbuf_pool_core_failed(core, count, err);
	}
	if (count > 1 && fragbuf_should_fail_get(gfp))
		return fragbuf_pool_core_refuse(core, count);

	while (!err && (list_empty(mrs) || !suit_access(mrs, access))) {
		replace_atomic(mrs);
		err = fragbuf_pool_core_get_slow(core, count, gfp, may_wait ? ULONG_MAX : 0, mrs);
	}
	return err;
}

/* Returns @mr if it can serve @access. Otherwise it is replaced, and the result is NULL. */
struct fragbuf_mr *fragbuf_mr_suit_access(struct fragbuf_mr *mr, int access)
{
	LIST_HEAD(mrs);

	list_add(&mr->item.link, &mrs);
	if (suit_access(&mrs, access))
		return mr;
	replace_atomic(&mrs);
	return NULL;
}

struct fragbuf_mr *fragbuf_mr_take_slow(struct fragbuf_mr_pool *pool, int access, gfp_t gfp,
					bool may_wait)
{
	LIST_HEAD(mrs);
	int err;

	err = fragbuf_mr_take_bulk(pool, 1, access, gfp, may_wait, &mrs);
	return err ? ERR_PTR(err) : list_first_entry(&mrs, struct fragbuf_mr, item.link);
}
