// SPDX-License-Identifier: GPL-2.0
/* Regions: memory that is pinned and mapped once, with an MR for each I/O on it. */
#include "request.h"

#define SIZE	(8 * PAGE_SIZE)
/* Any device can write a part that starts and ends on such a boundary. */
#define LINE	256

static int map_part(struct test_io *req, struct fragbuf_region *region, size_t offset, size_t len,
		    enum dma_data_direction dir)
{
	return fragbuf_io_map_region(req->io, region, offset, len, dir);
}

/* The CPU changes a part, the peer reads it, then writes it, and the CPU reads that. */
static void check_both_ways(struct test_io *req, struct fragbuf_region *region, struct area *area,
			    enum iter_kind kind, size_t offset, size_t len)
{
	u8 *want = random_data(len), *got = scratch(len);

	area_put(area, kind, LINE + offset, want, len);
	start_on_region(req, region, offset, len, DMA_TO_DEVICE);
	CHECK_REMOTE(req, 0, want, len);
	if (env.adapter)
		CHECK_EQ(remote_touch(req->segs, 0, true), -EIO);
	end_request(req);

	start_on_region(req, region, offset, len, DMA_FROM_DEVICE);
	remote_scribble(req, 0, want, len);
	if (env.adapter) {
		CHECK_EQ(remote_touch(req->segs, -1, true), -EIO);
		CHECK_EQ(remote_touch(&req->segs[req->nr - 1], req->segs[req->nr - 1].len, true),
			 -EIO);
	}
	end_request(req);
	area_get(area, kind, LINE + offset, got, len);
	CHECK_BYTES(got, want, len);
}

static void every_iterator(void)
{
	struct area *area = new_area(LINE + SIZE + 100);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE, .max_parts = 20,
					  .flags = FRAGBUF_IO_OWNS_EDGES);
	struct fragbuf_region *region;
	struct iov_iter iter;
	enum iter_kind kind;

	for (kind = 0; kind < NR_KINDS; kind++) {
		size_t offset = random_below(SIZE);

		if (!area_iter(area, &iter, kind, READ, LINE, SIZE + 100))
			continue;
		region = kept_region(fragbuf_region_pin(env.dev, &iter, SIZE, DMA_BIDIRECTIONAL,
							GFP_KERNEL));
		CHECK_EQ(iov_iter_count(&iter), 100);
		CHECK_EQ(usage().regions, 1);
		check_both_ways(req, region, area, kind, 0, SIZE);
		check_both_ways(req, region, area, kind, offset, random_below(SIZE - offset) + 1);
		drop(region);
	}
}

static void any_part(void)
{
	struct page_set *set = new_page_set(SIZE, 1);
	struct fragbuf_region *region = region_of(set, DMA_BIDIRECTIONAL);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE);
	int round;

	for (round = 0; round < 6; round++) {
		size_t offset = LINE * random_below(SIZE / LINE);
		size_t len = LINE * (random_below((SIZE - offset) / LINE) + 1);

		start_on_region(req, region, offset, len, DMA_BIDIRECTIONAL);
		CHECK_REMOTE(req, 0, set->want + offset, len);
		remote_scribble(req, 0, set->want + offset, len);
		/* The CPU has the rest meanwhile. */
		randomize(set->want, offset);
		memcpy(set->addr, set->want, offset);
		end_request(req);
		CHECK_PAGES(set);
	}
	drop(region);
	CHECK_PAGES(set);
}

/* A standing mapping would use up a bounce buffer. */
static void mapped_once_unless_it_bounces(void)
{
	struct fragbuf_region *region = region_of(new_page_set(SIZE, 0), DMA_TO_DEVICE);
	bool bounces = dma_setup() == DMA_BOUNCE;
	int i;

	CHECK_EQ(usage().mappings, !bounces);
	for (i = 0; i < 2; i++)
		start_on_region(NEW_REQUEST(NULL, .max_len = SIZE), region, 0, SIZE, DMA_TO_DEVICE);
	CHECK_EQ(usage().mappings, bounces ? 2 : 1);
}

