/* SPDX-License-Identifier: GPL-2.0 */
/* Small functions that several suites hand to keep(), to start_job() or to a backing. */
#ifndef FRAGBUF_TEST_CALLBACKS_H
#define FRAGBUF_TEST_CALLBACKS_H

#include "helpers.h"

/* For keep(). */
void close_file(void *file);
void free_shrinker(void *shrinker);
void unlock_kept_page(void *page);

/* For start_job(): the first registers a struct test_io, and the second flushes an MR pool. */
int register_job(struct job *job);
int flush_job(struct job *job);

/* For a backing that only passes a free on. */
void free_to_lower(struct fragbuf_backing *backing, void *addr, size_t size);

#endif /* FRAGBUF_TEST_CALLBACKS_H */
