/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_BUFFER_H
#define _FRAGBUF_BUFFER_H

#include <linux/bits.h>
#include <linux/dma-direction.h>
#include <linux/err.h>
#include <linux/gfp.h>
#include <linux/sizes.h>
#include <linux/types.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/abi.h>

struct fragbuf;
struct fragbuf_backing;

/* The start of a struct fragbuf, for the inline calls. */
struct __fragbuf_head {
	u32 len;
	u32 size;
	u32 nr_frags;
};

/**
 * DOC: Limits
 *
 * A buffer holds up to %FRAGBUF_MAX_SIZE bytes (1 GiB) in up to %FRAGBUF_MAX_FRAGS
 * fragments (262,144). Freeing one of more than %FRAGBUF_ATOMIC_FRAGS fragments
 * (4,096) may sleep.
 */
#define FRAGBUF_MAX_SIZE	SZ_1G
#define FRAGBUF_MAX_FRAGS	262144
#define FRAGBUF_ATOMIC_FRAGS	4096

/**
 * enum fragbuf_flags - options of &struct fragbuf_attr
 * @FRAGBUF_TRUSTED_PEER: zero nothing, so a peer may see stale kernel memory
 * @FRAGBUF_ON_NODE: allocate on the given node, not on the device's
 */
enum fragbuf_flags {
	FRAGBUF_TRUSTED_PEER	= BIT(0),
	FRAGBUF_ON_NODE		= BIT(1),
};

/**
 * struct fragbuf_attr - what to allocate; a zero field means the default
 * @size: the exact capacity. The last fragment may be shorter than the others.
 * @frag_size: the exact length of a fragment. With 0, fragbuf takes the longest
 *	that need no reclaim, and lays them out so that one MR can hold them.
 * @dir: the way that data will flow
 * @max_sge: the QP's limit, which the fragments must not outnumber; 0 for any
 * @flags: &enum fragbuf_flags
 * @node: with %FRAGBUF_ON_NODE, the preferred NUMA node
 * @align: a power of two up to %PAGE_SIZE
 * @align_offset: the data starts this far past a multiple of @align, in both
 *	CPU and DMA addresses
 * @headroom: the least room in front of the data, for fragbuf_push(). It is
 *	part of the first fragment, as is the padding for @align, and not of
 *	@size.
 * @backing: where the memory comes from; kmalloc by default
 */
struct fragbuf_attr {
	size_t size;
	size_t frag_size;
	enum dma_data_direction dir;
	u32 max_sge;
	u32 flags;
	int node;
	u32 align;
	u32 align_offset;
	u32 headroom;
	struct fragbuf_backing *backing;
};

/**
 * enum fragbuf_limit - the limit that a &struct fragbuf_attr breaks
 * @FRAGBUF_LIMIT_NONE: nothing
 * @FRAGBUF_LIMIT_ATTR: a field is invalid (-EINVAL)
 * @FRAGBUF_LIMIT_SIZE: more than %FRAGBUF_MAX_SIZE bytes (-E2BIG)
 * @FRAGBUF_LIMIT_FRAGS: more than %FRAGBUF_MAX_FRAGS fragments (-E2BIG)
 * @FRAGBUF_LIMIT_FRAG_SIZE: a fragment is longer than the device can map or
 *	kmalloc can give (-EINVAL)
 * @FRAGBUF_LIMIT_MAX_SGE: more fragments than the set's own max_sge (-EMSGSIZE)
 * @FRAGBUF_LIMIT_DEVICE_SGE: it may have more fragments than the device has SGEs.
 *	Such a buffer can be allocated, and is posted through a registration or
 *	slices. A max_sge within the device's limit rules this out.
 */
enum fragbuf_limit {
	FRAGBUF_LIMIT_NONE,
	FRAGBUF_LIMIT_ATTR,
	FRAGBUF_LIMIT_SIZE,
	FRAGBUF_LIMIT_FRAGS,
	FRAGBUF_LIMIT_FRAG_SIZE,
	FRAGBUF_LIMIT_MAX_SGE,
	FRAGBUF_LIMIT_DEVICE_SGE,
};

/**
 * struct fragbuf_geometry - the answer of fragbuf_query()
 * @frag_size: the fragment length that is tried first
 * @min_sge: the SGEs of a full buffer when that length can be had
 * @max_sge: its SGEs when memory is at its most fragmented; size the QP by this
 * @limit: the first limit that is broken. The other fields are 0 if that
 *	comes before %FRAGBUF_LIMIT_FRAGS.
 */
struct fragbuf_geometry {
	u32 frag_size;
	u32 min_sge;
	u32 max_sge;
	enum fragbuf_limit limit;
};

/**
 * fragbuf_query() - ask how many SGEs a buffer would need
 * @dev: the device
 * @attr: the buffer
 * @geo: receives the answer, also on failure
 *
 * Context: Any context.
 * Return: 0, or the error with which fragbuf_alloc() would refuse @attr.
 */
