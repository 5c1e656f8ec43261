// SPDX-License-Identifier: GPL-2.0
/* The page size that each registration chooses, and the bytes that its key then reaches. */
#include "files.h"
#include "request.h"

/* No registration takes a larger page size than gives it this many pages. */
#define SHORT_LIST	2
#define MAX_EXTENTS	(SZ_1M / SZ_4K + 2)

enum setting { OFF, AUTO, ON, FORCE, NR_SETTINGS };

static const char * const setting_names[] = { "off", "auto", "on", "force" };

/* Whether the driver is known to program the size. That is none of the machine's but by force. */
static bool is_trusted(enum setting setting)
{
	static const char * const honest[] = {
		"mlx5", "mlx4", "e810", "x722", "bnxt_re", "cxgb4", "qedr", "hns", "ionic",
	};
	int i;

	for (i = 0; env.adapter && i < ARRAY_SIZE(honest); i++)
		if (str_has_prefix(env.adapter->profile->name, honest[i]))
			return setting >= (i ? ON : AUTO);
	return setting == FORCE;
}

/* As a mask. */
static u32 allowed_sizes(enum setting setting, u32 cap)
{
	u32 offered = env.dev->attrs.page_size_cap & (2 * (cap ?: SZ_2M) - 1);
	u32 usual = rounddown_pow_of_two(offered & (2 * PAGE_SIZE - 1));

	return is_trusted(setting) ? offered & -usual : usual;
}

/* The DMA addresses under one key, with what is adjacent joined. */
struct extents {
	u32 count;
	struct ib_sge sge[MAX_EXTENTS];
};

static void add_extent(struct extents *extents, u64 dma, u32 len)
{
	struct ib_sge *next = &extents->sge[extents->count];

	if (extents->count && next[-1].addr + next[-1].length == dma)
		next[-1].length += len;
	else
		extents->sge[extents->count++] = (struct ib_sge){ .addr = dma, .length = len };
}

/* 0 if a gap lies inside a page of that size. */
static u32 entries_for(const struct extents *extents, u32 size)
{
	u32 entries = 0, i;

	for (i = 0; i < extents->count; i++) {
		u64 start = extents->sge[i].addr, end = start + extents->sge[i].length;

		if ((i && !IS_ALIGNED(start, size)) ||
		    (i + 1 < extents->count && !IS_ALIGNED(end, size)))
			return 0;
		entries += (round_up(end, size) - round_down(start, size)) >> ilog2(size);
	}
	return entries;
}

static u32 best_size(const struct extents *extents, u32 allowed)
{
	u32 size, best = 0;

	for (size = 1; size <= SZ_2M; size *= 2) {
		u32 entries = size & allowed ? entries_for(extents, size) : 0;

		if (entries)
			best = size;
		if (entries && entries <= SHORT_LIST)
			break;
	}
	return best;
}

static void check_key(const struct ib_mr *mr, const struct extents *extents, u32 allowed)
{
	const struct fragbuf_seg seg = { .addr = mr->iova, .len = mr->length, .rkey = mr->rkey };

	if (mr->type != IB_MR_TYPE_SG_GAPS) {
		CHECK_EQ(mr->page_size, best_size(extents, allowed));
		if (env.adapter)
			CHECK_EQ(to_adapter_mr((struct ib_mr *)mr)->used,
				 entries_for(extents, mr->page_size));
	}
	/* Nothing else keeps the peer from the rest of a large page. */
	CHECK_EQ(remote_touch(&seg, -1, true), -EIO);
	CHECK_EQ(remote_touch(&seg, seg.len, true), -EIO);
	if (env.adapter) {
		CHECK_EQ(remote_touch(&seg, -1, false), -EIO);
		CHECK_EQ(remote_touch(&seg, seg.len, false), -EIO);
	}
}

