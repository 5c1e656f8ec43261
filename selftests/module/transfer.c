// SPDX-License-Identifier: GPL-2.0
/* Moves one buffer's message into another, over a link. */
#include "link.h"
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
	struct fragbuf_mr *mr = fragbuf_register(end->buf, 0, m->len, access, GFP_KERNEL);

	if (IS_ERR(mr))
		return PTR_ERR(mr);
	end->mr = mr;
	m->stats->registrations++;
	return fragbuf_mr_prep_reg(mr, &wr) ?: link_post(m->link, LINK_NEAR, &wr.wr);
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

static int by_read(struct move *m)
{
	int access = fragbuf_read_access(m->sink.buf, m->len);
	struct ib_rdma_wr wr = {};
	int err;

	if (access)
		err = register_end(m, &m->sink, access) ?:
		      fragbuf_mr_prep_read(m->sink.mr, m->len, &wr);
	else
		err = fragbuf_prep_read(m->sink.buf, m->len, &wr);
	err = err ?: register_end(m, &m->source, IB_ACCESS_REMOTE_READ) ?:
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
