// SPDX-License-Identifier: GPL-2.0
/* Moves a message over a link: from one buffer to another, or between an I/O and a buffer. */
#include "transfer.h"

struct end {
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
};

struct move {
	struct link *link;
	struct end source, sink;
	size_t len;
	struct transfer_stats *stats;
};

static int register_end(struct move *m, struct end *end, int access)
{
	struct ib_reg_wr wr = {};
	struct fragbuf_mr *mr;
	int err;

	/* Asked first, as a refusal would count among fragbuf's failures. 0 is another error. */
	if (m->len > (fragbuf_reg_max_len(end->buf, 0) ?: SIZE_MAX))
		return -EMSGSIZE;
	mr = fragbuf_register(end->buf, 0, m->len, access, GFP_KERNEL);
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	end->mr = mr;
	m->stats->registrations++;
	err = fragbuf_mr_prep_reg(mr, &wr);
	if (err)
		return err;
	m->stats->page_size = max(m->stats->page_size, wr.mr->page_size);
	return link_post(m->link, LINK_NEAR, &wr.wr);
}

static int prep_source(struct move *m, struct ib_send_wr *wr)
{
	int err = fragbuf_prep_send(m->source.buf, wr);

	if (err == -EMSGSIZE)
		err = register_end(m, &m->source, 0) ?: fragbuf_mr_prep_send(m->source.mr, wr);
	return err;
}

static void count(struct move *m, u32 source_sges, u32 sink_sges)
{
	m->stats->requests++;
	m->stats->source_sges = max(m->stats->source_sges, source_sges);
	m->stats->sink_sges = max(m->stats->sink_sges, sink_sges);
}

static int by_send(struct move *m)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND };
	struct ib_recv_wr recv = {};
	struct ib_wc wc;
	int err;

	err = fragbuf_prep_recv(m->sink.buf, &recv);
	if (err == -EMSGSIZE)
		err = register_end(m, &m->sink, IB_ACCESS_LOCAL_WRITE) ?:
		      fragbuf_mr_prep_recv(m->sink.mr, &recv);
	err = err ?: prep_source(m, &send) ?: link_send(m->link, LINK_NEAR, &send, &recv, &wc);
	if (err)
		return err;
	count(m, send.num_sge, recv.num_sge);
	return fragbuf_received(m->sink.buf, wc.byte_len);
}

static int prep_read(struct move *m, struct ib_rdma_wr *wr)
{
	int access = fragbuf_read_access(m->sink.buf, m->len);

	if (!access)
		return fragbuf_prep_read(m->sink.buf, m->len, wr);
	return register_end(m, &m->sink, access) ?: fragbuf_mr_prep_read(m->sink.mr, m->len, wr);
}

static int by_read(struct move *m)
{
	struct ib_rdma_wr wr = {};
	int err;

	err = prep_read(m, &wr) ?: register_end(m, &m->source, IB_ACCESS_REMOTE_READ) ?:
	      fragbuf_prep_remote(m->source.buf) ?:
	      link_rdma(m->link, LINK_FAR, &wr, IB_WR_RDMA_READ, fragbuf_mr_rkey(m->source.mr),
			fragbuf_mr_iova(m->source.mr));
	if (err)
		return err;
	count(m, 0, wr.wr.num_sge);
	return fragbuf_received(m->sink.buf, m->len);
}

static int by_write(struct move *m)
{
	struct ib_rdma_wr wr = {};
	int err;

	err = register_end(m, &m->sink, IB_ACCESS_REMOTE_WRITE) ?:
	      fragbuf_mr_prep_remote(m->sink.mr) ?: prep_source(m, &wr.wr) ?:
	      link_rdma(m->link, LINK_NEAR, &wr, IB_WR_RDMA_WRITE, fragbuf_mr_rkey(m->sink.mr),
			fragbuf_mr_iova(m->sink.mr));
	if (err)
		return err;
	count(m, wr.wr.num_sge, 0);
	return fragbuf_received(m->sink.buf, m->len);
}

