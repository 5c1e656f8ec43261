// SPDX-License-Identifier: GPL-2.0
/* Dirtying a destination's user pages in the background, while someone has one of them locked. */
#include <linux/pagemap.h>

#include "callbacks.h"
#include "request.h"

#define NR_PAGES	3

static bool is_pinned(struct page *page)
{
	return page_ref_count(page) > GUP_PIN_COUNTING_BIAS;
}

/* Only a clean page is locked to be dirtied. */
static void lock_clean(struct page *page)
{
	lock_page(page);
	keep(page, unlock_kept_page);
	ClearPageDirty(page);
}

static void user_destination(struct iov_iter *iter, struct area *area, size_t page)
{
	struct iovec *iov = area->segments;

	*iov = (struct iovec){ .iov_base = area->user + page * PAGE_SIZE, .iov_len = PAGE_SIZE };
	iov_iter_init(iter, READ, iov, 1, PAGE_SIZE);
}

static void locked_page_holds_up_no_other_wrap(void)
{
	struct area *area = new_area(NR_PAGES * PAGE_SIZE);
	struct fragbuf *wraps[NR_PAGES];
	struct page *pages[NR_PAGES];
	struct iov_iter iter;
	int i;

	for (i = 0; i < NR_PAGES; i++) {
		pages[i] = user_page(area->user + i * PAGE_SIZE);
		user_destination(&iter, area, i);
		wraps[i] = new_wrap(env.pd, &iter);
	}
	lock_clean(pages[1]);
	for (i = 0; i < NR_PAGES; i++)
		drop(wraps[i]);
	EVENTUALLY(!is_pinned(pages[0]) && !is_pinned(pages[2]));
	CHECK(is_pinned(pages[1]));

	drop(pages[1]);
	EVENTUALLY(!is_pinned(pages[1]));
	CHECK(PageDirty(pages[1]));
}

/* The free runs in an interrupt, and reports whether the page was still pinned afterwards. */
struct last_free {
	struct fragbuf *wrap;
	struct page *page;
};

static int free_and_check_pin(void *arg)
{
	struct last_free *last = arg;

	fragbuf_free(last->wrap);
	return is_pinned(last->page);
}

static void dirty_page_needs_no_worker(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct last_free last = { .page = user_page(area->user) };
	struct iov_iter iter;

	user_destination(&iter, area, 0);
	last.wrap = new_wrap(env.pd, &iter);
	set_page_dirty_lock(last.page);
	forget(last.wrap);
	CHECK_EQ(in_interrupt_do(true, free_and_check_pin, &last), false);
}

/* An I/O whose done() waits until that of another has been called too. */
struct meeting {
	struct completion arrived;
	struct meeting *other;
	struct completion left;
	bool met;
};

static void meet(void *ctx, int err)
{
	struct meeting *meeting = ctx;

	complete(&meeting->arrived);
	meeting->met = wait_for_completion_timeout(&meeting->other->arrived, PATIENCE / 8);
	complete(&meeting->left);
}

/* done() is called by the worker that has dirtied the pages, so two of those must run at once. */
static void ios_are_dirtied_side_by_side(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct meeting *meetings = (struct meeting *)scratch(2 * sizeof(*meetings));
	struct fragbuf_io *ios[2];
	struct iov_iter iter;
	int i;

	for (i = 0; i < 2; i++) {
		init_completion(&meetings[i].arrived);
		init_completion(&meetings[i].left);
		meetings[i].other = &meetings[!i];
		ios[i] = NEW_IO(.max_len = PAGE_SIZE);
		user_destination(&iter, area, i);
		CHECK_EQ(fragbuf_io_add_iter(ios[i], &iter, PAGE_SIZE), PAGE_SIZE);
		CHECK_OK(fragbuf_io_map(ios[i], DMA_FROM_DEVICE));
	}
	for (i = 0; i < 2; i++)
		CHECK_OK(fragbuf_io_abort_async(ios[i], meet, &meetings[i]));
	for (i = 0; i < 2; i++)
		wait_for_completion(&meetings[i].left);
	CHECK(meetings[0].met && meetings[1].met);
}

const struct test_case map_unpin_cases[] = {
	CASE(locked_page_holds_up_no_other_wrap, ON_ADAPTER),
	CASE(dirty_page_needs_no_worker, ON_ADAPTER),
	CASE(ios_are_dirtied_side_by_side, ON_ADAPTER),
	{}
};
