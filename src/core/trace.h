/* SPDX-License-Identifier: GPL-2.0 */
/* Tracepoints. */
#include "../compat/compat.h"
#include "event.h"

#undef TRACE_SYSTEM
#define TRACE_SYSTEM FRAGBUF_INSTANCE

#if !defined(FRAGBUF_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define FRAGBUF_TRACE_H

#include <linux/tracepoint.h>

DECLARE_EVENT_CLASS(fragbuf_life,
		    TP_PROTO(const void *buf, size_t size, u32 frags, int err),
		    TP_ARGS(buf, size, frags, err),
		    TP_STRUCT__entry(__field(const void *, buf)
				     __field(size_t, size)
				     __field(u32, frags)
				     __field(int, err)),
		    TP_fast_assign(__entry->buf = buf;
				   __entry->size = size;
				   __entry->frags = frags;
				   __entry->err = err;),
		    TP_printk("buf=%p size=%zu frags=%u err=%d",
			      __entry->buf, __entry->size, __entry->frags, __entry->err));

DEFINE_EVENT(fragbuf_life, fragbuf_alloc,
	     TP_PROTO(const void *buf, size_t size, u32 frags, int err),
	     TP_ARGS(buf, size, frags, err));

DEFINE_EVENT(fragbuf_life, fragbuf_wrap,
	     TP_PROTO(const void *buf, size_t size, u32 frags, int err),
	     TP_ARGS(buf, size, frags, err));

DEFINE_EVENT(fragbuf_life, fragbuf_unmap,
	     TP_PROTO(const void *buf, size_t size, u32 frags, int err),
	     TP_ARGS(buf, size, frags, err));

DECLARE_EVENT_CLASS(fragbuf_owner,
		    TP_PROTO(const void *buf, u32 len),
		    TP_ARGS(buf, len),
		    TP_STRUCT__entry(__field(const void *, buf)
				     __field(u32, len)),
		    TP_fast_assign(__entry->buf = buf;
				   __entry->len = len;),
		    TP_printk("buf=%p len=%u", __entry->buf, __entry->len));

DEFINE_EVENT(fragbuf_owner, fragbuf_to_device,
	     TP_PROTO(const void *buf, u32 len),
	     TP_ARGS(buf, len));

DEFINE_EVENT(fragbuf_owner, fragbuf_to_cpu,
	     TP_PROTO(const void *buf, u32 len),
	     TP_ARGS(buf, len));

DECLARE_EVENT_CLASS(fragbuf_key,
		    TP_PROTO(const struct fragbuf_mr_event *mr, int err),
		    TP_ARGS(mr, err),
		    TP_STRUCT__entry(__field(const void *, buf)
				     __field(const void *, io)
				     __field(u64, iova)
				     __field(size_t, len)
				     __field(u32, rkey)
				     __field(u32, page_size)
				     __field(int, access)
				     __field(int, err)
				     __array(char, device, FRAGBUF_NAME_LEN)
				     __array(char, pool, FRAGBUF_NAME_LEN)),
		    TP_fast_assign(__entry->buf = mr->buf;
				   __entry->io = mr->io;
				   __entry->iova = mr->iova;
				   __entry->len = mr->len;
				   __entry->rkey = mr->rkey;
				   __entry->page_size = mr->page_size;
				   __entry->access = mr->access;
				   __entry->err = err;
				   strscpy_pad(__entry->device, mr->device, FRAGBUF_NAME_LEN);
				   strscpy_pad(__entry->pool, mr->pool, FRAGBUF_NAME_LEN);),
		    TP_printk("buf=%p rkey=%#x len=%zu access=%#x err=%d io=%p iova=%#llx page_size=%u device=%s pool=%s",
			      __entry->buf, __entry->rkey, __entry->len, __entry->access,
			      __entry->err, __entry->io, __entry->iova, __entry->page_size,
			      __entry->device, __entry->pool));

DEFINE_EVENT(fragbuf_key, fragbuf_register,
	     TP_PROTO(const struct fragbuf_mr_event *mr, int err),
	     TP_ARGS(mr, err));

