// SPDX-License-Identifier: GPL-2.0
/* Holds all but a few pages of the bounce buffer, for as long as it is loaded. */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

/* 256 MiB, which is more than any guest's bounce buffer. */
#define MAX_MAPPINGS	(SZ_256M / PAGE_SIZE)

static unsigned int spare_pages;
module_param(spare_pages, uint, 0444);

static struct page *page;
static dma_addr_t *mappings;
static unsigned int nr;

static void release(struct ib_device *dev, unsigned int count)
{
	while (nr && count--)
		dma_unmap_page(dev->dma_device, mappings[--nr], PAGE_SIZE, DMA_TO_DEVICE);
}

static int add(struct ib_device *dev)
{
	if (strcmp(dev_name(&dev->dev), "rxe0") || !dev->dma_device)
		return -EOPNOTSUPP;

	for (; nr < MAX_MAPPINGS; nr++) {
		mappings[nr] = dma_map_page_attrs(dev->dma_device, page, 0, PAGE_SIZE,
						  DMA_TO_DEVICE, DMA_ATTR_NO_WARN);
		if (dma_mapping_error(dev->dma_device, mappings[nr]))
			break;
	}
	release(dev, spare_pages);
	return 0;
}

static void remove(struct ib_device *dev, void *unused)
{
	release(dev, nr);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add, .remove = remove };

static void free_memory(void)
{
	kvfree(mappings);
	if (page)
		__free_page(page);
}

static int __init hog_init(void)
{
	int err;

	page = alloc_page(GFP_KERNEL | __GFP_ZERO);
	mappings = kvcalloc(MAX_MAPPINGS, sizeof(*mappings), GFP_KERNEL);
	err = page && mappings ? ib_register_client(&client) : -ENOMEM;
	if (err)
		free_memory();
	return err;
}
module_init(hog_init);

static void __exit hog_exit(void)
{
	ib_unregister_client(&client);
	free_memory();
}
module_exit(hog_exit);

MODULE_DESCRIPTION("Fills the bounce buffer, for the tests of fragbuf's NFS sample");
MODULE_LICENSE("GPL");
