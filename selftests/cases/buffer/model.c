// SPDX-License-Identifier: GPL-2.0
/* Random calls, wrong ones too, against flat arrays and owner flags. */
#include <linux/jhash.h>

#include "area.h"
#include "helpers.h"

#define NR_HANDLES	6
#define NR_KEYS		4
#define MAX_BYTES	12000
#define MAX_HEAD	64
/* Room for any buffer: a resize can turn pushed headroom into data. */
#define AREA		PAGE_ALIGN(MAX_BYTES + 2 * MAX_HEAD)
#define NR_AREAS	(NR_HANDLES + NR_KEYS)

/* Memory as this user may see it. It starts out zero, whatever was there. */
struct memory {
	u8 bytes[AREA];
	bool unknown;		/* a copy has faulted somewhere in it */
	bool used;
	bool wrapped;
	/* These are used only for a wrap. */
	enum iter_kind kind;
	size_t start, len;
};

enum owner { CPU, SENDING, RECEIVING, REMOTE };

struct object {
	struct fragbuf *buf;	/* NULL once it has been freed */
	struct memory *memory;
	struct object *parent;
	int refs, slices;
	bool own;		/* it has its own memory */
	bool taken_back;
	enum dma_data_direction dir;
	enum owner owner;
	size_t origin, size, len, headroom, pushed;
	u32 max_sge;
	struct ib_send_wr send;
	struct ib_recv_wr recv;
};

struct range_key {
	struct fragbuf_mr *mr;
	struct object *object;
	size_t start, len;
	int access;
	bool pooled;
};

static struct model {
	struct object *handles[NR_HANDLES];
	struct range_key keys[NR_KEYS];
	struct memory memories[NR_AREAS];
	struct fragbuf_pool *pools[3];
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_arena *arena;
	struct area *wrappable, *area, *holed;
	u8 data[AREA], got[AREA];
	/* No call is made whose result depends on the DMA addresses. */
	bool portable;
	u32 digest;		/* of all bytes that were seen */
} *m;

/* Mostly short, and now and then just past @limit. */
static size_t some_length(size_t limit)
{
	switch (random_below(8)) {
	case 0:
		return limit + random_below(2);
	case 1:
		return random_below(3);
	case 2 ... 4:
		return random_below(limit + 1);
	default:
		return random_below(min_t(size_t, limit, 300) + 1);
	}
}

static u8 *bytes_of(struct object *o)
{
	return o->memory->bytes + o->origin;
}

static void check_against(struct object *o, const u8 *got, size_t position, size_t len)
{
	if (o->memory->unknown)
		return;
	CHECK_BYTES(got, o->memory->bytes + position, len);
	if (m->portable)
		m->digest = jhash(got, len, m->digest);
}

static size_t area_offset(struct memory *memory)
{
	return (memory - m->memories) * AREA;
}

/* The caller looks at part of its wrapped memory, without asking fragbuf. */
static void check_wrapped(struct memory *memory, size_t start, size_t len)
{
	area_get(m->wrappable, memory->kind, area_offset(memory) + start, m->got, len);
	CHECK_BYTES(m->got, memory->bytes + start, len);
}

static void put_object(struct object *o)
{
	while (o && !--o->refs) {
		struct object *parent = o->parent;

		if (parent)
			parent->slices--;
		else
			o->memory->used = false;
		kfree(o);
		o = parent;
	}
}

static void free_handle(struct object **handle)
{
	fragbuf_free((*handle)->buf);
	(*handle)->buf = NULL;
	put_object(*handle);
	*handle = NULL;
}

static void free_key(struct range_key *key)
{
	fragbuf_deregister(key->mr);
	put_object(key->object);
	*key = (struct range_key){};
}

static struct object *adopt(struct fragbuf *buf, struct memory *memory, enum dma_data_direction dir,
			    size_t size)
{
	struct object *o = MUST(kzalloc(sizeof(*o), GFP_KERNEL));

	*o = (struct object){ MUST(buf), memory, .refs = 1, .dir = dir, .size = size };
	return o;
}

static struct memory *fresh_memory(void)
{
	struct memory *memory = m->memories;

