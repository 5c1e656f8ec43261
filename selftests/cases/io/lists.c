// SPDX-License-Identifier: GPL-2.0
/* Adopted lists of awkward shapes: with empty entries, adjacent ones, and very many. */
#include "request.h"

#define MEMORY_SIZE	SZ_256K

/* One mapping, which the lists point into. */
struct mapped {
	struct page_set *set;
	u64 dma;
};

static void unmap(void *mapped)
{
	ib_dma_unmap_page(env.dev, ((struct mapped *)mapped)->dma, MEMORY_SIZE, DMA_TO_DEVICE);
}

static struct mapped *new_mapped(void)
{
	struct mapped *mapped = (struct mapped *)scratch(sizeof(*mapped));

	mapped->set = new_page_set(MEMORY_SIZE, get_order(MEMORY_SIZE));
	mapped->dma = ib_dma_map_page(env.dev, mapped->set->pages[0], 0, MEMORY_SIZE,
				      DMA_TO_DEVICE);
	CHECK_OK(ib_dma_mapping_error(env.dev, mapped->dma));
	return keep(mapped, unmap);
}

static struct scatterlist *new_list(u32 count)
{
	struct scatterlist *sgl = (struct scatterlist *)scratch(count * sizeof(*sgl));

	sg_init_table(sgl, count);
	return sgl;
}

static void set_entry(struct scatterlist *sg, struct mapped *mapped, size_t offset, u32 len)
{
	sg_dma_address(sg) = mapped->dma + offset;
	sg_dma_len(sg) = len;
}

static void check_list(struct test_io *req, struct mapped *mapped, struct scatterlist *sgl,
		       u32 count)
{
	size_t len = 0;
	u8 *want;
	u32 i;

	for (i = 0; i < count; i++)
		len += sg_dma_len(&sgl[i]);
	want = scratch(len);
	for (i = 0, len = 0; i < count; len += sg_dma_len(&sgl[i++]))
		memcpy(want + len, mapped->set->want + (sg_dma_address(&sgl[i]) - mapped->dma),
		       sg_dma_len(&sgl[i]));

	CHECK_OK(fragbuf_io_adopt(req->io, sgl, count, 0, len, DMA_TO_DEVICE));
	open_keys(req, DMA_TO_DEVICE, len);
	CHECK_REMOTE(req, 0, want, len);
	end_request(req);
	drop(want);
}

/* The empty entry ends where the next begins, so that one seems to continue it. */
static void empty_entry_before_a_run(void)
{
	static const u32 entries[][2] = {
		{ 0xf00, 256 }, { 0x10000, 4096 }, { 0x20000, 0 }, { 0x20000, 1 }, { 0x30000, 1 },
	};
	struct mapped *mapped = new_mapped();
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 5, 8192, FRAGBUF_MR_POOL_GAPS),
					  .max_len = 8192);
	struct scatterlist *sgl = new_list(ARRAY_SIZE(entries));
	int i;

	for (i = 0; i < ARRAY_SIZE(entries); i++)
		set_entry(&sgl[i], mapped, entries[i][0], entries[i][1]);
	check_list(req, mapped, sgl, ARRAY_SIZE(entries));
}

#define RANDOM_ENTRIES	12

static void random_lists(void)
{
	struct mapped *mapped = new_mapped();
	struct scatterlist *sgl = new_list(RANDOM_ENTRIES);
	struct test_io *reqs[2];
	int round, i;

	for (i = 0; i < 2; i++)
		reqs[i] = NEW_REQUEST(new_mr_pool(env.pd, REQUEST_SEGS, 2 * SZ_4K,
						  i ? FRAGBUF_MR_POOL_GAPS : 0),
				      .max_len = RANDOM_ENTRIES * SZ_8K);
	for (round = 0; round < 200; round++) {
		size_t at = 0;

		for (i = 0; i < RANDOM_ENTRIES; i++) {
			const u32 lens[] = {
				0, 0, 1, SZ_4K - at % SZ_4K, SZ_4K, random_below(SZ_8K),
			};
			u32 len = lens[random_below(ARRAY_SIZE(lens))] ?: i == 5;

			set_entry(&sgl[i], mapped, at, len);
			at += len;
			if (random_below(2))
				at = round_up(at + 1, SZ_4K);
			if (!random_below(4))
				at += random_below(SZ_4K);
		}
		check_list(reqs[round % 2], mapped, sgl, RANDOM_ENTRIES);
	}
}

/* mlx5 says that an MR holds 65,536 entries, and takes that many with gaps for none. */
static void most_entries_with_gaps(void)
{
	const u32 count = 65536;
	struct mapped *mapped = new_mapped();
	size_t mr_len = min_t(size_t, (count - 1) * PAGE_SIZE, FRAGBUF_MAX_SIZE);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, DIV_ROUND_UP(count, PFN_DOWN(mr_len)),
						      mr_len, FRAGBUF_MR_POOL_GAPS),
					  .max_len = count);
	struct scatterlist *sgl = new_list(count);
	u32 i;

	for (i = 0; i < count; i++)
		set_entry(&sgl[i], mapped, 2 * i, 1);
	check_list(req, mapped, sgl, count);
}

/* As nvidia-fs gives them: an entry for each page of a GPU's memory. */
static void adjacent_entries_are_one_sge(void)
{
	const u32 count = 65, len = SZ_2K;
	struct mapped *mapped = new_mapped();
	struct fragbuf_io *io = NEW_IO(.max_len = MEMORY_SIZE);
	struct scatterlist *sgl = new_list(count + 2);
	struct ib_sge sge[2];
	struct ib_send_wr wr = { .sg_list = sge, .num_sge = 1 };
	u32 nr = 1, i;

	/* An empty entry among them, and one apart at the end. */
	for (i = 0; i < count; i++)
		set_entry(&sgl[i + (i > 9)], mapped, i * len, len);
	set_entry(&sgl[count + 1], mapped, (count + 1) * len, len);
	CHECK_OK(fragbuf_io_adopt(io, sgl, count + 2, 0, (count + 1) * len, DMA_TO_DEVICE));

	CHECK_EQ(fragbuf_io_sges(io, 7, (count + 1) * len - 7, sge, &nr), count * len - 7);
	CHECK_TAKEN(&wr, mapped->set->want + 7, count * len - 7);
	nr = 2;
	CHECK_EQ(fragbuf_io_sges(io, 0, (count + 1) * len, sge, &nr), (count + 1) * len);
	CHECK(nr == 2 && sge[1].length == len);
}

const struct test_case io_lists_cases[] = {
	CASE(empty_entry_before_a_run, ON_ADAPTER),
	CASE(random_lists, ON_ADAPTER),
	CASE(most_entries_with_gaps, ON_ADAPTER | IF_NO_BOUNCE),
	CASE(adjacent_entries_are_one_sge, ON_ANY),
	{}
};
