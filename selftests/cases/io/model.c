// SPDX-License-Identifier: GPL-2.0
/* Random calls on I/Os that share an MR pool, wrong ones too, against a list of ranges. */
#include "request.h"

#define NR_IOS		3
#define MAX_PARTS	3
#define MAX_SEGS	4
#define MAX_LEN		(3 * PAGE_SIZE + 100)
/* Parts start on such a boundary, since DMA debugging allows one mapping to a cache line. */
#define LINE		128
#define AREA		PAGE_ALIGN(MAX_LEN + MAX_PARTS * (PAGE_SIZE + LINE))

enum state { FILLING, MAPPED, REGISTERED, POSTED, INVALIDATING };
/* An I/O is made of the first two, or is part of a region over the third. */
enum memory { KERNEL, USER, REGION, NR_MEMORIES };
enum role { EITHER, SOURCE, DESTINATION };

struct model_io {
	struct test_io *req;
	struct area *area;
	struct area *region_area;
	enum iter_kind region_kind;
	struct fragbuf_region *region;
	u8 want[NR_MEMORIES][AREA];

	struct {
		enum state state;
		enum role role;
		enum dma_data_direction dir;
		struct {
			enum memory memory;
			size_t start, len;
		} parts[MAX_PARTS];
		u32 nr_parts;
		size_t len, end;
		int access;
		unsigned long valid;		/* a bit for each key */
	} now;
};

static u8 *buffer;

/* The byte that the I/O has at @offset. Cuts @len down to what follows it in the same part. */
static u8 *want_at(struct model_io *o, size_t offset, size_t *len)
{
	u32 i;

	for (i = 0; offset >= o->now.parts[i].len; i++)
		offset -= o->now.parts[i].len;
	*len = min(*len, o->now.parts[i].len - offset);
	return o->want[o->now.parts[i].memory] + o->now.parts[i].start + offset;
}

static void check_read(struct model_io *o, size_t offset, const u8 *got, size_t len)
{
	size_t part;

	for (; len; offset += part, got += part, len -= part) {
		const u8 *want;

		part = len;
		want = want_at(o, offset, &part);
		CHECK_BYTES(got, want, part);
	}
}

static void note_write(struct model_io *o, size_t offset, const u8 *data, size_t len)
{
	size_t part;

	for (; len; offset += part, data += part, len -= part) {
		u8 *want;

		part = len;
		want = want_at(o, offset, &part);
		memcpy(want, data, part);
	}
}

/* What a call gives that needs an I/O in a state from @first to @last. */
static int order_error(struct model_io *o, enum state first, enum state last)
{
	return o->now.state < first ? -EINVAL : o->now.state > last ? -EBUSY : 0;
}

static void op_add(struct model_io *o)
{
	size_t start = round_up(o->now.end, LINE) + random_below(2) * random_below(PAGE_SIZE);
	size_t len = random_below(random_below(2) ? 300 : 2 * PAGE_SIZE) + 1, taken;
	enum role role = random_below(8) && o->now.role ? o->now.role : random_below(3);
	int err = order_error(o, FILLING, FILLING);
	enum iter_kind kind = KIND_BVEC;
	struct iov_iter iter;

	if (o->now.nr_parts == MAX_PARTS || start + len > AREA)
		return;
	if (!err && role && o->now.role && role != o->now.role)
		err = -EINVAL;
	taken = err ? 0 : min_t(size_t, len, MAX_LEN - o->now.len);
	if (!err && !taken)
		return;

	if (role == EITHER) {
		CHECK_EQ(fragbuf_io_add_pages(o->req->io, o->area->pages, start, len),
			 err ?: (s64)taken);
	} else {
		do
			kind = random_below(NR_KINDS);
		while (!area_iter(o->area, &iter, kind, role == SOURCE ? WRITE : READ, start, len));
		CHECK_EQ(fragbuf_io_add_iter(o->req->io, &iter, SIZE_MAX), err ?: (s64)taken);
		CHECK_EQ(iov_iter_count(&iter), len - taken);
	}
	if (err)
		return;

	o->now.parts[o->now.nr_parts].memory = kind >= KIND_IOVEC ? USER : KERNEL;
	o->now.parts[o->now.nr_parts].start = start;
	o->now.parts[o->now.nr_parts++].len = taken;
	o->now.role = role ?: o->now.role;
	o->now.len += taken;
	o->now.end = start + taken;
}

static void op_map(struct model_io *o)
{
	enum dma_data_direction dir = random_below(3);
	int err = order_error(o, FILLING, FILLING);

	if (!err && (!o->now.len || o->now.role == (dir == DMA_TO_DEVICE ? DESTINATION : SOURCE)))
		err = -EINVAL;
	CHECK_EQ(fragbuf_io_map(o->req->io, dir), err);
	if (err)
		return;
	o->now.state = MAPPED;
	o->now.dir = dir;
}

