/* SPDX-License-Identifier: GPL-2.0 */
/* The other end of a connection, as a test plays it. */
#ifndef FRAGBUF_TEST_PEER_H
#define FRAGBUF_TEST_PEER_H

#include <rdma/ib_verbs.h>

/* The most that a peer moves at once. */
#define PEER_MAX_LEN	SZ_1M

struct peer;

/**
 * struct peer_ops - each waits for the result; -EIO means that the device refused
 * @post: run our %IB_WR_REG_MR or %IB_WR_LOCAL_INV
 * @take: receive our SEND into @data; returns its length
 * @give: send to our RECV, with an invalidation unless @rkey is 0
 * @serve: let our RDMA READ fetch @data
 * @access: RDMA WRITE or READ through our key
 * @close: free the peer
 */
struct peer_ops {
	int (*post)(struct peer *peer, struct ib_send_wr *wr);
	ssize_t (*take)(struct peer *peer, struct ib_send_wr *wr, void *data);
	int (*give)(struct peer *peer, struct ib_recv_wr *wr, const void *data, size_t len,
		    u32 rkey, struct ib_wc *wc);
	int (*serve)(struct peer *peer, struct ib_rdma_wr *wr, const void *data, size_t len);
	int (*access)(struct peer *peer, u32 rkey, u64 iova, void *data, size_t len, bool write);
	void (*close)(struct peer *peer);
};

struct peer {
	const struct peer_ops *ops;
	struct ib_pd *pd;
};

/* Over a real QP pair. */
struct peer *wire_peer_open(struct ib_pd *pd);
/* On the test adapter, by DMA address. */
struct peer *adapter_peer_open(struct ib_pd *pd);
/* Runs a chain in the order that the hardware may. Returns what its SEND has put into @data. */
ssize_t adapter_post_chain(struct peer *peer, struct ib_send_wr *wr, void *data);

#endif /* FRAGBUF_TEST_PEER_H */
