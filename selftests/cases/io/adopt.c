// SPDX-License-Identifier: GPL-2.0
/* Lists that someone else has mapped: a dma-buf's, and that of a stand-in for nvidia-fs. */
#include <linux/dma-buf.h>
#include <linux/dma-resv.h>
#include <linux/module.h>

#include "request.h"

/* MODULE_IMPORT_NS() takes a bare word on some kernels, and a string on others. */
MODULE_INFO(import_ns, "DMA_BUF");

/* One mapping of a dma-buf, whose memory is a page set. */
struct table {
	struct sg_table pages;
	/* What the importer gets. As for a GPU's memory, it has DMA addresses and nothing else. */
	struct sg_table addresses;
	struct dma_buf_attachment *attachment;
	enum dma_data_direction dir;
};

static struct sg_table *exporter_map(struct dma_buf_attachment *attachment,
				     enum dma_data_direction dir)
{
	struct table *table = kzalloc(sizeof(*table), GFP_KERNEL);
	struct page **pages = attachment->dmabuf->priv;
	struct scatterlist *sg, *to;
	int err, i;

	if (!table)
		return ERR_PTR(-ENOMEM);
	err = sg_alloc_table(&table->pages, PFN_DOWN(attachment->dmabuf->size), GFP_KERNEL);
	if (err)
		goto err_free;
	for_each_sgtable_sg(&table->pages, sg, i)
		sg_set_page(sg, pages[i], PAGE_SIZE, 0);
	err = dma_map_sgtable(attachment->dev, &table->pages, dir, 0);
	if (err)
		goto err_free_pages;
	err = sg_alloc_table(&table->addresses, table->pages.nents, GFP_KERNEL);
	if (err)
		goto err_unmap;

	to = table->addresses.sgl;
	for_each_sgtable_dma_sg(&table->pages, sg, i) {
		sg_dma_address(to) = sg_dma_address(sg);
		sg_dma_len(to) = sg_dma_len(sg);
		to = sg_next(to);
	}
	return &table->addresses;

err_unmap:
	dma_unmap_sgtable(attachment->dev, &table->pages, dir, 0);
err_free_pages:
	sg_free_table(&table->pages);
err_free:
	kfree(table);
	return ERR_PTR(err);
}

static void exporter_unmap(struct dma_buf_attachment *attachment, struct sg_table *addresses,
			   enum dma_data_direction dir)
{
	struct table *table = container_of(addresses, struct table, addresses);

	sg_free_table(&table->addresses);
	dma_unmap_sgtable(attachment->dev, &table->pages, dir, 0);
	sg_free_table(&table->pages);
	kfree(table);
}

/* The pages are the case's. */
static void exporter_release(struct dma_buf *dmabuf)
{
}

static const struct dma_buf_ops exporter_ops = {
	.map_dma_buf	= exporter_map,
	.unmap_dma_buf	= exporter_unmap,
	.release	= exporter_release,
};

static void put_dma_buf(void *dmabuf)
{
	dma_buf_put(dmabuf);
}

static struct dma_buf *new_dma_buf(struct page **pages, size_t count)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);

	info.ops = &exporter_ops;
	info.size = count * PAGE_SIZE;
	info.flags = O_RDWR;
	info.priv = pages;
	return keep(MUST(dma_buf_export(&info)), put_dma_buf);
}

static void end_import(void *addresses)
{
	struct table *table = container_of(addresses, struct table, addresses);
	struct dma_buf_attachment *attachment = table->attachment;
	struct dma_buf *dmabuf = attachment->dmabuf;

	dma_resv_lock(dmabuf->resv, NULL);
	dma_buf_unmap_attachment(attachment, addresses, table->dir);
	dma_resv_unlock(dmabuf->resv);
	dma_buf_detach(dmabuf, attachment);
}

