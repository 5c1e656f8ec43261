// SPDX-License-Identifier: GPL-2.0
/* Mounts on one device share their buffer pools. */
#include "p9fb.h"

static unsigned int frag_size;
module_param(frag_size, uint, 0644);
MODULE_PARM_DESC(frag_size, "Fragment size of new pools (default 0: as large as comes cheaply)");

struct shared_pool {
	struct list_head link;
	struct ib_device *dev;
	struct fragbuf_attr attr;
	struct fragbuf_pool *pool;
	unsigned int users;
};

static DEFINE_MUTEX(pools_mutex);
static LIST_HEAD(pools);

static struct shared_pool *find_or_create(struct ib_device *dev,
					  const struct fragbuf_pool_attr *attr)
{
	struct shared_pool *shared;
	struct fragbuf_pool *pool;

	list_for_each_entry(shared, &pools, link)
		if (shared->dev == dev && shared->attr.size == attr->buf.size &&
		    shared->attr.dir == attr->buf.dir)
			return shared;

	pool = fragbuf_pool_create(dev, attr);
	if (IS_ERR(pool))
		return ERR_CAST(pool);
	shared = kmalloc(sizeof(*shared), GFP_KERNEL);
	if (!shared) {
		fragbuf_pool_destroy(pool);
		return ERR_PTR(-ENOMEM);
	}
	*shared = (struct shared_pool){ .dev = dev, .attr = attr->buf, .pool = pool };
	list_add(&shared->link, &pools);
	return shared;
}

int p9fb_pool_get(struct fragbuf_pool **pool, struct ib_device *dev, const char *name, size_t size,
		  enum dma_data_direction dir)
{
	struct fragbuf_pool_attr attr = {
		.name	= name,
		/* Whole pages, or the buffers could not be registered. */
		.buf	= { size, PAGE_ALIGN(READ_ONCE(frag_size)), dir },
		/* With one of each, write-back goes on however short memory is. */
		.min	= 1,
	};
	struct shared_pool *shared;

	mutex_lock(&pools_mutex);
	shared = find_or_create(dev, &attr);
	if (!IS_ERR(shared)) {
		shared->users++;
		*pool = shared->pool;
	}
	mutex_unlock(&pools_mutex);
	return PTR_ERR_OR_ZERO(shared);
}

void p9fb_pool_put(struct fragbuf_pool *pool)
{
	struct shared_pool *shared;

	mutex_lock(&pools_mutex);
	list_for_each_entry(shared, &pools, link) {
		if (shared->pool != pool)
			continue;
		if (!--shared->users) {
			fragbuf_pool_destroy(pool);
			list_del(&shared->link);
			kfree(shared);
		}
		break;
	}
	mutex_unlock(&pools_mutex);
}