/* In one work request. */
static int move_whole(struct link *link, enum transfer_path path, struct fragbuf *source,
		      struct fragbuf *sink, struct transfer_stats *stats)
{
	struct move m = { link, { source }, { sink }, fragbuf_len(source), stats };
	int err = path == PATH_SEND ? by_send(&m) : path == PATH_READ ? by_read(&m) : by_write(&m);

	fragbuf_sent(source);
	fragbuf_sent(sink);
	fragbuf_deregister(m.source.mr);
	fragbuf_deregister(m.sink.mr);
	return err;
}

static size_t longest_piece(struct fragbuf *buf, size_t offset)
{
	return fragbuf_reg_max_len(buf, offset) ?: fragbuf_contig_len(buf, offset);
}

/* For a message that neither an SGE list nor one registration can hold. */
static int move_slices(struct link *link, enum transfer_path path, struct fragbuf *source,
		       struct fragbuf *sink, struct transfer_stats *stats)
{
	size_t total = fragbuf_len(source), offset, len;
	int err = 0;

	for (offset = 0; !err && offset < total; offset += len) {
		struct fragbuf *from, *to;

		len = min3(total - offset, longest_piece(source, offset),
			   longest_piece(sink, offset));
		from = fragbuf_slice(source, offset, len, GFP_KERNEL);
		to = fragbuf_slice(sink, offset, len, GFP_KERNEL);
		err = PTR_ERR_OR_ZERO(from) ?: PTR_ERR_OR_ZERO(to) ?:
		      move_whole(link, path, from, to, stats);
		fragbuf_free(from);
		fragbuf_free(to);
	}
	return err ?: fragbuf_set_len(sink, total);
}

/* The message is not empty, and fits @sink. */
int transfer(struct link *link, enum transfer_path path, struct fragbuf *source,
	     struct fragbuf *sink, struct transfer_stats *stats)
{
	int err = move_whole(link, path, source, sink, stats);

	return err == -EMSGSIZE ? move_slices(link, path, source, sink, stats) : err;
}

static int read_slice(struct move *m, u32 rkey, u64 addr)
{
	struct ib_rdma_wr wr = {};
	int err;

	err = prep_read(m, &wr) ?: link_rdma(m->link, LINK_FAR, &wr, IB_WR_RDMA_READ, rkey, addr);
	if (err)
		return err;
	count(m, 0, wr.wr.num_sge);
	return fragbuf_received(m->sink.buf, m->len);
}

static int write_slice(struct move *m, u32 rkey, u64 addr)
{
	struct ib_rdma_wr wr = {};
	int err;

	err = prep_source(m, &wr.wr) ?:
	      link_rdma(m->link, LINK_FAR, &wr, IB_WR_RDMA_WRITE, rkey, addr);
	if (!err)
		count(m, wr.wr.num_sge, 0);
	return err;
}

static int move_seg(struct link *link, enum transfer_path path, struct fragbuf *buf, size_t offset,
		    const struct fragbuf_seg *seg, struct transfer_stats *stats)
{
	size_t done, len;
	int err = 0;

	for (done = 0; !err && done < seg->len; done += len) {
		struct move m = { .link = link, .stats = stats };
		struct end *end = path == PATH_IO_READ ? &m.sink : &m.source;

		len = min_t(size_t, seg->len - done, longest_piece(buf, offset + done));
		m.len = len;
		end->buf = fragbuf_slice(buf, offset + done, len, GFP_KERNEL);
		if (IS_ERR(end->buf))
			return PTR_ERR(end->buf);
		err = path == PATH_IO_READ ? read_slice(&m, seg->rkey, seg->addr + done) :
					     write_slice(&m, seg->rkey, seg->addr + done);
		fragbuf_sent(end->buf);
		fragbuf_deregister(end->mr);
		fragbuf_free(end->buf);
	}
	return err;
}

