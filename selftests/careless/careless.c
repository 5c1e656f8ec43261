// SPDX-License-Identifier: GPL-2.0
/*
 * fragbuf_careless.ko: a client that stalls and leaks when told to, so that a test can look for it
 * as an administrator would. Each word that is written to its parameter "step" is one of steps[].
 */
#include <linux/module.h>

#include "hooks/devices.h"
#include "hooks/transfer.h"

#define HOARD_COUNT	3
#define REQUEST_LEN	1000

static char *device;
module_param(device, charp, 0444);
/* The key of the last request, as its peer knows it. */
static unsigned int rkey;
module_param(rkey, uint, 0444);

/* Guards all that follows against the device's removal. */
static DEFINE_MUTEX(mutex);
static struct ib_device *dev;
static struct ib_pd *pd;
static struct link *link;
static struct fragbuf_mr_pool *mrs, *spare_mrs;
static struct fragbuf_io *requests[2];
static struct fragbuf_seg seg;
static struct fragbuf *sink;
static struct page *page;

/* What it keeps even when its device goes. */
static struct {
	struct fragbuf_io *ios[HOARD_COUNT];
	struct fragbuf *slots[HOARD_COUNT];
	struct fragbuf_arena *arena;
	struct fragbuf_region *region;
	struct fragbuf_pool *pool;
	struct fragbuf *pooled;
} hoard;

static void page_iter(struct iov_iter *iter, struct kvec *kvec)
{
	*kvec = (struct kvec){ page_address(page), REQUEST_LEN };
	iov_iter_kvec(iter, WRITE, kvec, 1, REQUEST_LEN);
}

/* Posts a request, which gets no reply. The next one finds no MR. */
static int post(void)
{
	struct fragbuf_io *io = requests[!!seg.len];
	struct iov_iter iter;
	struct kvec kvec;
	ssize_t len;
	u32 nr = 1;

	page_iter(&iter, &kvec);
	len = fragbuf_io_register_iter(io, mrs, &iter, REQUEST_LEN, &seg, &nr, GFP_NOWAIT);
	if (len < 0)
		return len;
	rkey = seg.rkey;
	return transfer_request(link, io);
}

static int reply(void)
{
	struct ib_wc wc;
	int err = transfer_reply(link, rkey, &wc);

	if (err)
		return err;
	fragbuf_io_invalidated_by(requests[0], &wc);
	return transfer_finish(link, requests[0]);
}

static int peer_reads(void)
{
	struct transfer_stats stats = {};
	int err = transfer_segs(link, PATH_IO_READ, sink, &seg, 1, &stats);

	if (err)
		pr_info(KBUILD_MODNAME ": the peer says: %s\n", ib_wc_status_msg(link->status));
	return err;
}

static int make_spare_mrs(void)
{
	struct fragbuf_mr_pool_attr attr = { .name = "spare", .count = 256, .max_len = SZ_4K };

	if (spare_mrs)
		return -EBUSY;
	spare_mrs = fragbuf_mr_pool_create(pd, &attr);
	return PTR_ERR_OR_ZERO(spare_mrs);
}

static int take_hoard(void)
{
	struct fragbuf_arena_attr arena = { .slot_size = SZ_1K, .nr_slots = 8 };
	struct fragbuf_pool_attr pool = { .name = "hoard", .buf.size = SZ_64K };
	struct fragbuf_io_attr io = { .max_len = SZ_64M };
	struct iov_iter iter;
	struct kvec kvec;
	int err, i;

	if (hoard.arena)
		return -EBUSY;
	page_iter(&iter, &kvec);
	hoard.region = fragbuf_region_pin(dev, &iter, REQUEST_LEN, DMA_TO_DEVICE, GFP_KERNEL);
	hoard.arena = fragbuf_arena_create(pd, &arena, GFP_KERNEL);
	hoard.pool = fragbuf_pool_create(dev, &pool);
	err = PTR_ERR_OR_ZERO(hoard.region) ?: PTR_ERR_OR_ZERO(hoard.arena) ?:
	      PTR_ERR_OR_ZERO(hoard.pool);
	for (i = 0; !err && i < HOARD_COUNT; i++) {
		hoard.ios[i] = fragbuf_io_alloc(pd, &io, GFP_KERNEL);
		hoard.slots[i] = fragbuf_arena_get(hoard.arena);
		err = PTR_ERR_OR_ZERO(hoard.ios[i]) ?: PTR_ERR_OR_ZERO(hoard.slots[i]);
	}
	if (err)
		return err;
	hoard.pooled = fragbuf_pool_get(hoard.pool, pd, GFP_KERNEL);
	return PTR_ERR_OR_ZERO(hoard.pooled);
}