static void op_map_region(struct model_io *o)
{
	size_t start = random_below(AREA), len = random_below(random_below(2) ? 300 : MAX_LEN + 99);
	enum dma_data_direction dir = random_below(3);
	int err = o->now.state != FILLING || o->now.len ? -EBUSY :
		  !len || start + len > AREA ? -EINVAL : len > MAX_LEN ? -EMSGSIZE : 0;

	CHECK_EQ(fragbuf_io_map_region(o->req->io, o->region, start, len, dir), err);
	if (err)
		return;
	CHECK_EQ(fragbuf_region_free(o->region), -EBUSY);
	o->now.parts[0].memory = REGION;
	o->now.parts[0].start = start;
	o->now.parts[0].len = len;
	o->now.len = len;
	o->now.state = MAPPED;
	o->now.dir = dir;
}

/* Between its I/Os a region is the CPU's. */
static void op_write_region(struct model_io *o)
{
	size_t start = random_below(AREA), len = random_below(min_t(size_t, AREA - start, 2000));

	if (o->now.parts[0].memory == REGION)
		return;
	randomize(o->want[REGION] + start, len);
	area_put(o->region_area, o->region_kind, start, o->want[REGION] + start, len);
}

static void op_sges(struct model_io *o)
{
	size_t offset = random_below(o->now.len + 1), len = random_below(o->now.len - offset + 2);
	int err = order_error(o, MAPPED, INVALIDATING) ?: offset + len > o->now.len ? -EINVAL : 0;
	struct ib_sge sge[3];
	u32 room = random_below(ARRAY_SIZE(sge)) + 1, nr = room;
	ssize_t listed = fragbuf_io_sges(o->req->io, offset, len, sge, &nr);
	struct ib_send_wr send = { .sg_list = sge, .num_sge = nr };

	CHECK_EQ(min_t(ssize_t, listed, 0), err);
	if (err)
		return;
	CHECK(listed == len || (listed && listed < len && nr == room));
	if (o->now.dir == DMA_FROM_DEVICE)
		return;
	CHECK_EQ(peer()->ops->take(peer(), &send, buffer), listed);
	check_read(o, offset, buffer, listed);
}

static void op_register(struct model_io *o)
{
	int access = random_below(8) ? access_for(o->now.dir) : ANY_ACCESS;
	u32 room = random_below(MAX_SEGS + 1) + 1, nr = room, i;
	int err = order_error(o, MAPPED, MAPPED);
	struct test_io *req = o->req;
	ssize_t covered;

	if (!err && access != access_for(o->now.dir))
		err = -EINVAL;
	covered = fragbuf_io_register(req->io, req->mrs, access, req->segs, &nr, GFP_KERNEL);
	CHECK_EQ(min_t(ssize_t, covered, 0), err);
	if (err)
		return;

	room = min_t(u32, room, MAX_SEGS);
	CHECK(nr && nr <= room);
	CHECK(covered == o->now.len || (covered < o->now.len && nr == room));
	req->nr = nr;
	o->now.state = REGISTERED;
	o->now.access = access;
	for (i = 0; i < nr; i++)
		covered -= req->segs[i].len;
	CHECK_EQ(covered, 0);
}

static void op_post(struct model_io *o)
{
	struct ib_send_wr *first = fragbuf_io_prep_reg(o->req->io, NULL);

	CHECK_ERR(first, order_error(o, MAPPED, REGISTERED));
	if (IS_ERR(first))
		return;
	CHECK_EQ(run_chain(first, NULL, IB_WR_REG_MR), o->req->nr);
	if (o->now.state == REGISTERED) {
		o->now.state = POSTED;
		o->now.valid = BIT(o->req->nr) - 1;
	}
}

static void op_access(struct model_io *o)
{
	u32 index = random_below(o->req->nr), i;
	const struct fragbuf_seg *seg = &o->req->segs[index];
	bool write = random_below(2);
	size_t offset, len;

	if (!o->req->nr)
		return;
	if (!(o->now.valid & BIT(index)) ||
	    !(o->now.access & (write ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_READ))) {
		if (env.adapter)
			CHECK_EQ(remote_touch(seg, 0, write), -EIO);
		return;
	}

	offset = random_below(2) * random_below(seg->len);
	len = seg->len - offset - random_below(2) * random_below(seg->len - offset);
	for (i = 0; i < index; i++)
		offset += o->req->segs[i].len;
	randomize(buffer, len);
	remote_move(o->req, offset, buffer, len, write);
	if (write)
		note_write(o, offset, buffer, len);
	else
		check_read(o, offset, buffer, len);
}

static void op_reply(struct model_io *o)
{
	u32 index = random_below(o->req->nr), rkey = o->req->segs[index].rkey;
	struct ib_wc wc = { .wc_flags = IB_WC_WITH_INVALIDATE, .ex.invalidate_rkey = rkey };
	bool valid = o->now.valid & BIT(index);

	if (o->now.state == INVALIDATING)
		return;
	if (valid)
		remote_reply(rkey, &wc);
	CHECK_EQ(fragbuf_io_invalidated_by(o->req->io, &wc), valid);
	o->now.valid &= ~BIT(index);
}

