// SPDX-License-Identifier: GPL-2.0
/*
 * Many channels, and many requests in flight, under the real mlx5 driver. What the driver and the
 * RECVs take is told apart by making twins of them, and seeing how much memory those use up.
 */
#include "harness/footprint.h"
#include "hooks/link.h"
#include "mlx5/control.h"
#include "request.h"

struct scale {
	u32 channels, depth, in_flight;
};

/* Free memory is counted in pages, so the rows for requests all have 2,048 of them. */
static const struct scale scales[] = {
	{ 128, 16, 16 }, { 16, 128, 128 }, { 2, 1024, 1024 },
	{ 10, 128, 1 }, { 100, 128, 1 }, { 1000, 128, 1 },
};

/* These channels fill the slabs that there are, so that a row's have to take free pages. */
static const struct scale filler = { 64, 128, 16 };

struct call {
	struct fragbuf_req req;
	struct conn *conn;
};

struct conn {
	struct fragbuf_chan *chan;
	struct call *calls;
	u32 answered, ended;
	struct ib_qp *server, *twin_qp;
	struct ib_cq *twin_cq;
	struct fragbuf_pool *twin_recvs;
};

struct fleet {
	struct scale scale;
	struct ib_pd *pd;
	struct conn *conns, *end;
	struct call *calls;
	struct ib_cq *server_cq;
	struct command *commands;	/* the servers' RECVs, one for each call */
	dma_addr_t dma;
	struct list_head twin_mrs;
	long idle, drivers, recvs, busy, busy_drivers;
	u64 instructions;
};

static const struct model_control *model;

static typeof_member(struct ib_device, ops.alloc_mr) drivers_alloc_mr;
/* The size of each MR that has no twin yet. */
static u32 mr_entries[SZ_8K], mrs_without_twin;

static struct ib_mr *noting_alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 entries)
{
	if (type != IB_MR_TYPE_MEM_REG || mrs_without_twin == ARRAY_SIZE(mr_entries))
		return ERR_PTR(-EINVAL);
	mr_entries[mrs_without_twin++] = entries;
	return drivers_alloc_mr(pd, type, entries);
}

static u32 nr_calls(const struct fleet *f)
{
	return f->scale.channels * f->scale.in_flight;
}

static void on_done(struct fragbuf_req *req, int err)
{
	container_of(req, struct call, req)->conn->ended += !err;
}

static enum fragbuf_rq_action on_reply(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	struct conn *c = ctx;
	u8 reply[REPLY_LEN];

	if (!fragbuf_read(msg, 0, reply, REPLY_LEN))
		fragbuf_chan_reply(c->chan, &c->calls[c->answered++].req);
	return FRAGBUF_RQ_REPOST;
}

static int make_channel(struct fleet *f, struct conn *c)
{
	struct fragbuf_chan_attr attr = {
		.depth		= f->scale.depth,
		.send_size	= sizeof(struct command),
		.recv_size	= REPLY_LEN,
		.io.max_len	= SZ_1M,
		.poll_ctx	= IB_POLL_DIRECT,
		.received	= on_reply,
		.ctx		= c,
	};
	u32 i;

	c->calls = f->calls + (c - f->conns) * f->scale.in_flight;
	for (i = 0; i < f->scale.in_flight; i++)
		c->calls[i] = (struct call){ .req.done = on_done, .conn = c };
	c->chan = fragbuf_chan_create(f->pd, NULL, &attr);
	return PTR_ERR_OR_ZERO(c->chan);
}

static struct ib_qp *make_qp(struct fleet *f, struct ib_cq *cq, u32 sends, u32 recvs)
{
	struct ib_qp_init_attr attr = {
		.qp_type = IB_QPT_RC, .send_cq = cq, .recv_cq = cq, .cap = { sends, recvs, 1, 1 }
	};

	return ib_create_qp(f->pd, &attr);
}

static int make_twin_mrs(struct fleet *f, struct conn *unused)
{
	u32 i = mrs_without_twin;

	while (i--) {
		struct ib_mr *mr = ib_alloc_mr(f->pd, IB_MR_TYPE_MEM_REG, mr_entries[i]);

		if (IS_ERR(mr))
			return PTR_ERR(mr);
		list_add(&mr->qp_entry, &f->twin_mrs);
	}
	mrs_without_twin = 0;
	return 0;
}

static int make_twin_qp(struct fleet *f, struct conn *c)
{
	struct ib_qp_init_attr init, twin;
	struct ib_qp_attr attr;
	int err = ib_query_qp(c->chan->qp, &attr, IB_QP_CAP, &init);

	if (err)
		return err;
	c->twin_cq = ib_alloc_cq(f->pd->device, NULL, c->chan->qp->recv_cq->cqe, 0, IB_POLL_DIRECT);
	if (IS_ERR(c->twin_cq))
		return PTR_ERR(c->twin_cq);
	/* Asking mlx5 for as many SGEs as it has reported would make each entry larger. */
	c->twin_qp = make_qp(f, c->twin_cq, init.cap.max_send_wr, init.cap.max_recv_wr);
	if (IS_ERR(c->twin_qp))
		return PTR_ERR(c->twin_qp);
	err = ib_query_qp(c->twin_qp, &attr, IB_QP_CAP, &twin);
	if (err)
		return err;
	return memcmp(&init.cap, &twin.cap, sizeof(twin.cap)) ? -EINVAL : 0;
}