	while (memory->used)
		memory++;
	/* The last free must leave the caller's memory as it was. */
	if (memory->wrapped)
		check_wrapped(memory, memory->start, memory->len);
	memset(memory, 0, sizeof(*memory));
	memory->used = true;
	return memory;
}

static enum iter_kind some_iter(struct area *area, struct iov_iter *iter, int rw, size_t offset,
				size_t len)
{
	enum iter_kind kind;

	do
		kind = random_below(NR_KINDS);
	while (!area_iter(area, iter, kind, rw, offset, len));
	return kind;
}

static struct object *make_allocated(void)
{
	static const size_t frag_sizes[] = { 0, 0, 100, 512, 1000, 4096, 6000, PAGE_SIZE };
	struct fragbuf_attr attr = {
		.size		= some_length(MAX_BYTES - 1) + 1,
		.frag_size	= frag_sizes[random_below(ARRAY_SIZE(frag_sizes))],
		.dir		= random_below(5) % 3,
		.headroom	= random_below(2) * random_below(MAX_HEAD),
	};
	struct object *o = adopt(try_alloc(&attr), fresh_memory(), attr.dir, attr.size);

	if (attr.frag_size)
		CHECK_EQ(fragbuf_nr_frags(o->buf),
			 DIV_ROUND_UP(attr.size + attr.headroom, attr.frag_size));
	o->own = true;
	o->headroom = attr.headroom;
	o->origin = MAX_HEAD;
	return o;
}

static struct object *make_wrapped(void)
{
	struct memory *memory = fresh_memory();
	size_t len = some_length(MAX_BYTES - 1) + 1, skip = random_below(MAX_HEAD);
	size_t offset = area_offset(memory) + skip;
	int rw = random_below(2) ? READ : WRITE;
	struct iov_iter iter;
	struct object *o;

	memory->wrapped = true;
	memory->start = skip;
	memory->len = len;
	memory->kind = some_iter(m->wrappable, &iter, rw, offset, len);
	randomize(memory->bytes + skip, len);
	area_put(m->wrappable, memory->kind, offset, memory->bytes + skip, len);
	o = adopt(fragbuf_wrap(env.pd, &iter, len, GFP_KERNEL), memory,
		  rw == READ ? DMA_FROM_DEVICE : DMA_TO_DEVICE, len);
	o->origin = skip;
	o->len = rw == READ ? 0 : len;
	return o;
}

static struct fragbuf_pool *share_pool(enum dma_data_direction dir)
{
	const struct fragbuf_pool_attr attr = {
		.name	= "model",
		.buf	= { .size = 9000, .frag_size = 4096, .dir = dir, .headroom = 16 },
	};

	return MUST(fragbuf_pool_share(env.dev, &attr));
}

/* Some gets are by another user of the pool, who leaves before the buffer comes back. */
static struct fragbuf *get_pooled(enum dma_data_direction dir)
{
	struct fragbuf_pool *pool;
	struct fragbuf *buf;

	if (random_below(2))
		return fragbuf_pool_get(m->pools[dir], env.pd, GFP_KERNEL);
	pool = share_pool(dir);
	buf = fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, random_below(2) * 60 * HZ);
	fragbuf_pool_destroy(pool);
	CHECK(pool == m->pools[dir]);
	return buf;
}

static struct object *make_object(void)
{
	enum dma_data_direction dir = random_below(3);
	struct object *o;

	switch (random_below(6)) {
	case 0:
		return make_wrapped();
	case 1 ... 2:
		o = adopt(get_pooled(dir), fresh_memory(), dir, 9000);
		o->own = true;
		o->headroom = 16;
		o->origin = MAX_HEAD;
		return o;
	case 3:
		/* A slot keeps what the arena's one user last put there, so overwrite that. */
		o = adopt(fragbuf_arena_get(m->arena), fresh_memory(), DMA_BIDIRECTIONAL, 296);
		CHECK_EQ(fragbuf_len(o->buf), 0);
		CHECK_EQ(fill_from(o->buf, bytes_of(o), 296), 296);
		o->len = 296;
		return o;
	default:
		return make_allocated();
	}
}

static int busy_error(struct object *o)
{
	return o->owner != CPU || o->slices ? -EBUSY : 0;
}

static int write_error(struct object *o)
{
	return o->dir == DMA_FROM_DEVICE ? -EINVAL : o->memory->wrapped ? -EPERM : busy_error(o);
}

