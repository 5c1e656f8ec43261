/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_FRAGBUF_H
#define _FRAGBUF_FRAGBUF_H

#include <fragbuf/arena.h>
#include <fragbuf/backing.h>
#include <fragbuf/buffer.h>
#include <fragbuf/chan.h>
#include <fragbuf/copy.h>
#include <fragbuf/device.h>
#include <fragbuf/handover.h>
#include <fragbuf/io.h>
#include <fragbuf/mr.h>
#include <fragbuf/mr_pool.h>
#include <fragbuf/pool.h>
#include <fragbuf/region.h>
#include <fragbuf/rq.h>
#include <fragbuf/sq.h>
#include <fragbuf/stats.h>
#include <fragbuf/vendor.h>
#include <fragbuf/view.h>

#endif /* _FRAGBUF_FRAGBUF_H */