static int forget_hoard(void)
{
	memset(&hoard, 0, sizeof(hoard));
	return 0;
}

static void free_hoard(void)
{
	int i;

	for (i = 0; i < HOARD_COUNT; i++) {
		fragbuf_io_free(hoard.ios[i]);
		fragbuf_free(hoard.slots[i]);
	}
	fragbuf_free(hoard.pooled);
	fragbuf_pool_destroy(hoard.pool);
	fragbuf_arena_destroy(hoard.arena);
	fragbuf_region_free(hoard.region);
}

static const struct {
	const char *name;
	int (*run)(void);
} steps[] = {
	{ "post", post },
	{ "reply", reply },
	{ "read", peer_reads },
	{ "spare", make_spare_mrs },
	{ "hoard", take_hoard },
	{ "forget", forget_hoard },
};

static int run_step(const char *text, const struct kernel_param *param)
{
	int err = -EINVAL, i;

	mutex_lock(&mutex);
	for (i = 0; i < ARRAY_SIZE(steps); i++)
		if (sysfs_streq(text, steps[i].name))
			err = dev ? steps[i].run() : -ENODEV;
	mutex_unlock(&mutex);
	return err;
}

static const struct kernel_param_ops step_ops = { .set = run_step };
module_param_cb(step, &step_ops, NULL, 0200);

static int connect(void)
{
	struct fragbuf_mr_pool_attr mr_attr = {
		.name = "requests", .count = 1, .max_len = REQUEST_LEN,
	};
	struct fragbuf_attr sink_attr = { .size = REQUEST_LEN, .dir = DMA_FROM_DEVICE };
	struct fragbuf_io_attr io_attr = { .max_len = REQUEST_LEN };

	pd = ib_alloc_pd(dev, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	link = link_open(pd);
	mrs = fragbuf_mr_pool_create(pd, &mr_attr);
	sink = fragbuf_alloc(pd, &sink_attr, GFP_KERNEL);
	requests[0] = fragbuf_io_alloc(pd, &io_attr, GFP_KERNEL);
	requests[1] = fragbuf_io_alloc(pd, &io_attr, GFP_KERNEL);
	return PTR_ERR_OR_ZERO(link) ?: PTR_ERR_OR_ZERO(mrs) ?: PTR_ERR_OR_ZERO(sink) ?:
	       PTR_ERR_OR_ZERO(requests[0]) ?: PTR_ERR_OR_ZERO(requests[1]);
}

static void disconnect(struct ib_device *gone)
{
	mutex_lock(&mutex);
	if (gone == dev) {
		if (!IS_ERR_OR_NULL(link))
			link_close(link);
		fragbuf_io_free(requests[0]);
		fragbuf_io_free(requests[1]);
		fragbuf_free(sink);
		fragbuf_mr_pool_destroy(mrs);
		fragbuf_mr_pool_destroy(spare_mrs);
		if (!IS_ERR_OR_NULL(pd))
			ib_dealloc_pd(pd);
		ib_device_put(dev);
		dev = NULL;
	}
	mutex_unlock(&mutex);
}

static void careless_exit(void)
{
	free_hoard();
	devices_exit();
	__free_page(page);
}
module_exit(careless_exit);

static int __init careless_init(void)
{
	int err;

	page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	if (!page)
		return -ENOMEM;
	err = devices_init(disconnect);
	if (err) {
		__free_page(page);
		return err;
	}

	mutex_lock(&mutex);
	dev = devices_get(device);
	err = dev ? connect() : -ENODEV;
	mutex_unlock(&mutex);
	if (err)
		careless_exit();
	return err;
}
module_init(careless_init);

MODULE_DESCRIPTION("A client of fragbuf that stalls and leaks, for the selftests");
MODULE_LICENSE("GPL");