/* Returns the page size of its first key. */
static u32 check_io(struct test_io *req, struct page_set *set, size_t start, size_t len,
		    u32 allowed)
{
	struct extents *extents = (struct extents *)scratch(sizeof(*extents));
	struct ib_mr *mrs[REQUEST_SEGS];
	struct ib_send_wr *chain, *wr;
	size_t offset = 0;
	u32 size, i = 0;

	add_bytes(req, set, start, len);
	CHECK_OK(fragbuf_io_map(req->io, DMA_BIDIRECTIONAL));
	CHECK_EQ(try_register(req, ANY_ACCESS, GFP_KERNEL), len);
	chain = MUST(fragbuf_io_prep_reg(req->io, NULL));
	for (wr = chain; wr; wr = wr->next)
		mrs[i++] = reg_wr(wr)->mr;
	CHECK_EQ(run_chain(chain, NULL, IB_WR_REG_MR), req->nr);

	CHECK_REMOTE(req, 0, set->want + start, len);
	remote_scribble(req, 0, set->want + start, len);
	for (i = 0; i < req->nr; offset += req->segs[i++].len) {
		u32 nr = MAX_EXTENTS, j;

		/* An SGE ends at the device's longest segment too. */
		CHECK_EQ(fragbuf_io_sges(req->io, offset, req->segs[i].len, extents->sge, &nr),
			 req->segs[i].len);
		for (extents->count = 0, j = 0; j < nr; j++)
			add_extent(extents, extents->sge[j].addr, extents->sge[j].length);
		check_key(mrs[i], extents, allowed);
	}
	size = mrs[0]->page_size;
	end_request(req);
	CHECK_PAGES(set);
	drop(extents);
	return size;
}

static void check_mr(struct fragbuf_mr *mr, struct fragbuf *buf, size_t start, size_t len,
		     u32 allowed)
{
	struct extents *extents = (struct extents *)scratch(sizeof(*extents));
	u8 *want = fill_random(buf, fragbuf_size(buf));
	struct ib_reg_wr wr = {};
	size_t at, part;
	u64 dma;

	for (at = start; at < start + len; at += part) {
		part = min(fragbuf_contig_len(buf, at), start + len - at);
		CHECK_OK(fragbuf_dma_addr(buf, at, &dma));
		add_extent(extents, dma, part);
	}

	CHECK_OK(fragbuf_mr_prep_reg(mr, &wr));
	CHECK_OK(peer()->ops->post(peer(), &wr.wr));
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	CHECK_READS(mr, want + start, len);
	randomize(want + start, len);
	CHECK_OK(peer_write(mr, 0, want + start, len));
	check_key(wr.mr, extents, allowed);
	fragbuf_sent(buf);
	CHECK_MESSAGE(buf, want, fragbuf_size(buf));
	drop_after(mr);
}

static struct fragbuf_mr_pool *capped_pool(u32 count, size_t max_len, u32 cap)
{
	const struct fragbuf_mr_pool_attr attr = {
		.count = count, .max_len = max_len, .max_page_size = cap,
	};

	return kept_mr_pool(fragbuf_mr_pool_create(env.pd, &attr));
}

static struct test_io *capped_request(size_t max_len, u32 cap)
{
	const struct fragbuf_io_attr attr = { .max_len = max_len, .max_segs = REQUEST_SEGS };
	const struct fragbuf_mr_pool_attr mr_attr = { .max_page_size = cap };
	struct fragbuf_io_limits limits;

	CHECK_OK(fragbuf_io_query(env.dev, &attr, &mr_attr, &limits));
	return new_request(capped_pool(limits.max_mrs, limits.mr_len, cap), attr);
}

/* Long enough for several page sizes to differ. */
#define LEN	min_t(size_t, 16 * PAGE_SIZE, SZ_1M)
#define EDGE	384

static void check_layouts(struct page_set *sets[2], enum setting setting, u32 cap)
{
	struct test_io *req = capped_request(LEN, cap);
	size_t frag_size = min_t(size_t, LEN / 4, ib_dma_max_seg_size(env.dev));
	struct fragbuf *buf = NEW_BUF(.size = LEN, .frag_size = frag_size);
	size_t len = min(fragbuf_reg_max_len(buf, EDGE), LEN - 2 * EDGE);
	u32 allowed = allowed_sizes(setting, cap);

	check_io(req, sets[0], EDGE, LEN - 2 * EDGE, allowed);
	check_io(req, sets[1], EDGE, LEN - 2 * EDGE, allowed);
	check_mr(kept_mr(fragbuf_mr_pool_get(req->mrs, buf, EDGE, len, ANY_ACCESS, GFP_KERNEL)),
		 buf, EDGE, len, allowed);
	if (!cap)
		check_mr(kept_mr(fragbuf_register(buf, EDGE, len, ANY_ACCESS, GFP_KERNEL)), buf,
			 EDGE, len, allowed);
}

