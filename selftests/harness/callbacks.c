// SPDX-License-Identifier: GPL-2.0
/* Small functions that several suites hand to keep(), to start_job() or to a backing. */
#include <linux/file.h>
#include <linux/pagemap.h>

#include "callbacks.h"
#include "compat/shrinker.h"
#include "request.h"

void close_file(void *file)
{
	fput(file);
}

void free_shrinker(void *shrinker)
{
	shrinker_free(shrinker);
}

void unlock_kept_page(void *page)
{
	unlock_page(page);
}

int register_job(struct job *job)
{
	return try_register(job->arg, IB_ACCESS_REMOTE_READ, GFP_NOFS);
}

int flush_job(struct job *job)
{
	return fragbuf_mr_pool_flush(job->arg);
}

void free_to_lower(struct fragbuf_backing *backing, void *addr, size_t size)
{
	fragbuf_backing_free(backing->lower, addr, size);
}