static int make_twin_recvs(struct fleet *f, struct conn *c)
{
	struct fragbuf_pool_attr attr = {
		.buf = { .size = REPLY_LEN, .dir = DMA_FROM_DEVICE }, .min = f->scale.depth
	};

	c->twin_recvs = fragbuf_pool_create(f->pd->device, &attr);
	return PTR_ERR_OR_ZERO(c->twin_recvs);
}

static int make_server(struct fleet *f, struct conn *c)
{
	u32 depth = f->scale.in_flight;
	int err;

	c->server = make_qp(f, f->server_cq, depth, depth);
	if (IS_ERR(c->server))
		return PTR_ERR(c->server);
	err = link_connect_qp(c->server, c->chan->qp->qp_num);
	if (err)
		return err;
	return link_connect_qp(c->chan->qp, c->server->qp_num);
}

/* Posts the server's RECV for each call, or the reply that invalidates its key. */
static int serve(struct fleet *f, bool reply)
{
	int err = 0;
	u32 i;

	for (i = 0; !err && i < nr_calls(f); i++) {
		struct ib_sge sge = { f->dma + i * sizeof(struct command),
				      reply ? REPLY_LEN : sizeof(struct command),
				      f->pd->local_dma_lkey };
		struct ib_recv_wr recv = { .sg_list = &sge, .num_sge = 1 };
		struct ib_send_wr send = { .sg_list = &sge, .num_sge = 1,
					   .opcode = IB_WR_SEND_WITH_INV,
					   .ex.invalidate_rkey = f->commands[i].seg.rkey };
		struct ib_qp *qp = f->calls[i].conn->server;

		err = reply ? ib_post_send(qp, &send, NULL) : ib_post_recv(qp, &recv, NULL);
	}
	return err;
}

static int run_engine(struct fleet *f)
{
	struct ib_wc wc;

	while (model->step())
		cond_resched();
	while (ib_poll_cq(f->server_cq, 1, &wc) > 0)
		if (wc.status != IB_WC_SUCCESS)
			return -EIO;
	return 0;
}

/* Sends the burst that begins at call @first on each channel, and polls between two bursts. */
static int start_bursts(struct fleet *f, u32 first)
{
	struct iov_iter memory = source_iter(ONE_FOLIO, READ, 0, SZ_4K);
	u32 end = min(first + BURST, f->scale.in_flight), i;
	struct command command = {};
	struct conn *c;

	for (c = f->conns; c != f->end; c++) {
		if (first)
			ib_process_cq_direct(c->chan->qp->recv_cq, -1);
		for (i = first; i < end; i++) {
			struct fragbuf_req *req = &c->calls[i].req;
			struct iov_iter iter = memory;
			u32 nr = 1;

			if (fragbuf_chan_map(c->chan, req, &iter, &command.seg, &nr,
					     GFP_NOIO) != SZ_4K ||
			    fragbuf_chan_send(c->chan, req, &command, sizeof(command), NULL,
					      i + 1 < end ? FRAGBUF_SEND_MORE : 0, GFP_NOIO))
				return -EIO;
		}
	}
	return 0;
}

static int start_all(struct fleet *f)
{
	int err = serve(f, false);
	u32 first;

	for (first = 0; !err && first < f->scale.in_flight; first += BURST) {
		f->instructions += COUNTED(err = start_bursts(f, first));
		if (!err)
			err = run_engine(f);
	}
	return err;
}

static int poll_all(struct fleet *f)
{
	struct conn *c;

	for (c = f->conns; c != f->end; c++) {
		c->answered = 0;
		c->ended = 0;
		ib_process_cq_direct(c->chan->qp->recv_cq, -1);
		if (c->ended != f->scale.in_flight)
			return -EIO;
	}
	return 0;
}

static int end_all(struct fleet *f)
{
	int err = serve(f, true);

	if (!err)
		err = run_engine(f);
	if (!err)
		f->instructions += COUNTED(err = poll_all(f));
	return err;
}

/* Calls @make for each channel, and adds the memory that this uses up to @bytes. */
static int weigh(struct fleet *f, int (*make)(struct fleet *f, struct conn *c), long *bytes)
{
	long before = bytes_in_use();
	struct conn *c;

	for (c = f->conns; c != f->end; c++) {
		int err = make(f, c);

		if (err)
			return err;
	}
	*bytes += bytes_in_use() - before;
	return 0;
}

