// SPDX-License-Identifier: GPL-2.0
/* MR pools: taking keys, off the fast path. */
#include "mr_pool.h"

/* False if a key would still have atomic access, though that is not wanted now. */
static bool suit_access(struct list_head *keys, int access)
{
	struct fragbuf_mr *key;

	list_for_each_entry(key, keys, item.link) {
		if (access & IB_ACCESS_REMOTE_ATOMIC)
			key->had_atomic = key->dev->quirks & FRAGBUF_STICKY_ATOMIC;
		else if (key->had_atomic)
			return false;
	}
	return true;
}

static void replace_atomic(struct list_head *keys)
{
	struct fragbuf_mr *key, *next;

	list_for_each_entry_safe(key, next, keys, item.link) {
		if (key->had_atomic)
			fragbuf_key_discard(key);
		else
			fragbuf_key_give_back(key);
	}
	INIT_LIST_HEAD(keys);
}

/* As fragbuf_key_take(), for @count keys or none. @keys is empty, or has them from a cache. */
int fragbuf_keys_take(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
		      bool may_wait, struct list_head *keys)
{
	struct fragbuf_stock *stock = &pool->stock;
	int err = 0;

	if (stock->object.dev->quirks & FRAGBUF_MAP_SLEEPS && !gfpflags_allow_blocking(gfp)) {
		replace_atomic(keys);
		err = READ_ONCE(stock->dead) ? -ENODEV : -EAGAIN;
		return fragbuf_stock_failed(stock, count, err);
	}
	if (count > 1 && fragbuf_should_fail_get(gfp))
		return fragbuf_stock_refuse(stock, count);

	while (!err && (list_empty(keys) || !suit_access(keys, access))) {
		replace_atomic(keys);
		err = fragbuf_stock_get_slow(stock, count, gfp, may_wait ? ULONG_MAX : 0, keys);
	}
	return err;
}

/* @key is what the CPU's cache has given, or NULL. */
struct fragbuf_mr *fragbuf_key_take_slow(struct fragbuf_mr_pool *pool, struct fragbuf_mr *key,
					 int access, gfp_t gfp, bool may_wait)
{
	LIST_HEAD(keys);
	int err;

	if (key)
		list_add(&key->item.link, &keys);
	err = fragbuf_keys_take(pool, 1, access, gfp, may_wait, &keys);
	return err ? ERR_PTR(err) : list_first_entry(&keys, struct fragbuf_mr, item.link);
}