int transfer_segs(struct link *link, enum transfer_path path, struct fragbuf *buf,
		  const struct fragbuf_seg *segs, u32 nr, struct transfer_stats *stats)
{
	size_t len = 0;
	int err = 0;

	for (; !err && nr--; len += segs++->len)
		err = move_seg(link, path, buf, len, segs, stats);
	return err ?: path == PATH_IO_READ ? fragbuf_set_len(buf, len) : 0;
}

/* A post that fails may have queued some of the chain, but never completes @last. */
static int post_chain(struct link *link, struct ib_send_wr *first, struct link_op *last)
{
	if (IS_ERR(first))
		return PTR_ERR(first);
	if (link->broken || ib_post_send(link->qp[LINK_NEAR], first, NULL)) {
		link_break(link);
		return -EIO;
	}
	return link_op_wait(link, last);
}

int transfer_request(struct link *link, struct fragbuf_io *io)
{
	struct link_op sent, received;
	struct ib_recv_wr recv = { .wr_cqe = link_op_init(&received) };
	struct ib_send_wr send = {
		.wr_cqe		= link_op_init(&sent),
		.opcode		= IB_WR_SEND,
		.send_flags	= IB_SEND_SIGNALED,
	};
	int err = -EIO;

	if (!link->broken && !ib_post_recv(link->qp[LINK_FAR], &recv, NULL))
		err = post_chain(link, fragbuf_io_prep_reg(io, &send), &sent) ?:
		      link_op_wait(link, &received);
	if (err)
		link_break(link);
	return err;
}

int transfer_reply(struct link *link, u32 rkey, struct ib_wc *wc)
{
	struct ib_send_wr send = {
		.opcode			= rkey ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
		.ex.invalidate_rkey	= rkey,
	};
	struct ib_recv_wr recv = {};

	return link_send(link, LINK_FAR, &send, &recv, wc);
}

int transfer_finish(struct link *link, struct fragbuf_io *io)
{
	struct ib_send_wr *first;
	struct link_op op;

	first = fragbuf_io_prep_inv(io, NULL, fragbuf_io_wr_id(link_op_init(&op)));
	if (!first)
		return fragbuf_io_finish(io, NULL);
	return post_chain(link, first, &op) ?: fragbuf_io_finish(io, &op.wc);
}

static ssize_t run_request(struct link *link, enum transfer_path path, struct fragbuf_io *io,
			   struct fragbuf_mr_pool *mrs, struct fragbuf *buf,
			   struct transfer_stats *stats)
{
	int access = path == PATH_IO_READ ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE;
	struct fragbuf_seg segs[TRANSFER_SEGS];
	u32 nr = ARRAY_SIZE(segs);
	struct ib_wc wc;
	ssize_t len;
	int err;

	len = fragbuf_io_register(io, mrs, access, segs, &nr, GFP_KERNEL);
	if (len < 0)
		return len;
	stats->registrations += nr;

	err = transfer_request(link, io) ?: transfer_segs(link, path, buf, segs, nr, stats) ?:
	      transfer_reply(link, segs[0].rkey, &wc);
	if (err)
		return err;
	fragbuf_io_invalidated_by(io, &wc);
	return transfer_finish(link, io) ?: len;
}

static ssize_t give_up(struct link *link, struct fragbuf_io *io, int err)
{
	link_break(link);
	return fragbuf_io_abort(io) ?: err;
}

ssize_t transfer_mapped(struct link *link, enum transfer_path path, struct fragbuf_io *io,
			struct fragbuf_mr_pool *mrs, struct fragbuf *buf,
			struct transfer_stats *stats)
{
	ssize_t len = run_request(link, path, io, mrs, buf, stats);

	return len < 0 ? give_up(link, io, len) : len;
}

ssize_t transfer_io(struct link *link, enum transfer_path path, struct fragbuf_io *io,
		    struct fragbuf_mr_pool *mrs, struct fragbuf *buf, struct transfer_stats *stats)
{
	int err = fragbuf_io_map(io, path == PATH_IO_READ ? DMA_TO_DEVICE : DMA_FROM_DEVICE);

	return err ? give_up(link, io, err) : transfer_mapped(link, path, io, mrs, buf, stats);
}