DEFINE_EVENT(fragbuf_key, fragbuf_key_live,
	     TP_PROTO(const struct fragbuf_mr_event *mr, int err),
	     TP_ARGS(mr, err));

DEFINE_EVENT(fragbuf_key, fragbuf_key_ending,
	     TP_PROTO(const struct fragbuf_mr_event *mr, int err),
	     TP_ARGS(mr, err));

DEFINE_EVENT(fragbuf_key, fragbuf_key_invalidated,
	     TP_PROTO(const struct fragbuf_mr_event *mr, int err),
	     TP_ARGS(mr, err));

DEFINE_EVENT(fragbuf_key, fragbuf_key_doomed,
	     TP_PROTO(const struct fragbuf_mr_event *mr, int err),
	     TP_ARGS(mr, err));

DEFINE_EVENT(fragbuf_key, fragbuf_deregister,
	     TP_PROTO(const struct fragbuf_mr_event *mr, int err),
	     TP_ARGS(mr, err));

DECLARE_EVENT_CLASS(fragbuf_slow,
		    TP_PROTO(const char *name, u32 count, int err),
		    TP_ARGS(name, count, err),
		    TP_STRUCT__entry(__array(char, name, FRAGBUF_NAME_LEN)
				     __field(u32, count)
				     __field(int, err)),
		    TP_fast_assign(memcpy(__entry->name, name, FRAGBUF_NAME_LEN);
				   __entry->count = count;
				   __entry->err = err;),
		    TP_printk("pool=%s count=%u err=%d",
			      __entry->name, __entry->count, __entry->err));

DEFINE_EVENT(fragbuf_slow, fragbuf_pool_grow,
	     TP_PROTO(const char *name, u32 count, int err),
	     TP_ARGS(name, count, err));

DEFINE_EVENT(fragbuf_slow, fragbuf_pool_wait,
	     TP_PROTO(const char *name, u32 count, int err),
	     TP_ARGS(name, count, err));

DEFINE_EVENT(fragbuf_slow, fragbuf_pool_fail,
	     TP_PROTO(const char *name, u32 count, int err),
	     TP_ARGS(name, count, err));

DEFINE_EVENT(fragbuf_slow, fragbuf_pool_shrink,
	     TP_PROTO(const char *name, u32 count, int err),
	     TP_ARGS(name, count, err));

/* @count is the DMA segments of a mapping, and otherwise the MRs. */
DECLARE_EVENT_CLASS(fragbuf_io_step,
		    TP_PROTO(const void *io, u32 len, u32 count, int err),
		    TP_ARGS(io, len, count, err),
		    TP_STRUCT__entry(__field(const void *, io)
				     __field(u32, len)
				     __field(u32, count)
				     __field(int, err)),
		    TP_fast_assign(__entry->io = io;
				   __entry->len = len;
				   __entry->count = count;
				   __entry->err = err;),
		    TP_printk("io=%p len=%u count=%u err=%d",
			      __entry->io, __entry->len, __entry->count, __entry->err));

DEFINE_EVENT(fragbuf_io_step, fragbuf_io_map,
	     TP_PROTO(const void *io, u32 len, u32 count, int err),
	     TP_ARGS(io, len, count, err));

DEFINE_EVENT(fragbuf_io_step, fragbuf_io_register,
	     TP_PROTO(const void *io, u32 len, u32 count, int err),
	     TP_ARGS(io, len, count, err));

DEFINE_EVENT(fragbuf_io_step, fragbuf_io_finish,
	     TP_PROTO(const void *io, u32 len, u32 count, int err),
	     TP_ARGS(io, len, count, err));

DEFINE_EVENT(fragbuf_io_step, fragbuf_io_abort,
	     TP_PROTO(const void *io, u32 len, u32 count, int err),
	     TP_ARGS(io, len, count, err));

#endif /* FRAGBUF_TRACE_H */

#undef TRACE_INCLUDE_PATH
#undef TRACE_INCLUDE_FILE
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
