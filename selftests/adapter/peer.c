// SPDX-License-Identifier: GPL-2.0
/* The test adapter's engine. It reaches memory by DMA address alone, and checks every key. */
#include "adapter.h"
#include "peer.h"

static const struct adapter_profile *profile_of(struct peer *peer)
{
	return to_adapter(peer->pd->device)->profile;
}

static struct adapter_mr *find_mr(struct peer *peer, u32 key)
{
	struct adapter_mr *mr = xa_load(&to_adapter(peer->pd->device)->mrs, key >> 8);

	return mr && mr->ib.pd == peer->pd ? mr : NULL;
}

/* @key is in the form of an rkey. */
static int move_by_key(struct peer *peer, u32 key, bool local, int access, u64 addr, void *data,
		       size_t len, bool write)
{
	struct adapter *adapter = to_adapter(peer->pd->device);
	struct adapter_mr *mr = find_mr(peer, key);
	const struct adapter_run *run;
	u64 base, skip;

	if (!mr || mr->key != key)
		return -EIO;
	if (mr->is_dma)
		return access & ~IB_ACCESS_LOCAL_WRITE ||
		       adapter_reach(adapter, addr, data, len, write) ? -EIO : 0;

	base = local && adapter->profile->lkey_keeps_mapped_iova ? mr->mapped_iova : mr->iova;
	if (!mr->valid || mr->wrong_pages || (mr->access & access) != access || addr < base ||
	    addr - base > mr->length || len > mr->length - (addr - base))
		return -EIO;

	skip = addr - base;
	if (mr->page_size)
		skip += base & (mr->page_size - 1);
	for (run = mr->runs; len && run < mr->runs + mr->used; run++) {
		u32 run_len = mr->page_size ?: run->len;
		size_t part = skip < run_len ? min_t(size_t, len, run_len - skip) : 0;

		if (part && adapter_reach(adapter, run->dma + skip, data, part, write))
			return -EIO;
		skip -= min_t(u64, skip, run_len);
		data += part;
		len -= part;
	}
	return len ? -EIO : 0;
}

/* Moves at most @len bytes through a list, and returns how many. */
static ssize_t move_by_list(struct peer *peer, const struct ib_sge *sge, u32 count, u32 max_sge,
			    int access, void *data, size_t len)
{
	u32 lkey_bit = profile_of(peer)->distinct_lkey ? ADAPTER_LKEY_BIT : 0;
	size_t done = 0;

	if (count > max_sge)
		return -EIO;
	for (; count--; sge++) {
		size_t part = min_t(size_t, sge->length, len - done);

		if (!sge->length || move_by_key(peer, sge->lkey ^ lkey_bit, true, access, sge->addr,
						data + done, part, access))
			return -EIO;
		done += part;
	}
	return done;
}

static int invalidate(struct peer *peer, u32 key)
{
	struct adapter_mr *mr = find_mr(peer, key);

	if (!mr || mr->is_dma || mr->key != key)
		return -EIO;
	mr->valid = false;
	return 0;
}

/* No driver refuses a size. The hardware just walks the list in steps of another. */
static u32 programmed_page_size(const struct adapter_profile *profile, const struct ib_mr *mr)
{
	if (mr->type == IB_MR_TYPE_SG_GAPS)
		return 0;
	return profile->fixed_page_size ?: mr->page_size & profile->page_sizes ?: SZ_4K;
}