/* What a client does. drop() of the table unmaps and detaches. */
static struct sg_table *import_dma_buf(struct dma_buf *dmabuf, struct device *dev,
				       enum dma_data_direction dir)
{
	struct dma_buf_attachment *attachment = MUST(dma_buf_attach(dmabuf, dev));
	struct sg_table *addresses;
	struct table *table;

	dma_resv_lock(dmabuf->resv, NULL);
	addresses = dma_buf_map_attachment(attachment, dir);
	dma_resv_unlock(dmabuf->resv);
	if (IS_ERR(addresses))
		dma_buf_detach(dmabuf, attachment);
	table = container_of(MUST(addresses), struct table, addresses);
	table->attachment = attachment;
	table->dir = dir;
	return keep(addresses, end_import);
}

/* With 4 KiB pages its table is longer than a page, and so is chained. */
static void check_dma_buf(void)
{
	size_t skip = 3 * PAGE_SIZE + 77, len = 140 * PAGE_SIZE;
	struct page_set *set = new_page_set(skip + len, 0);
	struct dma_buf *dmabuf = new_dma_buf(set->pages, PFN_DOWN(set->size));
	struct sg_table *table = import_dma_buf(dmabuf, env.dev->dma_device, DMA_BIDIRECTIONAL);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	int aborts;

	/* The mapping outlasts a request, however that ends. */
	for (aborts = 1; aborts >= 0; aborts--) {
		CHECK_OK(fragbuf_io_adopt(req->io, table->sgl, table->nents, skip, len,
					  DMA_BIDIRECTIONAL));
		open_keys(req, DMA_BIDIRECTIONAL, len);
		CHECK(!usage().mappings && !usage().pinned_pages);
		CHECK_REMOTE(req, 0, set->want + skip, len);
		remote_scribble(req, 0, set->want + skip, len);
		if (aborts)
			CHECK_OK(fragbuf_io_abort(req->io));
		else
			end_request(req);
	}
	drop(table);
	CHECK_PAGES(set);
}

static void dma_buf(void)
{
	if (IS_ENABLED(CONFIG_DMA_SHARED_BUFFER))
		check_dma_buf();
	else
		test_leave_out("needs CONFIG_DMA_SHARED_BUFFER");
}

#define GPU_PAGE	SZ_64K
#define GPU_PAGES	3
#define GPU_SIZE	(GPU_PAGES * GPU_PAGE)
#define SHADOW_PAGES	(GPU_SIZE / PAGE_SIZE)

/*
 * nvidia-fs gives a filesystem ordinary pages that only stand for a GPU's
 * memory. Asked to map a list of them, it fills in the GPU's addresses, in
 * fewer and longer entries, and leaves the pages as they are.
 */
struct gpu {
	struct page_set *memory, *shadow;
	struct scatterlist sgl[SHADOW_PAGES];
	u32 mapped;
};

static void gpu_unmap(void *data)
{
	struct gpu *gpu = data;

	while (gpu->mapped)
		ib_dma_unmap_page(env.dev, sg_dma_address(&gpu->sgl[--gpu->mapped]), GPU_PAGE,
				  DMA_BIDIRECTIONAL);
}

static struct gpu *new_gpu(void)
{
	struct gpu *gpu = (struct gpu *)scratch(sizeof(*gpu));
	u32 i;

	gpu->memory = new_page_set(GPU_SIZE, get_order(GPU_PAGE));
	gpu->shadow = new_page_set(GPU_SIZE, 0);
	sg_init_table(gpu->sgl, SHADOW_PAGES);
	for (i = 0; i < SHADOW_PAGES; i++)
		sg_set_page(&gpu->sgl[i], gpu->shadow->pages[i], PAGE_SIZE, 0);

	keep(gpu, gpu_unmap);
	for (i = 0; i < GPU_PAGES; i++) {
		u64 dma = ib_dma_map_page(env.dev, gpu->memory->pages[i * PFN_DOWN(GPU_PAGE)], 0,
					  GPU_PAGE, DMA_BIDIRECTIONAL);

		CHECK_OK(ib_dma_mapping_error(env.dev, dma));
		sg_dma_address(&gpu->sgl[i]) = dma;
		sg_dma_len(&gpu->sgl[i]) = GPU_PAGE;
		gpu->mapped++;
	}
	return gpu;
}