int fragbuf_query(struct ib_device *dev, const struct fragbuf_attr *attr,
		  struct fragbuf_geometry *geo);

/**
 * fragbuf_limit_text() - put a limit into words
 * @limit: from fragbuf_query()
 *
 * Context: Any context.
 * Return: A constant string for a log message.
 */
const char *fragbuf_limit_text(enum fragbuf_limit limit);

/**
 * fragbuf_alloc() - allocate and map a buffer
 * @pd: the protection domain, which must outlive the buffer
 * @attr: what to allocate
 * @gfp: for every allocation on the way. Zone modifiers and %__GFP_NOFAIL are
 *	ignored.
 *
 * If @gfp allows blocking, a buffer of more than 4 MiB is zeroed now, so that
 * no later call has to do that in an interrupt.
 *
 * Context: Any context that @gfp allows.
 * Return: An empty buffer that the CPU owns; -ENOMEM if memory or DMA address
 * space ran out; -ENODEV if the device has gone; or an error of
 * &enum fragbuf_limit.
 */
struct fragbuf *fragbuf_alloc(struct ib_pd *pd, const struct fragbuf_attr *attr, gfp_t gfp);

/**
 * fragbuf_free() - give up a buffer of any kind
 * @buf: the buffer, %NULL or an error pointer
 *
 * No posted work request may still refer to the buffer. Its memory is freed or
 * recycled once its last slice is freed and its last MR is deregistered.
 * A second free of a buffer that is idle in its pool or arena is logged and
 * ignored.
 *
 * Context: Any context; may sleep above %FRAGBUF_ATOMIC_FRAGS fragments.
 */
void fragbuf_free(struct fragbuf *buf);

/**
 * fragbuf_free_sync() - like fragbuf_free(), leaving nothing for later
 * @buf: the buffer, %NULL or an error pointer
 *
 * Wrapped user pages are dirtied and unpinned by the time that this returns,
 * unless a slice or a registration still holds them.
 *
 * Context: May sleep, and may lock wrapped pages.
 */
void fragbuf_free_sync(struct fragbuf *buf);

/**
 * fragbuf_resize() - change a buffer's capacity
 * @buf: from fragbuf_alloc() or a pool
 * @size: the new capacity
 * @gfp: as for fragbuf_alloc()
 *
 * The message is copied to new memory, cut if it does not fit. A header from
 * fragbuf_push() becomes plain data, with fresh headroom before it. A pool gets
 * its memory back, and @buf no longer belongs to it.
 *
 * Context: Any context that @gfp and fragbuf_free() allow.
 * Return: 0; -EBUSY if the device owns it or it has a slice or registration;
 * -EOPNOTSUPP for a wrap, slice or slot; or an error of fragbuf_alloc().
 */
int fragbuf_resize(struct fragbuf *buf, size_t size, gfp_t gfp);

/**
 * fragbuf_size() - a buffer's capacity
 * @buf: the buffer
 *
 * Context: Any context.
 * Return: Bytes, counting any that fragbuf_push() has added.
 */
static inline size_t fragbuf_size(const struct fragbuf *buf)
{
	return ((const struct __fragbuf_head *)buf)->size;
}

/**
 * fragbuf_len() - the length of the message in a buffer
 * @buf: the buffer
 *
 * Context: Any context.
 * Return: Bytes.
 */
static inline size_t fragbuf_len(const struct fragbuf *buf)
{
	return ((const struct __fragbuf_head *)buf)->len;
}

/**
 * fragbuf_nr_frags() - count a buffer's fragments
 * @buf: the buffer
 *
 * Context: Any context.
 * Return: The SGEs that its whole capacity takes.
 */
static inline u32 fragbuf_nr_frags(const struct fragbuf *buf)
{
	return ((const struct __fragbuf_head *)buf)->nr_frags;
}

/**
 * fragbuf_contig_len() - count the bytes that are contiguous from an offset on
 * @buf: the buffer
 * @offset: a place in its capacity
 *
 * Context: Any context.
 * Return: The bytes from @offset to the end of its fragment; 0 past the end.
 */
size_t fragbuf_contig_len(const struct fragbuf *buf, size_t offset);

/**
 * fragbuf_dma_addr() - the DMA address of a byte, such as for a PD's global rkey
 * @buf: the buffer
 * @offset: a place in its capacity
 * @addr: receives the address, which is good for fragbuf_contig_len() bytes
 *
 * A peer may use the address from fragbuf_prep_remote() until the buffer is taken
 * back. The peer learns a physical address, or with virtual DMA a kernel pointer.
 *
 * Context: Any context.
 * Return: 0, or -EINVAL past the end.
 */
int __must_check fragbuf_dma_addr(const struct fragbuf *buf, size_t offset, u64 *addr);

#endif /* _FRAGBUF_BUFFER_H */