static void op_invalidate(struct model_io *o)
{
	struct ib_send_wr *first = fragbuf_io_prep_inv(o->req->io, NULL, 1);

	CHECK_ERR(first, order_error(o, MAPPED, POSTED));
	if (IS_ERR(first))
		return;
	CHECK_EQ(run_chain(first, NULL, IB_WR_LOCAL_INV), hweight_long(o->now.valid));
	if (first)
		o->now.state = INVALIDATING;
	o->now.valid = 0;
}

static void check_ended(struct model_io *o)
{
	int user;

	if (env.adapter)
		check_keys_dead(o->req);
	if (o->now.parts[0].memory == REGION) {
		area_get(o->region_area, o->region_kind, 0, buffer, AREA);
		CHECK_BYTES(buffer, o->want[REGION], AREA);
	}
	for (user = 0; o->now.state != FILLING && user < 2; user++) {
		area_get(o->area, user ? KIND_IOVEC : KIND_KVEC, 0, buffer, AREA);
		CHECK_BYTES(buffer, o->want[user], AREA);
	}
	o->req->nr = 0;
	memset(&o->now, 0, sizeof(o->now));
}

static void op_finish(struct model_io *o)
{
	struct ib_wc wc = {
		.status	= random_below(4) ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR,
		.opcode	= IB_WC_LOCAL_INV,
		.wr_id	= 1,
	};
	bool with_wc = o->now.state == INVALIDATING && random_below(4);
	bool busy = o->now.state == INVALIDATING ? !with_wc || wc.status : o->now.valid;

	/* Or else few requests would get far. */
	if (o->now.state < POSTED && random_below(8))
		return;
	CHECK_EQ(fragbuf_io_finish(o->req->io, with_wc ? &wc : NULL), busy ? -EBUSY : 0);
	if (!busy)
		check_ended(o);
}

static void op_abort(struct model_io *o)
{
	if (random_below(8))
		return;
	CHECK_OK(fragbuf_io_abort(o->req->io));
	check_ended(o);
}

static void (*const operations[])(struct model_io *) = {
	op_add, op_add, op_add, op_map, op_map, op_sges, op_register, op_register, op_post, op_post,
	op_access, op_access, op_access, op_access, op_reply, op_invalidate, op_finish, op_abort,
	op_map_region, op_write_region,
};

static void make_region(struct model_io *o, bool user)
{
	struct area *area = new_area(AREA);
	struct kvec kvec = { .iov_base = area->kernel, .iov_len = AREA };
	struct iovec iov = { .iov_base = area->user, .iov_len = AREA };
	struct iov_iter iter;

	o->region_area = area;
	o->region_kind = user ? KIND_IOVEC : KIND_VMALLOC;
	if (user)
		iov_iter_init(&iter, READ, &iov, 1, AREA);
	else
		iov_iter_kvec(&iter, READ, &kvec, 1, AREA);
	o->region = kept_region(fragbuf_region_pin(env.dev, &iter, AREA, DMA_BIDIRECTIONAL,
						   GFP_KERNEL));
}

static void run_model(u32 calls)
{
	struct model_io *ios = (struct model_io *)scratch(NR_IOS * sizeof(*ios)), *o;
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, 2 * PAGE_SIZE, 0);

	/* Enough for all at once, so that a wait is only ever for the pool's worker. */
	CHECK_OK(fragbuf_mr_pool_set_max(mrs, NR_IOS * MAX_SEGS));
	buffer = scratch(AREA);
	for (o = ios; o < ios + NR_IOS; o++) {
		o->area = new_area(AREA);
		randomize(o->want[0], sizeof(o->want[0]));
		randomize(o->want[1], sizeof(o->want[1]));
		area_put(o->area, KIND_KVEC, 0, o->want[0], AREA);
		area_put(o->area, KIND_IOVEC, 0, o->want[1], AREA);
		make_region(o, o != ios);
		o->req = NEW_REQUEST(mrs, .max_len = MAX_LEN, .max_parts = MAX_PARTS,
				     .max_segs = MAX_SEGS,
				     .flags = FRAGBUF_IO_OWNS_EDGES | FRAGBUF_IO_PARTIAL);
	}

	while (calls--) {
		operations[random_below(ARRAY_SIZE(operations))](&ios[random_below(NR_IOS)]);
		cond_resched();
	}
}

static void random_calls(void)
{
	run_model(env.calls / 4);
}

/* A round trip on a real device costs as much as many calls. */
static void fewer_random_calls(void)
{
	run_model(env.calls / 40);
}

const struct test_case io_model_cases[] = {
	CASE(random_calls, ON_ADAPTER),
	CASE(fewer_random_calls, ON_WIRE, "x722"),
	{}
};