static int prep_error(struct object *o, enum dma_data_direction forbidden, size_t len, u32 dev_sge)
{
	size_t offset;
	u32 count = 0;

	if (o->dir == forbidden)
		return -EINVAL;
	for (offset = 0; offset < len; offset += fragbuf_contig_len(o->buf, offset))
		count++;
	return busy_error(o) ?: count > min_not_zero(o->max_sge, dev_sge) ? -EMSGSIZE : 0;
}

static void rewind(struct object *o)
{
	o->origin += o->pushed;
	o->size -= o->pushed;
	o->pushed = 0;
	o->len = 0;
}

static void op_fill(struct object *o)
{
	size_t count = some_length(o->size), skip = random_below(MAX_HEAD - 1), len;
	bool append = !random_below(3), wrong = !random_below(20);
	int err = wrong ? -EINVAL : write_error(o);
	struct iov_iter iter;

	count = min_t(size_t, count, AREA - skip);
	randomize(m->data, count);
	area_put(m->area, some_iter(m->area, &iter, wrong ? READ : WRITE, skip, count), skip,
		 m->data, count);
	if (!err && !append)
		rewind(o);
	len = err ? 0 : min(count, o->size - o->len);
	CHECK_EQ(append ? fragbuf_append(o->buf, &iter) : fragbuf_fill(o->buf, &iter),
		 err ?: (s64)len);
	CHECK_EQ(iov_iter_count(&iter), count - len);
	memcpy(bytes_of(o) + o->len, m->data, len);
	o->len += len;
}

static void op_fault(struct object *o)
{
	size_t good = random_below(200);
	struct iov_iter iter;

	if (write_error(o) || o->size - o->pushed <= good || random_below(4))
		return;
	area_iter(m->holed, &iter, KIND_IOVEC, WRITE, PAGE_SIZE - good, PAGE_SIZE);
	CHECK_EQ(fragbuf_fill(o->buf, &iter), -EFAULT);
	CHECK_EQ(iov_iter_count(&iter), PAGE_SIZE);
	rewind(o);
	o->memory->unknown = true;
}

static void op_drain(struct object *o)
{
	size_t offset = some_length(o->len), count = min_t(size_t, some_length(o->size), AREA), len;
	bool wrong = !random_below(20);
	int err = wrong ? -EINVAL : o->owner != CPU ? -EBUSY : offset > o->len ? -EINVAL : 0;
	struct iov_iter iter;
	enum iter_kind kind = some_iter(m->area, &iter, wrong ? WRITE : READ, 0, count);

	len = err ? 0 : min(count, o->len - offset);
	CHECK_EQ(fragbuf_drain(o->buf, offset, &iter), err ?: (s64)len);
	CHECK_EQ(iov_iter_count(&iter), count - len);
	area_get(m->area, kind, 0, m->got, len);
	check_against(o, m->got, o->origin + offset, len);
}

static void op_write(struct object *o)
{
	size_t offset = some_length(o->size), len = some_length(o->size - min(offset, o->size));
	int err = write_error(o) ?: offset + len > o->size ? -EMSGSIZE : 0;

	randomize(m->data, len);
	CHECK_EQ(fragbuf_write(o->buf, offset, m->data, len), err);
	if (err)
		return;
	memcpy(bytes_of(o) + offset, m->data, len);
	o->len = max(o->len, offset + len);
}

static void op_poke(struct object *o)
{
	size_t offset = some_length(o->size), len = random_below(40);
	int err = write_error(o) ?: !len || offset + len > o->size ? -EINVAL :
		  len > fragbuf_contig_len(o->buf, offset) ? -ERANGE : 0;
	u8 *addr = fragbuf_poke(o->buf, offset, len);

	CHECK_ERR(addr, err);
	if (err)
		return;
	check_against(o, addr, o->origin + offset, len);
	randomize(addr, len);
	memcpy(bytes_of(o) + offset, addr, len);
}

static void op_caller_writes(struct object *o)
{
	size_t start = o->origin + random_below(o->size);
	size_t len = some_length(o->origin + o->size - start - 1);

	if (!o->memory->wrapped || !o->taken_back || busy_error(o))
		return;
	randomize(o->memory->bytes + start, len);
	area_put(m->wrappable, o->memory->kind, area_offset(o->memory) + start,
		 o->memory->bytes + start, len);
}