static int adopt_gpu(struct test_io *req, struct gpu *gpu, size_t skip, size_t len)
{
	return fragbuf_io_adopt(req->io, gpu->sgl, GPU_PAGES, skip, len, DMA_BIDIRECTIONAL);
}

static void pages_that_stand_for_gpu_memory(void)
{
	static const size_t ranges[][2] = {
		{ 0, GPU_SIZE }, { GPU_PAGE - 1, 2 }, { GPU_PAGE, 1 }, { 2 * GPU_PAGE + 5, 9000 },
	};
	struct gpu *gpu = new_gpu();
	struct test_io *req = NEW_REQUEST(NULL, .max_len = GPU_SIZE);
	u8 *list_before = memcpy(scratch(sizeof(gpu->sgl)), gpu->sgl, sizeof(gpu->sgl));
	int i;

	for (i = 0; i < ARRAY_SIZE(ranges); i++) {
		size_t skip = ranges[i][0], len = ranges[i][1];
		u8 *want = gpu->memory->want + skip;
		struct ib_sge sge[GPU_PAGES];
		struct ib_send_wr wr = { .sg_list = sge };
		u32 nr = GPU_PAGES;

		CHECK_OK(adopt_gpu(req, gpu, skip, len));
		CHECK_EQ(fragbuf_io_sges(req->io, 1, len - 1, sge, &nr), len - 1);
		wr.num_sge = nr;
		CHECK_TAKEN(&wr, want + 1, len - 1);
		CHECK_EQ(fragbuf_io_sges(req->io, 1, len, sge, &nr), -EINVAL);

		open_keys(req, DMA_BIDIRECTIONAL, len);
		remote_scribble(req, 0, want, len);
		if (env.adapter)
			CHECK_EQ(remote_touch(&req->segs[req->nr - 1], req->segs[req->nr - 1].len,
					      true), -EIO);
		end_request(req);
	}
	CHECK_BYTES((u8 *)gpu->sgl, list_before, sizeof(gpu->sgl));
	gpu_unmap(gpu);
	CHECK_PAGES(gpu->memory);
	CHECK_PAGES(gpu->shadow);
}

/* Empty entries take no room in an MR with gaps, and do not hide that it is full. */
static void empty_entries_in_an_mr_with_gaps(void)
{
	struct gpu *gpu = new_gpu();
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 2, 3 * PAGE_SIZE,
						      FRAGBUF_MR_POOL_GAPS),
					  .max_len = 3 * PAGE_SIZE);
	struct scatterlist *sgl = (struct scatterlist *)scratch(16 * sizeof(*sgl));
	u32 i;

	/* Two whole pages, nine empty entries, and five short runs, for MRs of four entries. */
	sg_init_table(sgl, 16);
	sg_dma_address(sgl) = sg_dma_address(gpu->sgl);
	sg_dma_len(sgl) = PAGE_SIZE;
	sg_dma_address(&sgl[1]) = sg_dma_address(&gpu->sgl[1]);
	sg_dma_len(&sgl[1]) = PAGE_SIZE;
	for (i = 0; i < 5; i++) {
		sg_dma_address(&sgl[11 + i]) = sg_dma_address(&gpu->sgl[2]) + 300 * i;
		sg_dma_len(&sgl[11 + i]) = 100;
	}
	CHECK_OK(fragbuf_io_adopt(req->io, sgl, 16, 0, 2 * PAGE_SIZE + 500, DMA_TO_DEVICE));
	open_keys(req, DMA_TO_DEVICE, 2 * PAGE_SIZE + 500);
	CHECK_EQ(req->nr, 2);
	for (i = 0; i < 5; i++)
		CHECK_REMOTE(req, 2 * PAGE_SIZE + 100 * i,
			     gpu->memory->want + 2 * GPU_PAGE + 300 * i, 100);
	end_request(req);
}

