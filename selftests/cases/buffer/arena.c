// SPDX-License-Identifier: GPL-2.0
/* Arenas. */
#include <linux/sort.h>

#include "helpers.h"

#define SLOTS		1025
#define SLOT_SIZE	296

static int compare_u64(const void *a, const void *b)
{
	return *(const u64 *)a < *(const u64 *)b ? -1 : *(const u64 *)a > *(const u64 *)b;
}

static void slots_are_apart(void)
{
	struct fragbuf_usage before = usage();
	struct fragbuf_arena *arena = new_arena(SLOT_SIZE, SLOTS, DMA_BIDIRECTIONAL);
	u64 *dma = (u64 *)scratch(SLOTS * sizeof(*dma));
	struct fragbuf *slot = NULL;
	struct ib_recv_wr wr;
	int i;

	CHECK(usage().mappings - before.mappings <= 8);
	for (i = 0; i < SLOTS; i++) {
		slot = kept_buf(fragbuf_arena_get(arena));
		CHECK_OK(fragbuf_prep_recv(slot, &wr));
		CHECK(wr.num_sge == 1 && wr.sg_list->length == SLOT_SIZE);
		dma[i] = wr.sg_list->addr;
		CHECK(IS_ALIGNED(dma[i], L1_CACHE_BYTES));
	}
	sort(dma, SLOTS, sizeof(*dma), compare_u64, NULL);
	for (i = 1; i < SLOTS; i++)
		CHECK(dma[i] - dma[i - 1] >= SLOT_SIZE);

	CHECK_ERR(fragbuf_arena_get(arena), -EAGAIN);
	drop(slot);
	slot = kept_buf(fragbuf_arena_get(arena));
	CHECK_EQ(fragbuf_len(slot), 0);
	CHECK_EQ(fragbuf_resize(slot, 1, GFP_KERNEL), -EOPNOTSUPP);

	/* A slot outlives its arena. */
	drop(arena);
	CHECK_MESSAGE(slot, deliver(slot, SLOT_SIZE), SLOT_SIZE);
	CHECK_SENDS(slot, fill_random(slot, 100), 100);
}

static void one_key_for_all(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_arena_attr attr = { SLOT_SIZE, 300, .backing = &memory->backing };
	struct fragbuf *slot = NULL, *stranger = NEW_BUF(.size = 64);
	u8 *data = random_data(SLOT_SIZE), *got = scratch(PAGE_SIZE);
	struct fragbuf_arena *arena;
	struct fragbuf_mr *mr;
	u64 iova;
	int i;

	/* In single pages, as when memory is fragmented. */
	memory->max_size = PAGE_SIZE;
	arena = MUST(fragbuf_arena_create(env.pd, &attr, GFP_KERNEL));
	mr = fragbuf_arena_register(arena, ANY_ACCESS, GFP_KERNEL);
	for (i = 0; i < 290; i++)
		slot = kept_buf(fragbuf_arena_get(arena));
	fragbuf_arena_destroy(arena);
	CHECK_OK(post_reg(kept_mr(mr)));

	CHECK_OK(peer_read(mr, 0, got, PAGE_SIZE));
	CHECK_BYTES(got, NULL, PAGE_SIZE);
	CHECK_EQ(fragbuf_mr_iova_of(mr, stranger, &iova), -EINVAL);
	CHECK_OK(fragbuf_mr_iova_of(mr, slot, &iova));
	CHECK_OK(fragbuf_prep_remote(slot));
	CHECK_OK(peer_write(mr, iova - fragbuf_mr_iova(mr), data, SLOT_SIZE));
	CHECK_OK(fragbuf_received(slot, SLOT_SIZE));
	CHECK_MESSAGE(slot, data, SLOT_SIZE);
}

static int arena_error(size_t slot_size, u32 nr_slots, enum dma_data_direction dir)
{
	struct fragbuf_arena_attr attr = { slot_size, nr_slots, dir };

	return PTR_ERR_OR_ZERO(fragbuf_arena_create(env.pd, &attr, GFP_KERNEL));
}

static void bad_arenas(void)
{
	CHECK_EQ(arena_error(0, 1, 0), -EINVAL);
	CHECK_EQ(arena_error(1, 0, 0), -EINVAL);
	CHECK_EQ(arena_error(SIZE_MAX, 1, 0), -EINVAL);
	CHECK_EQ(arena_error(1, 1, DMA_NONE), -EINVAL);
	CHECK_EQ(arena_error(1, U32_MAX, 0), -E2BIG);
	CHECK_EQ(arena_error(SZ_64K, FRAGBUF_MAX_FRAGS, 0), -E2BIG);
	fragbuf_arena_destroy(NULL);
}

const struct test_case buffer_arena_cases[] = {
	CASE(slots_are_apart, ON_ANY, "noncoherent"),
	CASE(one_key_for_all, ON_WIRE | ON_VARIED),
	CASE(bad_arenas, ON_ANY),
	{}
};
