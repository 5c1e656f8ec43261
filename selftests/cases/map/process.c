// SPDX-License-Identifier: GPL-2.0
/*
 * A region that lasts from one case to the next. Each case has the memory of the process that
 * runs it, and process.sh forks and ends those in between.
 */
#include <linux/mman.h>

#include "request.h"

#define SIZE	(4 * PAGE_SIZE)

/* Each step fills the memory with one of these. */
enum { BEFORE_FORK = 1, BY_PARENT, BY_PEER };

static struct fragbuf_region *region;
static u8 __user *addr;

static u8 *all(u8 byte)
{
	return memset(scratch(SIZE), byte, SIZE);
}

static void check_user(u8 byte)
{
	u8 *got = scratch(SIZE);

	CHECK_OK(copy_from_user(got, addr, SIZE));
	CHECK_BYTES(got, all(byte), SIZE);
}

static void peer_finds(u8 byte)
{
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE);

	start_on_region(req, MUST(region), 0, SIZE, DMA_BIDIRECTIONAL);
	CHECK_REMOTE(req, 0, all(byte), SIZE);
	remote_move(req, 0, all(BY_PEER), SIZE, true);
	end_request(req);
}

/* The mapping goes with the process. */
static void pin(void)
{
	struct iovec iov = { .iov_len = SIZE };
	struct iov_iter iter;

	addr = (u8 __user *)vm_mmap(NULL, 0, SIZE, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, 0);
	CHECK_OK(copy_to_user(addr, all(BEFORE_FORK), SIZE));
	iov.iov_base = addr;
	iov_iter_init(&iter, READ, &iov, 1, SIZE);
	region = MUST(fragbuf_region_pin(env.dev, &iter, SIZE, DMA_BIDIRECTIONAL, GFP_KERNEL));
}

/* If the pages were shared with the child, this write would part the parent from the region. */
static void in_the_parent(void)
{
	CHECK_OK(copy_to_user(addr, all(BY_PARENT), SIZE));
	peer_finds(BY_PARENT);
	check_user(BY_PEER);
	CHECK_EQ(atomic64_read(&current->mm->pinned_vm), PFN_DOWN(SIZE));
}

static void in_the_child(void)
{
	check_user(BEFORE_FORK);
	CHECK_EQ(atomic64_read(&current->mm->pinned_vm), 0);
}

static void after_its_exit(void)
{
	peer_finds(BEFORE_FORK);
	peer_finds(BY_PEER);
}

/* Whoever frees it, the charge comes off the process that pinned. */
static void unpin(void)
{
	CHECK_OK(fragbuf_region_free(xchg(&region, NULL)));
	CHECK_EQ(atomic64_read(&current->mm->pinned_vm), 0);
}

const struct test_case map_process_cases[] = {
	CASE(pin, ON_WIRE | DRIVEN | NOT_ALONE),
	CASE(in_the_parent, ON_WIRE | DRIVEN),
	CASE(in_the_child, ON_WIRE | DRIVEN),
	CASE(after_its_exit, ON_WIRE | DRIVEN),
	CASE(unpin, ON_WIRE | DRIVEN | NOT_ALONE),
	{}
};