/* An adopted list may have more entries and gaps than the I/O was made for, and empty entries. */
static void list_with_gaps(void)
{
	struct gpu *gpu = new_gpu();
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 10, PAGE_SIZE, 0),
					  .max_len = PAGE_SIZE, .max_segs = 10,
					  .flags = FRAGBUF_IO_PARTIAL);
	struct scatterlist *sgl = (struct scatterlist *)scratch(24 * sizeof(*sgl));
	struct ib_sge sge[2];
	u32 nr = 2, i;

	sg_init_table(sgl, 24);
	for (i = 0; i < 12; i++) {
		sg_dma_address(&sgl[2 * i + 1]) = sg_dma_address(gpu->sgl) + 300 * i;
		sg_dma_len(&sgl[2 * i + 1]) = 100;
	}
	CHECK_OK(fragbuf_io_adopt(req->io, sgl, 24, 0, 1200, DMA_TO_DEVICE));
	CHECK_EQ(fragbuf_io_sges(req->io, 100, 1000, sge, &nr), 200);
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL), -EINVAL);
	open_keys(req, DMA_TO_DEVICE, 1000);
	for (i = 0; i < 10; i++)
		CHECK_REMOTE(req, 100 * i, gpu->memory->want + 300 * i, 100);
	end_request(req);

	/* Added memory can follow. */
	add_bytes(req, gpu->shadow, 0, 100);
	start_request(req, DMA_TO_DEVICE, 100);
	CHECK_REMOTE(req, 0, gpu->shadow->want, 100);
	end_request(req);
}

static void bad_lists(void)
{
	struct gpu *gpu = new_gpu();
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 2 * GPU_PAGE);

	CHECK_EQ(adopt_gpu(req, gpu, 0, 0), -EINVAL);
	CHECK_EQ(adopt_gpu(req, gpu, GPU_SIZE, 1), -EINVAL);
	CHECK_EQ(adopt_gpu(req, gpu, GPU_PAGE + 1, 2 * GPU_PAGE), -EINVAL);
	CHECK_EQ(adopt_gpu(req, gpu, SIZE_MAX, 2), -EINVAL);
	CHECK_EQ(adopt_gpu(req, gpu, 0, 2 * GPU_PAGE + 1), -EMSGSIZE);
	CHECK_EQ(adopt_gpu(req, gpu, 0, SIZE_MAX / 2 + 2), -EMSGSIZE);
	CHECK_EQ(fragbuf_io_adopt(req->io, gpu->sgl, 0, 0, 1, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(fragbuf_io_adopt(req->io, gpu->sgl, 1, 0, GPU_PAGE + 1, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(fragbuf_io_adopt(req->io, gpu->sgl, 1, 0, 1, DMA_NONE), -EINVAL);

	CHECK_OK(adopt_gpu(req, gpu, GPU_PAGE, 2 * GPU_PAGE));
	CHECK_EQ(adopt_gpu(req, gpu, 0, 1), -EBUSY);
	CHECK_EQ(fragbuf_io_add_pages(req->io, gpu->shadow->pages, 0, 1), -EBUSY);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_BIDIRECTIONAL), -EBUSY);
	open_keys(req, DMA_BIDIRECTIONAL, 2 * GPU_PAGE);
	CHECK_REMOTE(req, 0, gpu->memory->want + GPU_PAGE, 2 * GPU_PAGE);
	end_request(req);
}

const struct test_case io_adopt_cases[] = {
	CASE(dma_buf, ON_ANY | IF_REAL_DMA, "cxgb4"),
	CASE(pages_that_stand_for_gpu_memory, ON_EVERY),
	CASE(list_with_gaps, ON_ANY),
	CASE(empty_entries_in_an_mr_with_gaps, ON_ADAPTER),
	CASE(bad_lists, ON_ADAPTER),
	{}
};