/* One folio, and several. */
static void new_sets(struct page_set *sets[2])
{
	sets[0] = new_page_set(LEN, get_order(LEN));
	sets[1] = new_page_set(LEN, 1);
}

static void each_setting(void)
{
	struct page_set *sets[2];
	enum setting setting;
	void *mark;

	new_sets(sets);
	mark = set_large_pages("off");
	for (setting = 0; setting < (env.adapter->profile->fixed_page_size ? FORCE : NR_SETTINGS);
	     setting++) {
		CHECK_OK(write_text(LARGE_PAGES, setting_names[setting]));
		check_layouts(sets, setting, 0);
		drop_after(mark);
	}
}

/* erdma and pvrdma offer sizes that their REG_MR then ignores. */
static void force_believes_any_driver(void)
{
	struct page_set *set = new_page_set(LEN, get_order(LEN));
	u8 *got = scratch(2 * PAGE_SIZE);
	struct test_io *req;

	set_large_pages("force");
	req = capped_request(LEN, 0);
	add_bytes(req, set, 0, LEN);
	start_request(req, DMA_TO_DEVICE, LEN);
	remote_move(req, 0, got, 2 * PAGE_SIZE, false);
	CHECK(memcmp(got, set->want, 2 * PAGE_SIZE));
}

/* Each length at which the size doubles, and the lengths beside it. */
static void one_extent_has_a_short_list(void)
{
	struct page_set *set = new_page_set(SZ_2M, get_order(SZ_2M));
	u32 allowed = allowed_sizes(AUTO, 0);
	struct test_io *req;
	size_t len;

	set_large_pages("auto");
	req = capped_request(SZ_1M, 0);
	CHECK_EQ(check_io(req, set, SZ_1M - 1, 2, allowed), PAGE_SIZE);
	for (len = SHORT_LIST * PAGE_SIZE; len <= SZ_1M; len *= 32) {
		CHECK_EQ(check_io(req, set, 0, len, allowed), len / SHORT_LIST);
		CHECK(check_io(req, set, EDGE, len, allowed) > len / SHORT_LIST);
	}
}

static void random_layouts(void)
{
	struct test_io *req;
	int round;

	set_large_pages("on");
	req = capped_request(SZ_256K, 0);
	for (round = 0; round < 12; round++) {
		void *mark = scratch(0);
		struct page_set *set = new_page_set(SZ_256K, random_below(get_order(SZ_256K) + 1));
		size_t start = random_below(2) * random_below(SZ_64K);

		check_io(req, set, start, random_below(SZ_256K - start) + 1, allowed_sizes(ON, 0));
		drop_after(mark);
	}
}

/* The iova shows the offset within a page, so a long I/O gets a longer list instead. */
static void never_above_two_mebibytes(void)
{
	struct scatterlist *sg = (struct scatterlist *)scratch(sizeof(*sg));
	struct ib_send_wr *wr;
	struct test_io *req;

	set_large_pages("auto");
	req = capped_request(SZ_64M, SZ_1G);
	/* It is never posted, so nothing need be there. */
	sg_init_table(sg, 1);
	sg_dma_address(sg) = SZ_1G + SZ_4M + 5;
	sg_dma_len(sg) = SZ_64M;
	CHECK_OK(fragbuf_io_adopt(req->io, sg, 1, 0, SZ_64M, DMA_TO_DEVICE));
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), SZ_64M);
	wr = MUST(fragbuf_io_prep_reg(req->io, NULL));
	CHECK_EQ(reg_wr(wr)->mr->page_size, SZ_2M);
	CHECK_EQ(req->segs[0].addr % SZ_2M, 5);
	CHECK_OK(fragbuf_io_cancel(req->io, wr));
}

