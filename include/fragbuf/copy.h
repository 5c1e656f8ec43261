/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_COPY_H
#define _FRAGBUF_COPY_H

#include <linux/types.h>
#include <linux/uio.h>
#include <fragbuf/abi.h>

struct fragbuf;

/**
 * DOC: Access by the CPU
 *
 * Every function here returns -EBUSY while the device owns the buffer. Those that
 * write also return -EBUSY while the buffer has a slice, -EINVAL for a
 * %DMA_FROM_DEVICE buffer, and -EPERM for a wrapped source and its slices.
 */

/**
 * fragbuf_fill() - replace the message
 * @buf: the buffer
 * @from: a source iterator of any type, which is advanced
 *
 * Copies what fits, after undoing any fragbuf_push().
 *
 * Context: Any context; sleeps only if @from can fault.
 * Return: The bytes copied; -EINVAL if @from is no source; or -EFAULT, with
 * @from where it was and an empty message.
 */
ssize_t fragbuf_fill(struct fragbuf *buf, struct iov_iter *from);

/**
 * fragbuf_append_max() - add to the message, from an iterator that may hold more
 * @buf: the buffer
 * @from: a source iterator of any type, which is advanced
 * @max_len: the most to copy
 *
 * Context: Any context; sleeps only if @from can fault.
 * Return: As fragbuf_fill(), but a fault leaves the message as it was.
 */
ssize_t fragbuf_append_max(struct fragbuf *buf, struct iov_iter *from, size_t max_len);

/**
 * fragbuf_append() - add to the message
 * @buf: the buffer
 * @from: a source iterator of any type, which is advanced
 *
 * Context: Any context; sleeps only if @from can fault.
 * Return: As fragbuf_append_max().
 */
static inline ssize_t fragbuf_append(struct fragbuf *buf, struct iov_iter *from)
{
	return fragbuf_append_max(buf, from, SIZE_MAX);
}

/**
 * fragbuf_drain() - copy out of the message, leaving it in place
 * @buf: the buffer
 * @offset: where in the message to start
 * @to: a destination iterator of any type, which is advanced
 *
 * Context: Any context; sleeps only if @to can fault or is a pipe.
 * Return: The bytes copied, which is what fits in @to, and 0 at the message's
 * end; -EINVAL past it, or if @to is no destination; or -EFAULT, with @to where
 * it was.
 */
ssize_t fragbuf_drain(struct fragbuf *buf, size_t offset, struct iov_iter *to);

/**
 * fragbuf_write() - copy kernel memory in, all of it or nothing
 * @buf: the buffer
 * @offset: where in the capacity to put it
 * @src: the bytes
 * @len: how many
 *
 * The message grows to hold them, as by fragbuf_set_len().
 *
 * Context: Any context.
 * Return: 0, or -EMSGSIZE if they end past the capacity.
 */
int fragbuf_write(struct fragbuf *buf, size_t offset, const void *src, size_t len);

/**
 * fragbuf_read() - copy out to kernel memory, all of it or nothing
 * @buf: the buffer
 * @offset: where in the message to start
 * @dst: where to put the bytes
 * @len: how many
 *
 * Context: Any context.
 * Return: 0, or -EINVAL if they end past the message.
 */
int fragbuf_read(struct fragbuf *buf, size_t offset, void *dst, size_t len);

/**
 * fragbuf_peek() - find part of the message, to parse it in place
 * @buf: the buffer
 * @offset: where in the message it starts
 * @len: its length, at least 1
 *
 * A peer with a valid rkey can change the bytes between two reads of them.
 *
 * Context: Any context.
 * Return: A pointer that is good until the next hand-over or resize; -EINVAL if
 * the part ends past the message; -ERANGE if it is not within one fragment, in
 * which case use fragbuf_read().
 */
const void *fragbuf_peek(struct fragbuf *buf, size_t offset, size_t len);

/**
 * fragbuf_poke() - find part of the capacity, to write it in place
 * @buf: the buffer
 * @offset: where it starts
 * @len: its length, at least 1
 *
 * The message keeps its length; see fragbuf_set_len().
 *
 * Context: Any context.
 * Return: A pointer that is good until the next fill, reset, hand-over, slice or
 * resize; -EINVAL if the part ends past the capacity; -ERANGE if it is not
 * within one fragment.
 */
void *fragbuf_poke(struct fragbuf *buf, size_t offset, size_t len);

/**
 * fragbuf_push() - make room for a header in front of the message
 * @buf: a buffer with headroom
 * @len: the header's length, at least 1
 *
 * The message does not move. It and the capacity grow by @len, and offsets
 * count from the header, until the next fragbuf_fill() or fragbuf_reset().
 *
 * Context: Any context.
 * Return: A pointer, as from fragbuf_poke(), to @len zeroes; -ENOSPC if less
 * headroom is left; -EINVAL if @len is 0.
 */
void *fragbuf_push(struct fragbuf *buf, size_t len);

/**
 * fragbuf_set_len() - cut or extend the message
 * @buf: a buffer of any direction
 * @len: the new length
 *
 * An extension holds what was written there in place, through slices, through an
 * rkey or by an earlier message of this user, and zeroes elsewhere.
 *
 * Context: Any context.
 * Return: 0; -EINVAL past the capacity; -EBUSY while it has a slice.
 */
int fragbuf_set_len(struct fragbuf *buf, size_t len);

/**
 * fragbuf_reset() - empty the message and undo any fragbuf_push()
 * @buf: a buffer of any direction
 *
 * Context: Any context.
 * Return: 0, or -EBUSY while it has a slice.
 */
int fragbuf_reset(struct fragbuf *buf);

#endif /* _FRAGBUF_COPY_H */
