/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_MR_H
#define _FRAGBUF_MR_H

#include <linux/types.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/abi.h>

struct fragbuf;
struct fragbuf_mr;

/* The start of a struct fragbuf_mr, for the inline calls. */
static inline const struct ib_mr *__fragbuf_ib_mr(const struct fragbuf_mr *mr)
{
	return *(struct ib_mr *const *)mr;
}

struct fragbuf_mr *__fragbuf_register(struct fragbuf *buf, size_t offset, size_t len, int access,
				      gfp_t gfp, const char *module);

/**
 * fragbuf_register() - make a fast registration of a range of the capacity
 * @buf: the buffer, which may have other registrations
 * @offset: where the range starts
 * @len: its length, at least 1
 * @access: any of %IB_ACCESS_LOCAL_WRITE, %IB_ACCESS_REMOTE_READ,
 *	%IB_ACCESS_REMOTE_WRITE, %IB_ACCESS_REMOTE_ATOMIC and
 *	%IB_ACCESS_RELAXED_ORDERING, which is left to the driver. Remote writes
 *	bring local ones with them.
 * @gfp: must allow blocking; also binds the driver's allocations
 *
 * The MR is valid once the request from fragbuf_mr_prep_reg() has run. With remote
 * access, whatever the user has not written to the range is now zero.
 *
 * Context: May sleep.
 * Return: The registration; -EINVAL for a bad range or @gfp, or an access that
 * the direction forbids; -EMSGSIZE if @len exceeds fragbuf_reg_max_len();
 * -EOPNOTSUPP if the device has no fast registration; -EBUSY if the range
 * needs clearing while the device owns the buffer; -EIO if the driver mapped
 * less than the range; -ENOMEM; or the driver's error.
 */
static inline struct fragbuf_mr *fragbuf_register(struct fragbuf *buf, size_t offset, size_t len,
						  int access, gfp_t gfp)
{
	return __fragbuf_register(buf, offset, len, access, gfp, KBUILD_MODNAME);
}

/**
 * fragbuf_deregister() - destroy a registration, in any state
 * @mr: the registration, %NULL or an error pointer. If it is from a pool, the
 *	pool replaces it.
 *
 * Its %IB_WR_REG_MR must not be queued any more, nor that request's completion.
 *
 * Context: May sleep.
 * Return: 0 once the MR is destroyed; or the error of a driver that will not destroy
 * the MR, which is then stuck. @mr is gone either way.
 */
int fragbuf_deregister(struct fragbuf_mr *mr);

/**
 * fragbuf_try_deregister() - like fragbuf_deregister(), but a refusal changes nothing
 * @mr: the registration, %NULL or an error pointer
 *
 * Context: May sleep.
 * Return: 0 once the MR is destroyed; or the driver's error, and @mr is then still
 * the caller's.
 */
int __must_check fragbuf_try_deregister(struct fragbuf_mr *mr);

/**
 * fragbuf_reg_max_len() - the longest range that registers
 * @buf: the buffer
 * @offset: where the range starts
 *
 * It ends with the capacity, at the device's page limit, or at the first gap
 * between fragments that the device cannot bridge.
 *
 * Context: Any context.
 * Return: Bytes; 0 past the end, or if the device has no fast registration.
 */
size_t fragbuf_reg_max_len(const struct fragbuf *buf, size_t offset);

/**
 * fragbuf_mr_rkey() - the key that a peer uses
 * @mr: the registration
 *
 * Context: Any context.
 * Return: The rkey, which is known before anything is posted.
 */
static inline u32 fragbuf_mr_rkey(const struct fragbuf_mr *mr)
{
	return __fragbuf_ib_mr(mr)->rkey;
}

/**
 * fragbuf_mr_lkey() - the key that this side's own SGEs use
 * @mr: the registration
 *
 * Context: Any context.
 * Return: The lkey.
 */
static inline u32 fragbuf_mr_lkey(const struct fragbuf_mr *mr)
{
	return __fragbuf_ib_mr(mr)->lkey;
}

/**
 * fragbuf_mr_iova() - the address of the range's first byte
 * @mr: the registration
 *
 * With remote access, it reveals no more of the memory's own address than the offset
 * within one of the MR's pages, which are at most 2 MiB. It changes with each rkey, so
 * that an old address and rkey are refused for 2^30 uses of the MR and its replacements.
 * ocrdma is the exception to both: its driver takes only the DMA address.
 *
 * Context: Any context.
 * Return: The address, which is known before anything is posted.
 */
static inline u64 fragbuf_mr_iova(const struct fragbuf_mr *mr)
{
	return __fragbuf_ib_mr(mr)->iova;
}