static void larger_than_the_bounce_buffer(void)
{
	const size_t count = 200;
	struct page_set *set = new_page_set(SZ_1M, get_order(SZ_1M));
	struct kvec *kvecs = (struct kvec *)scratch(count * sizeof(*kvecs));
	struct fragbuf_region *region;
	struct test_io *req;
	struct iov_iter iter;
	size_t i;

	for (i = 0; i < count; i++)
		kvecs[i] = (struct kvec){ page_address(set->pages[0]), SZ_1M };
	iov_iter_kvec(&iter, WRITE, kvecs, count, count * SZ_1M);
	region = kept_region(fragbuf_region_pin(env.dev, &iter, SIZE_MAX, DMA_TO_DEVICE,
						GFP_KERNEL));
	req = NEW_REQUEST(NULL, .max_len = SZ_1M);
	start_on_region(req, region, (count - 1) * SZ_1M + 5, SZ_1M - 5, DMA_TO_DEVICE);
	CHECK_REMOTE(req, 0, set->want + 5, SZ_1M - 5);
}

static void more_parts_than_an_io_can_map(void)
{
	const size_t count = 12;
	struct page_set *set = new_page_set(count * PAGE_SIZE, 0);
	struct kvec *kvecs = (struct kvec *)scratch(count * sizeof(*kvecs));
	struct fragbuf_region *region;
	struct test_io *req;
	struct iov_iter iter;
	size_t i;

	for (i = 0; i < count; i++)
		kvecs[i] = (struct kvec){ set->addr + ISLAND_AT(i), ISLAND_LEN };
	iov_iter_kvec(&iter, WRITE, kvecs, count, count * ISLAND_LEN);
	region = kept_region(fragbuf_region_pin(env.dev, &iter, SIZE_MAX, DMA_TO_DEVICE,
						GFP_KERNEL));
	req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	CHECK_EQ(map_part(req, region, 0, count * ISLAND_LEN, DMA_TO_DEVICE), -EMSGSIZE);
	start_on_region(req, region, 3 * ISLAND_LEN, ISLAND_LEN, DMA_TO_DEVICE);
	CHECK_REMOTE(req, 0, set->want + ISLAND_AT(3), ISLAND_LEN);
}

static void edges_of_a_destination(void)
{
	struct fragbuf_region *region = region_of(new_page_set(SIZE, 0), DMA_BIDIRECTIONAL);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE);

	CHECK_EQ(map_part(req, region, 1, 2 * PAGE_SIZE - 1, DMA_FROM_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, region, 0, 2 * PAGE_SIZE + 1, DMA_FROM_DEVICE), -EINVAL);
	CHECK_OK(map_part(req, region, 1, 100, DMA_TO_DEVICE));
	req = NEW_REQUEST(NULL, .max_len = SIZE, .flags = FRAGBUF_IO_OWNS_EDGES);
	CHECK_OK(map_part(req, region, PAGE_SIZE + 1, 100, DMA_FROM_DEVICE));
}

struct list {
	struct page_set *set;
	struct scatterlist sgl[SIZE / PAGE_SIZE];
	int mapped;
};

static void unmap_list(void *data)
{
	struct list *list = data;

	ib_dma_unmap_sg(env.dev, list->sgl, ARRAY_SIZE(list->sgl), DMA_BIDIRECTIONAL);
}

static struct list *new_list(void)
{
	struct list *list = (struct list *)scratch(sizeof(*list));
	int i;

	list->set = new_page_set(SIZE, 0);
	sg_init_table(list->sgl, ARRAY_SIZE(list->sgl));
	for (i = 0; i < ARRAY_SIZE(list->sgl); i++)
		sg_set_page(&list->sgl[i], list->set->pages[i], PAGE_SIZE, 0);
	list->mapped = ib_dma_map_sg(env.dev, list->sgl, i, DMA_BIDIRECTIONAL);
	CHECK(list->mapped);
	return keep(list, unmap_list);
}

