/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_DEVICE_H
#define _FRAGBUF_DEVICE_H

#include <linux/types.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/abi.h>

/**
 * struct fragbuf_device_limits - the answer of fragbuf_query_device()
 * @max_mr_len: the most that one MR holds from a page boundary on, and so the
 *	largest max_len of an MR pool; behind a bounce buffer, one with
 *	%FRAGBUF_MR_POOL_GAPS may allow only half. It can be less than the driver
 *	claims, and is 0 without fast registration.
 * @local_inv: the driver can post %IB_WR_LOCAL_INV. If not, an rkey stays valid
 *	until the peer invalidates it or its MR is destroyed.
 * @atomic_mr_get: fragbuf_mr_pool_get() and fragbuf_io_register() work with a
 *	gfp that forbids blocking. If not, the driver sleeps to map an MR, and
 *	such calls return -EOPNOTSUPP.
 */
struct fragbuf_device_limits {
	size_t max_mr_len;
	bool local_inv;
	bool atomic_mr_get;
};

/**
 * fragbuf_query_device() - ask what a device's attributes do not tell
 * @dev: the device
 * @limits: receives the answer
 *
 * Context: Any context.
 */
void fragbuf_query_device(struct ib_device *dev, struct fragbuf_device_limits *limits);

#endif /* _FRAGBUF_DEVICE_H */