static void clients_cap(void)
{
	struct page_set *sets[2];

	new_sets(sets);
	set_large_pages("on");
	check_layouts(sets, ON, PAGE_SIZE);
	check_layouts(sets, ON, 2 * PAGE_SIZE);
}

static int try_cap(u32 cap)
{
	const struct fragbuf_mr_pool_attr attr = { .count = 1, .max_len = 1, .max_page_size = cap };
	struct fragbuf_mr_pool *pool = fragbuf_mr_pool_create(env.pd, &attr);
	struct fragbuf_io_limits limits;

	fragbuf_mr_pool_destroy(pool);
	CHECK_EQ(fragbuf_io_query(env.dev, &(struct fragbuf_io_attr){}, &attr, &limits),
		 PTR_ERR_OR_ZERO(pool));
	return PTR_ERR_OR_ZERO(pool);
}

/* As NVMe's 4 KiB is on a kernel with 64 KiB pages. For other kernels the device offers less. */
static void cap_below_the_kernels_pages(void)
{
	struct adapter_profile *profile = (struct adapter_profile *)scratch(sizeof(*profile));
	const u32 cap = min_t(u32, PAGE_SIZE / 2, SZ_4K);
	struct page_set *sets[2];

	set_large_pages("auto");
	CHECK_EQ(try_cap(3 * PAGE_SIZE), -EINVAL);
	CHECK_EQ(try_cap(SZ_2K), -EOPNOTSUPP);

	*profile = *env.adapter->profile;
	profile->page_sizes |= cap;
	new_sets(sets);
	move_to_removable(profile);
	CHECK_EQ(try_cap(cap), is_trusted(ON) ? 0 : -EOPNOTSUPP);
	if (is_trusted(ON))
		check_layouts(sets, AUTO, cap);
}

/* Other builds of rxe may get large pages wrong, and any adapter's driver may. */
static void over_a_qp(void)
{
	struct page_set *set = new_page_set(SZ_2M, get_order(SZ_2M)), *sets[2];
	u32 size;

	if (env.dev->ops.driver_id != RDMA_DRIVER_RXE && !env.model)
		test_leave_out("needs rxe, or the mlx5 model");
	new_sets(sets);
	set_large_pages("force");
	check_layouts(sets, FORCE, 0);
	size = check_io(capped_request(SZ_256K, 0), set, EDGE, SZ_256K - 2 * EDGE,
			allowed_sizes(FORCE, 0));
	CHECK(size > PAGE_SIZE);
}

static void check_spelling(const char *typed, int err, enum setting setting)
{
	CHECK_EQ(write_text(LARGE_PAGES, typed), err);
	if (!sysfs_streq(read_text(LARGE_PAGES), setting_names[setting]))
		FAIL("\"%s\" gives %s", typed, read_text(LARGE_PAGES));
}

static void spellings(void)
{
	static const char * const wrong[] = { "\n", "o", "2", "forced", "on off", "auto,", "-1" };
	int i;

	set_large_pages("auto");
	check_spelling("off\n", 0, OFF);
	check_spelling("on", 0, ON);
	check_spelling("auto\n", 0, AUTO);
	check_spelling("force", 0, FORCE);
	for (i = 0; i < ARRAY_SIZE(wrong); i++)
		check_spelling(wrong[i], -EINVAL, FORCE);
}

const struct test_case mr_page_size_cases[] = {
	CASE(each_setting, ON_PROFILES),
	CASE(force_believes_any_driver, IF_NO_BOUNCE, "erdma"),
	CASE(one_extent_has_a_short_list, ON_ADAPTER | IF_NO_BOUNCE),
	CASE(random_layouts, ON_ADAPTER, "e810"),
	CASE(never_above_two_mebibytes, ON_ADAPTER),
	CASE(clients_cap, ON_ADAPTER, "ionic"),
	CASE(cap_below_the_kernels_pages, ON_ADAPTER, "pvrdma"),
	CASE(over_a_qp, ON_WIRE | IF_REAL_DMA),
	CASE(spellings, ON_ADAPTER),
	{}
};
