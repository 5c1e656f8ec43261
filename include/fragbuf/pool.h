/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_POOL_H
#define _FRAGBUF_POOL_H

#include <fragbuf/buffer.h>

struct fragbuf_pool;

/**
 * enum fragbuf_pool_flags - options of &struct fragbuf_pool_attr
 * @FRAGBUF_POOL_OVERFLOW: at the cap, hand out temporary buffers, which are
 *	destroyed when they are freed
 */
enum fragbuf_pool_flags {
	FRAGBUF_POOL_OVERFLOW	= BIT(0),
};

/**
 * struct fragbuf_pool_attr - a pool of equal buffers; zero means the default
 * @name: for statistics and messages; copied, up to 31 characters; may repeat
 * @buf: the buffers
 * @min: the reserve, which is mapped at creation and never given back
 * @max: the cap; 0 for none. Behind a bounce buffer, a pool with none keeps at
 *	most 4 MiB idle, or @min buffers, or one, whichever is most. That limit is
 *	lifted while a get waits, since a bulk get may need more at once.
 * @flags: &enum fragbuf_pool_flags
 * @wrap_threshold: the length from which fragbuf_copy_or_wrap() wraps; by
 *	default it follows the device, see %FRAGBUF_WRAP_THRESHOLD
 */
struct fragbuf_pool_attr {
	const char *name;
	struct fragbuf_attr buf;
	u32 min;
	u32 max;
	u32 flags;
	size_t wrap_threshold;
};

struct fragbuf_pool *__fragbuf_pool_create(struct ib_device *dev,
					   const struct fragbuf_pool_attr *attr,
					   const char *module);
struct fragbuf_pool *__fragbuf_pool_share(struct ib_device *dev,
					  const struct fragbuf_pool_attr *attr, const char *module);

/**
 * fragbuf_pool_create() - make a pool, which any PD of a device can draw on
 * @dev: the device
 * @attr: the pool
 *
 * Its buffers serve every task in turn, so no memory cgroup is charged for them.
 *
 * Context: May sleep.
 * Return: The pool; -EINVAL for unknown flags or a min above the cap; -ENODEV if
 * the device is being removed; or an error of fragbuf_alloc().
 */
static inline struct fragbuf_pool *fragbuf_pool_create(struct ib_device *dev,
						       const struct fragbuf_pool_attr *attr)
{
	return __fragbuf_pool_create(dev, attr, KBUILD_MODNAME);
}

/**
 * fragbuf_pool_share() - find or make a pool that a device's connections share
 * @dev: the device
 * @attr: the pool. Callers whose attributes and names are equal get the same one.
 *
 * Each success is undone by one fragbuf_pool_destroy(), and the last of those
 * ends the pool. A device that has been removed and comes back gets a new pool.
 *
 * Context: May sleep.
 * Return: As fragbuf_pool_create().
 */
static inline struct fragbuf_pool * __must_check
fragbuf_pool_share(struct ib_device *dev, const struct fragbuf_pool_attr *attr)
{
	return __fragbuf_pool_share(dev, attr, KBUILD_MODNAME);
}

/**
 * fragbuf_pool_get() - take a buffer; fragbuf_free() returns it
 * @pool: the pool
 * @pd: the protection domain that it is for
 * @gfp: for growing the pool. If it allows blocking, the call waits for a buffer
 *	to come back and retries allocating now and then.
 *
 * Context: Any context that @gfp allows.
 * Return: An empty buffer that the CPU owns; -EAGAIN at the cap, or -ENOMEM, if
 * @gfp forbids waiting; -EINTR on a fatal signal; -ENODEV once the device is
 * being removed; -EINVAL if @pd is another device's.
 */
struct fragbuf *fragbuf_pool_get(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp);

/**
 * fragbuf_pool_get_bulk_timeout() - take several buffers, all of them or none
 * @pool: the pool
 * @pd: the protection domain that they are for
 * @bufs: receives them; a failure leaves it as it was
 * @count: how many. Without free memory, only a count up to min is sure to come.
 * @gfp: as for fragbuf_pool_get()
 * @timeout: how many jiffies to go on for. With 0 it reclaims as @gfp allows, and
 *	waits for nothing.
 *
 * A caller holds none of the pool's buffers while it waits.
 *
 * Context: Any context that @gfp allows.
 * Return: 0; -EINVAL if the cap can never allow @count; an error of
 * fragbuf_pool_get(), with a @timeout of 0 as if @gfp forbade waiting; or
 * -ETIMEDOUT.
 */
int __must_check fragbuf_pool_get_bulk_timeout(struct fragbuf_pool *pool, struct ib_pd *pd,
					       struct fragbuf **bufs, u32 count, gfp_t gfp,
					       unsigned long timeout);

/**
 * fragbuf_pool_get_bulk() - like fragbuf_pool_get_bulk_timeout(), but it never gives up
 * @pool: the pool
 * @pd: the protection domain that they are for
 * @bufs: receives them
 * @count: how many
 * @gfp: as for fragbuf_pool_get()
 *
 * Context: Any context that @gfp allows.
 * Return: 0, or an error of fragbuf_pool_get_bulk_timeout().
 */
static inline int fragbuf_pool_get_bulk(struct fragbuf_pool *pool, struct ib_pd *pd,
					struct fragbuf **bufs, u32 count, gfp_t gfp)
{
	return fragbuf_pool_get_bulk_timeout(pool, pd, bufs, count, gfp, ULONG_MAX);
}

/**
 * fragbuf_pool_get_timeout() - like fragbuf_pool_get(), but it gives up
 * @pool: the pool
 * @pd: the protection domain that it is for
 * @gfp: as for fragbuf_pool_get()
 * @timeout: as for fragbuf_pool_get_bulk_timeout()
 *
 * Context: Any context that @gfp allows.
 * Return: The buffer, or an error of fragbuf_pool_get_bulk_timeout().
 */
static inline struct fragbuf * __must_check
fragbuf_pool_get_timeout(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp,
			 unsigned long timeout)
{
	struct fragbuf *buf;
	int err = fragbuf_pool_get_bulk_timeout(pool, pd, &buf, 1, gfp, timeout);

	return err ? ERR_PTR(err) : buf;
}

/**
 * fragbuf_pool_destroy() - give up a pool, before or after its device has gone
 * @pool: the pool, %NULL or an error pointer
 *
 * Callers asleep in a get receive -ENODEV. Buffers that are still out are
 * reported in the kernel log, stay usable, and are destroyed when freed. For a
 * shared pool, all that waits for its last user.
 *
 * Context: May sleep.
 */
void fragbuf_pool_destroy(struct fragbuf_pool *pool);

#endif /* _FRAGBUF_POOL_H */