/* Returns true if it has failed. The pools have grown for all the calls when it returns. */
static bool fleet_open(struct fleet *f, struct ib_pd *pd, const struct scale *scale)
{
	struct ib_cq_init_attr cq_attr = { .cqe = scale->channels * scale->in_flight };
	long servers = 0;

	*f = (struct fleet){ .scale = *scale, .pd = pd, .twin_mrs = LIST_HEAD_INIT(f->twin_mrs) };
	f->conns = kvcalloc(scale->channels, sizeof(*f->conns), GFP_KERNEL);
	f->end = f->conns;
	f->calls = kvcalloc(nr_calls(f), sizeof(*f->calls), GFP_KERNEL);
	f->commands = dma_alloc_coherent(pd->device->dma_device, nr_calls(f) * sizeof(*f->commands),
					 &f->dma, GFP_KERNEL);
	f->server_cq = ib_create_cq(pd->device, NULL, NULL, NULL, &cq_attr);
	if (!f->conns || !f->calls || !f->commands || IS_ERR(f->server_cq))
		return true;
	f->end = f->conns + scale->channels;
	mrs_without_twin = 0;
	if (weigh(f, make_channel, &f->idle) || weigh(f, make_twin_qp, &f->drivers) ||
	    weigh(f, make_twin_mrs, &f->drivers) || weigh(f, make_twin_recvs, &f->recvs) ||
	    weigh(f, make_server, &servers))
		return true;

	f->busy = -bytes_in_use();
	if (start_all(f))
		return true;
	f->busy += bytes_in_use();
	return weigh(f, make_twin_mrs, &f->busy_drivers) || end_all(f);
}

static void fleet_close(struct fleet *f)
{
	struct ib_mr *mr, *next;
	struct conn *c;

	/* Each step of the engine visits every QP, so all the channels are flushed together. */
	for (c = f->conns; c != f->end; c++) {
		if (!IS_ERR_OR_NULL(c->chan))
			fragbuf_chan_fail(c->chan, "its row has ended");
		if (!IS_ERR_OR_NULL(c->server))
			ib_destroy_qp(c->server);
		if (!IS_ERR_OR_NULL(c->twin_qp))
			ib_destroy_qp(c->twin_qp);
		if (!IS_ERR_OR_NULL(c->twin_cq))
			ib_free_cq(c->twin_cq);
		fragbuf_pool_destroy(c->twin_recvs);
	}
	model->hold(false);
	for (c = f->conns; c != f->end; c++)
		fragbuf_chan_destroy(c->chan);
	model->hold(true);

	list_for_each_entry_safe(mr, next, &f->twin_mrs, qp_entry)
		ib_dereg_mr(mr);
	if (!IS_ERR(f->server_cq))
		ib_destroy_cq(f->server_cq);
	if (f->commands)
		dma_free_coherent(f->pd->device->dma_device, nr_calls(f) * sizeof(*f->commands),
				  f->commands, f->dma);
	kvfree(f->calls);
	kvfree(f->conns);
}

static void print_row(struct duel *duel, const struct fleet *f, u32 rounds)
{
	/* A channel's reserve serves its first request. */
	long channels = f->scale.channels, further = nr_calls(f) - channels;
	struct seq_file *seq = duel->b->seq;

	if (duel_is_first(duel))
		seq_printf(seq, "%-60s %12s %12s %8s %8s %12s %8s\n", duel->b->table,
			   "instructions", "idle bytes", "RECVs'", "driver's", "a request's",
			   "driver's");
	seq_printf(seq, "%-60s %12llu %12ld %8ld %8ld", duel->name,
		   div_u64(f->instructions, rounds * nr_calls(f)),
		   (f->idle - f->recvs - f->drivers) / channels, f->recvs / channels,
		   f->drivers / channels);
	if (further)
		seq_printf(seq, " %12ld %8ld", (f->busy - f->busy_drivers) / further,
			   f->busy_drivers / further);
	seq_putc(seq, '\n');
}

static void row(struct bench *b, const struct scale *scale)
{
	struct duel *duel = duel_start(b, 1, NULL, "request at scale, %u of %u on %u channels",
				       scale->in_flight, scale->depth, scale->channels);
	/* That is enough for each channel to signal a SEND, and to post a batch of RECVs. */
	u32 rounds = DIV_ROUND_UP(BURST, scale->in_flight), i;
	struct fleet fill, f;

	if (!duel || !has_source(ONE_FOLIO))
		return;
	b->failed = fleet_open(&fill, b->pd, &filler);
	b->failed |= fleet_open(&f, b->pd, scale);
	f.instructions = 0;
	for (i = 0; !b->failed && i < rounds; i++)
		b->failed = start_all(&f) || end_all(&f);
	if (!duel_print_failure(duel))
		print_row(duel, &f, rounds);
	fleet_close(&fill);
	fleet_close(&f);
}

void bench_scale(struct bench *b)
{
	struct ib_device *dev = b->pd->device;
	u32 i;

	/* An IOMMU's own tables would count too. */
	if (dev->dma_device && device_iommu_mapped(dev->dma_device))
		return;
	model = model_get(dev);
	if (!model)
		return;
	drivers_alloc_mr = dev->ops.alloc_mr;
	dev->ops.alloc_mr = noting_alloc_mr;
	model->hold(true);
	for (i = 0; i < ARRAY_SIZE(scales); i++)
		row(b, &scales[i]);
	model->hold(false);
	dev->ops.alloc_mr = drivers_alloc_mr;
	model_put();
}