static void op_set_len(struct object *o)
{
	size_t len = some_length(o->size);
	int err = busy_error(o) ?: len > o->size ? -EINVAL : 0;

	CHECK_EQ(fragbuf_set_len(o->buf, len), err);
	o->len = err ? o->len : len;
}

static void op_push(struct object *o)
{
	size_t len = random_below(20) + 1;
	int err = write_error(o) ?: o->pushed + len > o->headroom ? -ENOSPC : 0;
	u8 *addr = fragbuf_push(o->buf, len);

	CHECK_ERR(addr, err);
	if (err)
		return;
	o->origin -= len;
	o->pushed += len;
	o->size += len;
	o->len += len;
	randomize(addr, len);
	memcpy(bytes_of(o), addr, len);
}

static void op_resize(struct object *o)
{
	size_t size = some_length(MAX_BYTES - 1) + 1;
	int err = !o->own ? -EOPNOTSUPP : busy_error(o) ?: o->refs > 1 ? -EBUSY : 0;

	CHECK_EQ(fragbuf_resize(o->buf, size, GFP_KERNEL), err);
	if (err)
		return;
	o->len = min(o->len, size);
	memmove(o->memory->bytes + MAX_HEAD, bytes_of(o), o->len);
	memset(o->memory->bytes + MAX_HEAD + o->len, 0, AREA - MAX_HEAD - o->len);
	o->origin = MAX_HEAD;
	o->pushed = 0;
	o->size = size;
}

static void op_max_sge(struct object *o)
{
	o->max_sge = random_below(2) * random_below(8);
	fragbuf_set_max_sge(o->buf, o->max_sge);
}

static void op_prep(struct object *o)
{
	const struct ib_device_attr *dev = &env.dev->attrs;
	enum owner owner = random_below(3) + 1;
	int err;

	if (owner == SENDING) {
		err = prep_error(o, DMA_FROM_DEVICE, o->len, dev->max_send_sge);
		CHECK_EQ(fragbuf_prep_send(o->buf, &o->send), err);
	} else if (owner == RECEIVING) {
		err = prep_error(o, DMA_TO_DEVICE, o->size, dev->max_recv_sge);
		CHECK_EQ(fragbuf_prep_recv(o->buf, &o->recv), err);
	} else {
		err = busy_error(o);
		CHECK_EQ(fragbuf_prep_remote(o->buf), err);
	}
	o->owner = err ? o->owner : owner;
}

/* Uses each of the buffer's MRs, and returns how far the peer has written. */
static size_t play_remote(struct object *o)
{
	size_t written = 0;
	struct range_key *key;

	for (key = m->keys; key < m->keys + NR_KEYS; key++) {
		size_t start = max(key->start, o->origin), end = key->start + key->len, len;

		if (key->object != o || start >= end)
			continue;
		if (key->access & IB_ACCESS_REMOTE_READ) {
			CHECK_OK(peer_read(key->mr, 0, m->got, key->len));
			check_against(o, m->got, key->start, key->len);
		}
		if (key->access & IB_ACCESS_REMOTE_WRITE) {
			start += random_below(end - start);
			len = random_below(end - start) + 1;
			randomize(o->memory->bytes + start, len);
			CHECK_OK(peer_write(key->mr, start - key->start, o->memory->bytes + start,
					    len));
			written = max(written, start + len - o->origin);
		}
	}
	return written;
}

/* The device has written @written bytes, whatever the client makes of that. */
static void take_back(struct object *o, size_t written)
{
	struct ib_wc wc = { .opcode = IB_WC_RECV, .byte_len = written };
	size_t len = random_below(2) ? written : some_length(o->size);

	switch (random_below(6)) {
	case 0:
		fragbuf_sent(o->buf);
		return;
	case 1 ... 2:
		if (o->owner == RECEIVING) {
			wc.status = random_below(4) ? IB_WC_SUCCESS : IB_WC_WR_FLUSH_ERR;
			CHECK_EQ(fragbuf_received_wc(o->buf, &wc), wc.status ? -EIO : 0);
			o->len = wc.status ? 0 : written;
			return;
		}
		fallthrough;
	default:
		CHECK_EQ(fragbuf_received(o->buf, len), len > o->size ? -EINVAL : 0);
		o->len = len > o->size ? 0 : len;
	}
}