/**
 * fragbuf_mr_iova_of() - the address of a slice or slot within a range
 * @mr: the registration
 * @part: its buffer, or a slice or slot that comes from it
 * @iova: receives the address of @part's first byte
 *
 * Context: Any context.
 * Return: 0, or -EINVAL unless all of @part lies in the range.
 */
int fragbuf_mr_iova_of(const struct fragbuf_mr *mr, const struct fragbuf *part, u64 *iova);

/**
 * fragbuf_mr_prep_reg() - fill in the %IB_WR_REG_MR that makes the MR valid
 * @mr: the registration, which must not be valid when the request runs
 * @wr: the work request; next, wr_cqe and send_flags are left alone
 *
 * Ignores who owns the buffer, and may be repeated. Call it anew for each post,
 * once the last %IB_WR_REG_MR has run: some drivers use up the page list.
 *
 * Context: Any context.
 * Return: 0, or the error of a driver that fails to write that list again.
 */
int fragbuf_mr_prep_reg(struct fragbuf_mr *mr, struct ib_reg_wr *wr);

/**
 * fragbuf_mr_prep_inv() - fill in the %IB_WR_LOCAL_INV that invalidates the MR
 * @mr: the registration
 * @wr: as for fragbuf_mr_prep_reg()
 *
 * On some adapters it overtakes this side's own SEND, WRITE or READ through the
 * MR, fenced or not, so wait for that completion before posting it.
 *
 * The MR counts as valid until fragbuf_mr_invalidated_by() has seen the completion.
 *
 * Context: Any context.
 * Return: 0.
 */
int fragbuf_mr_prep_inv(struct fragbuf_mr *mr, struct ib_send_wr *wr);

/**
 * fragbuf_mr_invalidated_by() - note a completion that may have invalidated the MR
 * @mr: the registration
 * @wc: the completion of the RECV that answers the request; or that of the last
 *	%IB_WR_LOCAL_INV prepared for @mr, or of another one behind it on the same QP
 *
 * Pass both, if there are both. On hfi1 and qib a LOCAL_INV does not stop a WRITE
 * that has begun, so there it ends an MR's remote access only after a reply.
 *
 * Context: Any context.
 * Return: True if that message or that LOCAL_INV invalidated @mr.
 */
bool fragbuf_mr_invalidated_by(const struct fragbuf_mr *mr, const struct ib_wc *wc);

/**
 * fragbuf_mr_rearm() - choose a new rkey and a new address for the same range
 * @mr: a registration whose old rkey has been invalidated
 *
 * Follow it with fragbuf_mr_prep_reg(), and tell the peer fragbuf_mr_iova() again
 * along with fragbuf_mr_rkey(). An rkey repeats after 256 times, and an address
 * after 2^30.
 *
 * Context: Any context.
 */
void fragbuf_mr_rearm(struct fragbuf_mr *mr);

/**
 * fragbuf_mr_prep_send() - like fragbuf_prep_send(), as one SGE
 * @mr: a registration that covers its buffer's message
 * @wr: the work request, to be posted behind the %IB_WR_REG_MR
 *
 * Context: Any context.
 * Return: 0; -EMSGSIZE if the range misses part of the message; or a prep's
 * error.
 */
int fragbuf_mr_prep_send(struct fragbuf_mr *mr, struct ib_send_wr *wr);

/**
 * fragbuf_mr_prep_recv() - like fragbuf_prep_recv(), as one SGE
 * @mr: a registration with write access, from the start of its buffer
 * @wr: the work request, which takes as much as the range holds. The
 *	%IB_WR_REG_MR must have run before a message can arrive.
 *
 * Context: Any context.
 * Return: 0; -EINVAL for another kind of registration; or a prep's error.
 */
int fragbuf_mr_prep_recv(struct fragbuf_mr *mr, struct ib_recv_wr *wr);

/**
 * fragbuf_mr_prep_read() - like fragbuf_prep_read(), as one SGE
 * @mr: a registration from the start of its buffer, with the access from
 *	fragbuf_read_access()
 * @len: the length of the READ, at least 1
 * @wr: the work request, to be posted behind the %IB_WR_REG_MR
 *
 * Context: Any context.
 * Return: 0; -EMSGSIZE if the range is shorter; -EINVAL for another kind of
 * registration; or a prep's error.
 */
int fragbuf_mr_prep_read(struct fragbuf_mr *mr, size_t len, struct ib_rdma_wr *wr);

/**
 * fragbuf_mr_prep_remote() - like fragbuf_prep_remote(), for one range
 * @mr: the only registration that the peer will use
 *
 * Nothing past the range is cleared, unless fragbuf_received() claims it.
 *
 * Context: Any context.
 * Return: 0; -EINVAL without remote access; or -EBUSY.
 */
int fragbuf_mr_prep_remote(struct fragbuf_mr *mr);

#endif /* _FRAGBUF_MR_H */