static int register_mr(struct peer *peer, const struct ib_reg_wr *reg)
{
	const struct adapter_profile *profile = profile_of(peer);
	struct adapter_mr *mr = find_mr(peer, reg->key);

	if (!mr || &mr->ib != reg->mr || mr->valid ||
	    ((reg->access & IB_ACCESS_REMOTE_WRITE) && !(reg->access & IB_ACCESS_LOCAL_WRITE)) ||
	    ((reg->access & IB_ACCESS_RELAXED_ORDERING) && profile->no_relaxed_ordering))
		return -EIO;
	if (mr->ib.type == IB_MR_TYPE_SG_GAPS && ALIGN(mr->used, 4) > U16_MAX)
		return -EIO;

	mr->wrong_pages = mr->swapped ||
			  (profile->sound_mr_pages && mr->max_runs > profile->sound_mr_pages);
	if (profile->offset_from_iova && mr->ib.iova - mr->runs[0].dma >= mr->ib.page_size)
		mr->wrong_pages = true;
	if (profile->swaps_list_above && mr->used > profile->swaps_list_above)
		mr->swapped = !mr->swapped;

	mr->access &= profile->sticky_atomic ? IB_ACCESS_REMOTE_ATOMIC : 0;
	mr->access |= reg->access;
	mr->key = reg->key;
	mr->iova = mr->ib.iova;
	mr->length = mr->ib.length;
	mr->page_size = programmed_page_size(profile, &mr->ib);
	mr->valid = true;
	return 0;
}

static int adapter_post(struct peer *peer, struct ib_send_wr *wr)
{
	if (wr->opcode == IB_WR_REG_MR)
		return register_mr(peer, reg_wr(wr));
	if (wr->opcode == IB_WR_LOCAL_INV && !profile_of(peer)->no_local_inv)
		return invalidate(peer, wr->ex.invalidate_rkey);
	return -EIO;
}

static ssize_t adapter_take(struct peer *peer, struct ib_send_wr *wr, void *data)
{
	return move_by_list(peer, wr->sg_list, wr->num_sge, profile_of(peer)->max_sge, 0, data,
			    PEER_MAX_LEN);
}

ssize_t adapter_post_chain(struct peer *peer, struct ib_send_wr *wr, void *data)
{
	ssize_t len = 0;

	for (; wr && len >= 0; wr = wr->next) {
		struct ib_send_wr *send = wr;

		if (wr->opcode != IB_WR_SEND) {
			len = adapter_post(peer, wr) ?: len;
			continue;
		}
		while (len >= 0 && profile_of(peer)->inv_overtakes && wr->next &&
		       wr->next->opcode == IB_WR_LOCAL_INV) {
			wr = wr->next;
			len = adapter_post(peer, wr);
		}
		if (len >= 0)
			len = adapter_take(peer, send, data);
	}
	return len;
}

static int adapter_give(struct peer *peer, struct ib_recv_wr *wr, const void *data, size_t len,
			u32 rkey, struct ib_wc *wc)
{
	if (move_by_list(peer, wr->sg_list, wr->num_sge, profile_of(peer)->max_recv_sge,
			 IB_ACCESS_LOCAL_WRITE, (void *)data, len) != len)
		return -EIO;
	*wc = (struct ib_wc){
		.opcode			= IB_WC_RECV,
		.byte_len		= len,
		.wc_flags		= rkey ? IB_WC_WITH_INVALIDATE : 0,
		.ex.invalidate_rkey	= rkey,
	};
	return rkey ? invalidate(peer, rkey) : 0;
}

static int adapter_serve(struct peer *peer, struct ib_rdma_wr *wr, const void *data, size_t len)
{
	const struct adapter_profile *profile = profile_of(peer);
	int access = profile->iwarp ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_LOCAL_WRITE;

	return move_by_list(peer, wr->wr.sg_list, wr->wr.num_sge, profile->max_sge_rd, access,
			    (void *)data, len) == len ? 0 : -EIO;
}

static int adapter_access(struct peer *peer, u32 rkey, u64 iova, void *data, size_t len, bool write)
{
	int access = write ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_READ;

	return move_by_key(peer, rkey, false, access, iova, data, len, write);
}

static void adapter_close(struct peer *peer)
{
	kfree(peer);
}

static const struct peer_ops adapter_peer_ops = {
	.post	= adapter_post,
	.take	= adapter_take,
	.give	= adapter_give,
	.serve	= adapter_serve,
	.access	= adapter_access,
	.close	= adapter_close,
};

struct peer *adapter_peer_open(struct ib_pd *pd)
{
	struct peer *peer = kmalloc(sizeof(*peer), GFP_KERNEL);

	if (!peer)
		return ERR_PTR(-ENOMEM);
	*peer = (struct peer){ .ops = &adapter_peer_ops, .pd = pd };
	return peer;
}