static void op_complete(struct object *o)
{
	size_t written = 0;
	struct ib_wc wc;

	if (o->owner == CPU) {
		CHECK_EQ(fragbuf_received(o->buf, 0), -EINVAL);
		fragbuf_sent(o->buf);
		return;
	}

	if (o->owner == SENDING) {
		CHECK_EQ(peer()->ops->take(peer(), &o->send, m->got), o->len);
		check_against(o, m->got, o->origin, o->len);
	} else if (o->owner == RECEIVING) {
		written = min(some_length(o->size), o->size);
		randomize(bytes_of(o), written);
		CHECK_OK(peer()->ops->give(peer(), &o->recv, bytes_of(o), written, 0, &wc));
	} else {
		written = play_remote(o);
	}

	if (o->owner >= RECEIVING && o->dir != DMA_TO_DEVICE)
		take_back(o, written);
	else
		fragbuf_sent(o->buf);
	o->owner = CPU;
	o->taken_back = true;
	if (o->memory->wrapped)
		check_wrapped(o->memory, o->origin, o->size);
}

static void op_key(struct object *o)
{
	struct range_key *key = &m->keys[random_below(NR_KEYS)];
	size_t offset = random_below(2) * some_length(o->size), len = some_length(o->size);
	int access = random_below(8) & (ANY_ACCESS | IB_ACCESS_LOCAL_WRITE);
	int allowed = o->dir == DMA_TO_DEVICE ? IB_ACCESS_REMOTE_READ :
		      o->dir == DMA_FROM_DEVICE ? ~IB_ACCESS_REMOTE_READ : ~0;
	bool pooled = random_below(2);
	struct fragbuf_mr *mr;
	int err = 0;

	if (key->mr && key->pooled && random_below(8)) {
		end_key(key->mr);
		fragbuf_mr_put(key->mr);
		key->mr = NULL;
	}
	free_key(key);
	if (m->portable && o->owner != CPU)
		return;

	if (!len || offset + len > o->size || access & ~allowed ||
	    (pooled && o->memory->wrapped && access & ANY_ACCESS))
		err = -EINVAL;
	else if (len > fragbuf_reg_max_len(o->buf, offset))
		err = -EMSGSIZE;
	mr = pooled ? fragbuf_mr_pool_get(m->mrs, o->buf, offset, len, access, GFP_KERNEL) :
		      fragbuf_register(o->buf, offset, len, access, GFP_KERNEL);

	/* The model does not know whether the range needs zeroing, nor where the gaps are. */
	if (err != -EINVAL && mr == ERR_PTR(-EBUSY) && o->owner != CPU && (access & ANY_ACCESS))
		return;
	if (!err && mr == ERR_PTR(-EMSGSIZE) && pooled && fragbuf_has_sg_gaps(env.dev) &&
	    len > fragbuf_contig_len(o->buf, offset))
		return;
	CHECK_ERR(mr, err);
	if (err)
		return;
	*key = (struct range_key){ mr, o, o->origin + offset, len, access, pooled };
	o->refs++;
	CHECK_OK(post_reg(mr));
}

/* Slices must not overlap, so a parent gets all of its slices at once. */
static void op_slice(struct object *o)
{
	size_t offset = 0;
	int i;

	if (o->slices)
		return;
	for (i = 0; i < NR_HANDLES; i++) {
		size_t len = some_length(o->size - offset);
		int err = !len || offset + len > o->size ? -EINVAL : o->owner != CPU ? -EBUSY : 0;
		struct fragbuf *buf;
		struct object *slice;

		if (m->handles[i])
			continue;
		buf = fragbuf_slice(o->buf, offset, len, GFP_KERNEL);
		CHECK_ERR(buf, err);
		if (err)
			return;
		slice = adopt(buf, o->memory, o->dir, len);
		slice->parent = o;
		slice->origin = o->origin + offset;
		slice->len = min(len, o->len - min(o->len, offset));
		slice->max_sge = o->max_sge;
		o->refs++;
		o->slices++;
		m->handles[i] = slice;
		offset += len;
	}
}