static void adopted_list(void)
{
	struct list *list = new_list();
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE);
	u32 count = 2 * list->mapped + 1, i;
	struct scatterlist *sgl = (struct scatterlist *)scratch(count * sizeof(*sgl));
	struct fragbuf_region *region;

	/* An adopted list needs only addresses, may have empty entries, and need not last. */
	sg_init_table(sgl, count);
	for (i = 0; i < list->mapped; i++) {
		sg_dma_address(&sgl[2 * i + 1]) = sg_dma_address(&list->sgl[i]);
		sg_dma_len(&sgl[2 * i + 1]) = sg_dma_len(&list->sgl[i]);
	}
	region = kept_region(fragbuf_region_adopt(env.dev, sgl, count, DMA_BIDIRECTIONAL,
						  GFP_KERNEL));
	drop(sgl);

	for (i = 0; i < 4; i++) {
		size_t offset = i * (2 * PAGE_SIZE - 1), len = SIZE - offset - i;

		start_on_region(req, region, offset, len, DMA_BIDIRECTIONAL);
		CHECK(!usage().mappings && !usage().pinned_pages);
		CHECK_REMOTE(req, 0, list->set->want + offset, len);
		remote_scribble(req, 0, list->set->want + offset, len);
		end_request(req);
	}
	CHECK_EQ(map_part(req, region, 1, SIZE, DMA_TO_DEVICE), -EINVAL);
	drop(region);
	drop(list);
	CHECK_PAGES(list->set);
}

