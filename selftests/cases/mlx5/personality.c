// SPDX-License-Identifier: GPL-2.0
/* The test adapter's mlx5 personality, beside the driver that it imitates. */
#include <linux/scatterlist.h>

#include "mlx5.h"

static void end_mr(void *mr)
{
	ib_dereg_mr(mr);
}

static struct ib_mr *new_raw_mr(struct ib_pd *pd, enum ib_mr_type type, u32 entries)
{
	return keep(MUST(ib_alloc_mr(pd, type, entries)), end_mr);
}

static bool has_gaps(struct ib_pd *pd)
{
	struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_SG_GAPS, 4);

	return !IS_ERR(mr) && !ib_dereg_mr(mr);
}

/* How a key changes when its MR is destroyed and another is made. */
static int next_keys_distance(struct ib_pd *pd)
{
	struct ib_mr *mr = new_raw_mr(pd, IB_MR_TYPE_MEM_REG, 4);
	u32 old = mr->rkey;

	drop(mr);
	mr = new_raw_mr(pd, IB_MR_TYPE_MEM_REG, 4);
	CHECK_EQ(mr->lkey, mr->rkey);
	return ((mr->rkey >> 8) - (old >> 8)) << 8 | (u8)(mr->rkey - old);
}

static void limits(void)
{
	struct ib_pd *real = env.pd, *imitation = move_to_removable(adapter_profiles)->pd;
	const struct ib_device_attr *want = &real->device->attrs, *got = &imitation->device->attrs;

	CHECK_EQ(imitation->device->ops.driver_id, real->device->ops.driver_id);
	CHECK_EQ(got->max_send_sge, want->max_send_sge);
	CHECK_EQ(got->max_recv_sge, want->max_recv_sge);
	CHECK_EQ(got->max_sge_rd, want->max_sge_rd);
	CHECK_EQ(got->max_fast_reg_page_list_len, want->max_fast_reg_page_list_len);
	CHECK_EQ(got->page_size_cap, want->page_size_cap);
	CHECK_EQ(got->max_mr_size, want->max_mr_size);
	CHECK_EQ(has_gaps(imitation), has_gaps(real));
	CHECK_EQ(next_keys_distance(imitation), next_keys_distance(real));
}

/* Random lists, with and without gaps, of no more entries than the MR was made for. */
static void mapping_of_lists(void)
{
	struct ib_pd *pds[2] = { env.pd };
	struct scatterlist list[8];
	u32 round, i;

	pds[1] = move_to_removable(adapter_profiles)->pd;
	for (round = 0; round < 100; round++) {
		enum ib_mr_type type = round % 2 ? IB_MR_TYPE_SG_GAPS : IB_MR_TYPE_MEM_REG;
		u32 count = 1 + random_below(ARRAY_SIZE(list)), page = SZ_4K << random_below(3);
		unsigned int offsets[2] = {};
		struct ib_mr *mrs[2];
		int mapped[2];

		sg_init_table(list, count);
		for (i = 0; i < count; i++) {
			u32 cut = !random_below(4) * random_below(page);

			sg_dma_address(&list[i]) = (i + 1) * SZ_1M + cut;
			sg_dma_len(&list[i]) = (1 + random_below(3)) * page - cut;
		}
		for (i = 0; i < 2; i++) {
			mrs[i] = new_raw_mr(pds[i], type, ARRAY_SIZE(list));
			mapped[i] = ib_map_mr_sg(mrs[i], list, count, &offsets[i], page);
		}
		CHECK_EQ(mapped[1], mapped[0]);
		CHECK_EQ(offsets[1], offsets[0]);
		CHECK_EQ(mrs[1]->iova, mrs[0]->iova);
		CHECK_EQ(mrs[1]->length, mrs[0]->length);
		drop(mrs[0]);
		drop(mrs[1]);
	}
}

const struct test_case mlx5_personality_cases[] = {
	CASE(limits, ON_MODEL),
	CASE(mapping_of_lists, ON_MODEL),
	{}
};