static void (*const operations[])(struct object *) = {
	op_fill, op_fill, op_fill, op_fault, op_drain, op_drain, op_drain, op_write, op_poke,
	op_caller_writes, op_caller_writes, op_set_len,
	op_set_len, op_push, op_resize, op_max_sge, op_prep, op_prep, op_prep,
	op_complete, op_complete, op_complete, op_complete, op_key, op_key, op_slice,
};

static void leave_pool(void *pool)
{
	fragbuf_pool_destroy(pool);
}

static void end_model(void *unused)
{
	int i;

	for (i = 0; i < NR_HANDLES; i++)
		if (m->handles[i])
			free_handle(&m->handles[i]);
	for (i = 0; i < NR_KEYS; i++)
		free_key(&m->keys[i]);
}

static void new_model(void)
{
	m = (struct model *)scratch(sizeof(*m));
	m->wrappable = new_area(NR_AREAS * AREA);
	m->area = new_area(AREA);
	m->holed = new_area(2 * PAGE_SIZE);
	area_punch(m->holed, PAGE_SIZE);
}

static void run_model(u32 calls)
{
	u32 done = 0;
	int dir;

	for (dir = 0; dir < 3; dir++)
		m->pools[dir] = keep(share_pool(dir), leave_pool);
	/* A gaps MR with so many entries takes any layout. */
	m->mrs = m->portable ? new_mr_pool(env.pd, 1, 256 * PAGE_SIZE, FRAGBUF_MR_POOL_GAPS) :
			       new_mr_pool(env.pd, 1, AREA, 0);
	CHECK_OK(fragbuf_mr_pool_set_max(m->mrs, NR_KEYS));
	m->arena = new_arena(296, NR_AREAS, DMA_BIDIRECTIONAL);
	keep(m, end_model);

	while (done < calls) {
		struct object **handle = &m->handles[random_below(NR_HANDLES)];

		if (!*handle) {
			/* Leave room for slices now and then. */
			if (random_below(4))
				continue;
			*handle = make_object();
		} else if (!random_below(25)) {
			free_handle(handle);
		} else {
			operations[random_below(ARRAY_SIZE(operations))](*handle);
		}
		if (*handle) {
			CHECK_EQ(fragbuf_size((*handle)->buf), (*handle)->size);
			CHECK_EQ(fragbuf_len((*handle)->buf), (*handle)->len);
			CHECK_EQ(fragbuf_is_wrap((*handle)->buf), (*handle)->memory->wrapped);
		}
		done++;
		cond_resched();
	}
}

static void random_calls(void)
{
	new_model();
	run_model(env.calls);
}

/* The same calls on the same memory, for a device that bounces and for one that does not. */
static void bouncing_changes_no_byte(void)
{
	struct adapter_profile *direct = (struct adapter_profile *)scratch(sizeof(*direct));
	struct rnd_state start = env.random;
	u32 bounced;
	void *mark;

	new_model();
	m->portable = true;
	mark = scratch(0);
	run_model(env.calls / 10);
	drop_after(mark);
	bounced = m->digest;

	*direct = *env.adapter->profile;
	direct->virt_dma = true;
	direct->maps_page_list = false;
	move_to_removable(direct);
	env.random = start;
	m->digest = 0;
	run_model(env.calls / 10);
	CHECK(bounced);
	CHECK_EQ(m->digest, bounced);
}

/* With this seed the model changes a wrap's short tail after a send, and then reads it. */
static void bouncing_changes_no_byte_of_a_tail(void)
{
	prandom_seed_state(&env.random, 80808527);
	bouncing_changes_no_byte();
}

/* A round trip on a real device costs as much as many calls. */
static void fewer_random_calls(void)
{
	new_model();
	run_model(env.calls / 20);
}

const struct test_case buffer_model_cases[] = {
	CASE(random_calls, ON_ADAPTER),
	CASE(bouncing_changes_no_byte, ON_ADAPTER | IF_BOUNCE),
	CASE(bouncing_changes_no_byte_of_a_tail, ON_ADAPTER | IF_BOUNCE),
	CASE(fewer_random_calls, ON_WIRE, "x722"),
	{}
};