static void bad_lists(void)
{
	struct scatterlist *sgl = (struct scatterlist *)scratch(2 * sizeof(*sgl));

	sg_init_table(sgl, 2);
	CHECK_ERR(fragbuf_region_adopt(env.dev, sgl, 2, DMA_TO_DEVICE, GFP_KERNEL), -EINVAL);
	sg_dma_len(&sgl[0]) = SZ_1G;
	sg_dma_len(&sgl[1]) = U32_MAX;
	CHECK_ERR(fragbuf_region_adopt(env.dev, sgl, 0, DMA_TO_DEVICE, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_region_adopt(env.dev, sgl, 3, DMA_TO_DEVICE, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_region_adopt(env.dev, NULL, 1, DMA_TO_DEVICE, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_region_adopt(NULL, sgl, 1, DMA_TO_DEVICE, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_region_adopt(env.dev, sgl, 1, DMA_NONE, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_region_adopt(env.dev, sgl, 1, DMA_TO_DEVICE, GFP_NOWAIT), -EINVAL);
	CHECK_ERR(fragbuf_region_adopt(env.dev, sgl, 2, DMA_TO_DEVICE, GFP_KERNEL), -E2BIG);
}

static void check_not_pinned(struct iov_iter *iter, size_t max_len, enum dma_data_direction dir,
			     gfp_t gfp, int err)
{
	struct fragbuf_usage before = usage(), after;
	size_t count = iov_iter_count(iter);
	struct fragbuf_region *region;

	region = fragbuf_region_pin(env.dev, iter, max_len, dir, gfp);
	fragbuf_region_free(region);
	CHECK_ERR(region, err);
	CHECK_EQ(iov_iter_count(iter), count);
	after = usage();
	CHECK(!memcmp(&before, &after, sizeof(before)));
}

static void bad_memory(void)
{
	struct area *area = new_area(3 * PAGE_SIZE);
	struct iovec iov = { .iov_base = area->user, .iov_len = area->size };
	struct kvec kvec = { .iov_base = &iov, .iov_len = sizeof(iov) };
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, kvec.iov_len);
	check_not_pinned(&iter, SIZE_MAX, DMA_TO_DEVICE, GFP_KERNEL, -EINVAL);

	iov_iter_init(&iter, WRITE, &iov, 1, area->size);
	check_not_pinned(&iter, 0, DMA_TO_DEVICE, GFP_KERNEL, -EINVAL);
	check_not_pinned(&iter, SIZE_MAX, DMA_TO_DEVICE, GFP_NOWAIT, -EINVAL);
	check_not_pinned(&iter, SIZE_MAX, DMA_NONE, GFP_KERNEL, -EINVAL);
	check_not_pinned(&iter, SIZE_MAX, DMA_FROM_DEVICE, GFP_KERNEL, -EINVAL);
	check_not_pinned(&iter, SIZE_MAX, DMA_BIDIRECTIONAL, GFP_KERNEL, -EINVAL);

	iov_iter_init(&iter, READ, &iov, 1, area->size);
	check_not_pinned(&iter, SIZE_MAX, DMA_TO_DEVICE, GFP_KERNEL, -EINVAL);
	area_protect(area, 2 * PAGE_SIZE);
	check_not_pinned(&iter, SIZE_MAX, DMA_FROM_DEVICE, GFP_KERNEL, -EFAULT);
	area_punch(area, PAGE_SIZE);
	check_not_pinned(&iter, 2 * PAGE_SIZE, DMA_FROM_DEVICE, GFP_KERNEL, -EFAULT);

	iov.iov_len = FRAGBUF_MAX_SIZE + 1UL;
	iov_iter_init(&iter, READ, &iov, 1, iov.iov_len);
	check_not_pinned(&iter, SIZE_MAX, DMA_FROM_DEVICE, GFP_KERNEL, -E2BIG);
	CHECK_OK(fragbuf_region_free(NULL));
}

static void bad_parts(void)
{
	struct page_set *set = new_page_set(SIZE, 0);
	struct fragbuf_region *source = region_of(set, DMA_TO_DEVICE);
	struct fragbuf_region *sink = region_of(new_page_set(SIZE, 0), DMA_FROM_DEVICE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);

	CHECK_EQ(map_part(req, source, 0, 0, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, source, SIZE, 1, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, source, SIZE - 1, 2, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, source, SIZE_MAX, 2, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, source, (size_t)U32_MAX + 1, 1, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, source, 0, PAGE_SIZE + 1, DMA_TO_DEVICE), -EMSGSIZE);
	CHECK_EQ(map_part(req, source, 0, LINE, DMA_FROM_DEVICE), -EINVAL);
	CHECK_EQ(map_part(req, source, 0, LINE, DMA_BIDIRECTIONAL), -EINVAL);
	CHECK_EQ(map_part(req, source, 0, LINE, DMA_NONE), -EINVAL);
	CHECK_EQ(map_part(req, sink, 0, LINE, DMA_TO_DEVICE), -EINVAL);
	drop(sink);

	add_bytes(req, set, 0, 1);
	CHECK_EQ(map_part(req, source, 0, 1, DMA_TO_DEVICE), -EBUSY);
	CHECK_OK(fragbuf_io_finish(req->io, NULL));
	CHECK_OK(map_part(req, source, 0, 1, DMA_TO_DEVICE));
	CHECK_EQ(map_part(req, source, 0, 1, DMA_TO_DEVICE), -EBUSY);
	CHECK_EQ(fragbuf_io_add_pages(req->io, set->pages, 0, 1), -EBUSY);
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL), -EINVAL);

	/* Any PD of its device will do, and no other device. */
	CHECK_OK(fragbuf_io_map_region(new_io(new_pd(env.dev), &(struct fragbuf_io_attr){}), source,
				       0, 1, DMA_TO_DEVICE));
	move_to_removable(env.adapter->profile);
	CHECK_EQ(fragbuf_io_map_region(NEW_IO(), source, 0, 1, DMA_TO_DEVICE), -EINVAL);
}

enum ending { FINISH, CANCEL, ABORT, FREE, NR_ENDINGS };

static void busy_while_an_io_is_on_it(void)
{
	struct page_set *set = new_page_set(SIZE, 0);
	enum ending ending;

	for (ending = 0; ending < NR_ENDINGS; ending++) {
		struct fragbuf_region *region = region_of(set, DMA_TO_DEVICE);
		struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE);

		CHECK_OK(map_part(req, region, 0, SIZE, DMA_TO_DEVICE));
		CHECK_EQ(fragbuf_region_free(region), -EBUSY);
		if (ending == CANCEL) {
			CHECK_OK(fragbuf_io_cancel(req->io, NULL));
		} else {
			open_keys(req, DMA_TO_DEVICE, SIZE);
			CHECK_EQ(fragbuf_region_free(region), -EBUSY);
			CHECK_REMOTE(req, 0, set->want, SIZE);
		}
		if (ending == FINISH)
			end_request(req);
		if (ending == ABORT)
			CHECK_OK(fragbuf_io_abort(req->io));
		if (ending == FREE)
			drop(req->io);
		CHECK_OK(fragbuf_region_free(region));
		forget(region);
		check_keys_dead(req);
	}
}

struct sharer {
	struct fragbuf_region *region;
	struct test_io *req;
	struct peer *peer;
	size_t offset;
	u32 rounds;
};

/* One request, in which the peer writes the round's number and invalidates. */
static int share_once(void *data)
{
	struct sharer *s = data;
	const struct peer_ops *ops = s->peer->ops;
	const struct fragbuf_seg *seg = s->req->segs;
	struct fragbuf_io *io = s->req->io;
	struct ib_recv_wr recv = {};
	struct ib_wc wc;
	ssize_t len;
	int err;

	err = map_part(s->req, s->region, s->offset, LINE, DMA_FROM_DEVICE);
	if (err)
		return err;
	len = try_register(s->req, IB_ACCESS_REMOTE_WRITE, GFP_ATOMIC);
	if (len < 0)
		return len;
	s->rounds++;

	err = ops->post(s->peer, fragbuf_io_prep_reg(io, NULL));
	if (err)
		return err;
	err = ops->access(s->peer, seg->rkey, seg->addr, &s->rounds, sizeof(s->rounds), true);
	if (err)
		return err;
	err = ops->give(s->peer, &recv, NULL, 0, seg->rkey, &wc);
	if (err)
		return err;
	if (!fragbuf_io_invalidated_by(io, &wc))
		return -EPROTO;
	return fragbuf_io_finish(io, NULL);
}

static struct sharer *new_sharer(struct fragbuf_region *region, size_t offset)
{
	struct sharer *s = (struct sharer *)scratch(sizeof(*s));

	s->region = region;
	s->req = NEW_REQUEST(NULL, .max_len = LINE);
	s->peer = peer();
	s->offset = offset;
	return s;
}

static struct fragbuf_region *user_region(struct area *area)
{
	struct iovec iov = { .iov_base = area->user, .iov_len = area->size };
	struct iov_iter iter;

	iov_iter_init(&iter, READ, &iov, 1, area->size);
	return kept_region(fragbuf_region_pin(env.dev, &iter, SIZE_MAX, DMA_FROM_DEVICE,
					      GFP_KERNEL));
}

static void check_rounds(struct area *area, struct sharer *s)
{
	area_get(area, KIND_IOVEC, s->offset, area->kernel, sizeof(s->rounds));
	CHECK_EQ(*(u32 *)area->kernel, s->rounds);
}

/* This works even on user memory, whose pages an I/O without a region would have to lock. */
static void request_in_an_interrupt(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct sharer *s = new_sharer(user_region(area), LINE);

	CHECK_OK(in_interrupt_do(true, share_once, s));
	CHECK_OK(in_interrupt_do(false, share_once, s));
	check_rounds(area, s);
}

#define SHARERS	4

/* Each thread moves on to the next CPU now and then. */
static int share_job(struct job *job)
{
	struct sharer *s = job->arg;
	int err = 0;

	while (!err && s->rounds < env.calls / 100) {
		unsigned int cpu = cpumask_next(raw_smp_processor_id(), cpu_online_mask);

		if (s->rounds % 64 == 0)
			set_cpus_allowed_ptr(current, cpu < nr_cpu_ids ? cpumask_of(cpu) :
					     cpumask_of(cpumask_first(cpu_online_mask)));
		err = share_once(s);
		cond_resched();
	}
	return err;
}

static void many_cpus(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct fragbuf_region *region = user_region(area);
	struct test_io *held = NEW_REQUEST(NULL, .max_len = LINE);
	struct job *jobs[SHARERS];
	int i;

	/* An I/O that begins on one CPU and ends on another must never be missed by the count. */
	stay_on_one_cpu();
	CHECK_OK(map_part(held, region, SHARERS * LINE, LINE, DMA_FROM_DEVICE));
	CHECK_OK(set_cpus_allowed_ptr(current, cpumask_of(cpumask_last(cpu_online_mask))));
	for (i = 0; i < SHARERS; i++)
		jobs[i] = start_job(share_job, new_sharer(region, i * LINE), -1);
	for (i = 0; i < SHARERS; i++) {
		while (!completion_done(&jobs[i]->done)) {
			CHECK_EQ(fragbuf_region_free(region), -EBUSY);
			cond_resched();
		}
		CHECK_OK(join_job(jobs[i]));
		check_rounds(area, jobs[i]->arg);
	}
	CHECK_OK(fragbuf_io_finish(held->io, NULL));
	CHECK_OK(fragbuf_region_free(region));
	forget(region);
}

/* A process may hold a region for as long as it likes, so no removal waits for one. */
static void outlives_its_device(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct kvec kvec = { .iov_base = area->kernel, .iov_len = PAGE_SIZE };
	struct removable *second = move_to_removable(env.adapter->profile);
	struct fragbuf_region *region = user_region(area);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	u8 *want = scratch(PAGE_SIZE);
	struct iov_iter iter;

	start_on_region(req, region, 0, PAGE_SIZE, DMA_FROM_DEVICE);
	start_removal(second);
	check_job_waits(second->removal);
	remote_scribble(req, 0, want, PAGE_SIZE);
	end_request(req);
	area_get(area, KIND_IOVEC, 0, area->kernel, PAGE_SIZE);
	CHECK_BYTES(area->kernel, want, PAGE_SIZE);

	CHECK_EQ(map_part(req, region, 0, PAGE_SIZE, DMA_FROM_DEVICE), -ENODEV);
	iov_iter_kvec(&iter, READ, &kvec, 1, PAGE_SIZE);
	check_not_pinned(&iter, SIZE_MAX, DMA_FROM_DEVICE, GFP_KERNEL, -ENODEV);

	drop_after(region);
	finish_removal(second);
	CHECK(!usage().mappings && usage().pinned_pages == 1);
	drop(region);
	CHECK(!usage().pinned_pages);
}

const struct test_case map_region_cases[] = {
	CASE(every_iterator, ON_ADAPTER, "noncoherent"),
	CASE(any_part, ON_EVERY),
	CASE(mapped_once_unless_it_bounces, ON_ADAPTER),
	CASE(larger_than_the_bounce_buffer, ON_ADAPTER | IF_BOUNCE),
	CASE(more_parts_than_an_io_can_map, ON_ADAPTER | IF_BOUNCE),
	CASE(edges_of_a_destination, 0, "noncoherent"),
	CASE(adopted_list, ON_ANY),
	CASE(bad_lists, ON_ADAPTER),
	CASE(bad_memory, ON_ADAPTER),
	CASE(bad_parts, ON_ADAPTER),
	CASE(busy_while_an_io_is_on_it, ON_ADAPTER),
	CASE(request_in_an_interrupt, ON_ADAPTER),
	CASE(many_cpus, ON_ADAPTER),
	CASE(outlives_its_device, ON_ADAPTER),
	{}
};
