// SPDX-License-Identifier: GPL-2.0
/* Regions of a process's memory: what they are charged to, and what the process does meanwhile. */
#include <linux/cred.h>
#include <linux/mman.h>
#include <linux/sched/signal.h>
#include <linux/shmem_fs.h>

#include "callbacks.h"
#include "request.h"

#define SIZE	(4 * PAGE_SIZE)

static struct fragbuf_region *try_pin(u8 __user *addr, size_t len, enum dma_data_direction dir)
{
	struct iovec iov = { .iov_base = addr, .iov_len = len };
	struct iov_iter iter;

	iov_iter_init(&iter, dir == DMA_TO_DEVICE ? WRITE : READ, &iov, 1, len);
	return fragbuf_region_pin(env.dev, &iter, len, dir, GFP_KERNEL);
}

static int pin_error(u8 __user *addr, size_t len)
{
	struct fragbuf_region *region = try_pin(addr, len, DMA_TO_DEVICE);

	fragbuf_region_free(region);
	return PTR_ERR_OR_ZERO(region);
}

static s64 charged(void)
{
	return atomic64_read(&current->mm->pinned_vm);
}

/* The case's thread has limits and credentials of its own. */
static void set_limit(size_t bytes)
{
	WRITE_ONCE(current->signal->rlim[RLIMIT_MEMLOCK].rlim_cur, bytes);
}

static void drop_privilege(void)
{
	struct cred *cred = MUST(prepare_creds());

	cap_lower(cred->cap_effective, CAP_IPC_LOCK);
	commit_creds(cred);
}

static void memory_lock_limit(void)
{
	struct area *area = new_area(2 * SIZE);
	struct fragbuf_region *first;

	CHECK_EQ(charged(), 0);
	set_limit(0);
	CHECK_OK(pin_error(area->user, SIZE));
	drop_privilege();
	CHECK_EQ(pin_error(area->user, 1), -EPERM);
	/* Kernel memory is not the process's. */
	region_of(new_page_set(SIZE, 0), DMA_TO_DEVICE);

	set_limit(SIZE);
	CHECK_EQ(pin_error(area->user + 1, SIZE), -ENOMEM);
	first = kept_region(try_pin(area->user, SIZE - PAGE_SIZE, DMA_TO_DEVICE));
	CHECK_EQ(charged(), PFN_DOWN(SIZE) - 1);
	CHECK_EQ(pin_error(area->user + SIZE, PAGE_SIZE + 1), -ENOMEM);
	CHECK_OK(pin_error(area->user + SIZE, PAGE_SIZE));
	drop(first);

	area_punch(area, PAGE_SIZE);
	CHECK_EQ(pin_error(area->user, SIZE), -EFAULT);
	CHECK_EQ(charged(), 0);
}

#define NR_HUGE		4
#define HUGE_PAGES	(PMD_SIZE / PAGE_SIZE)

/* Returns the first of NR_HUGE transparent huge pages. */
static u8 __user *new_huge_pages(void)
{
	u8 __user *addr;
	int i;

	if ((NR_HUGE + 1) * HUGE_PAGES > totalram_pages() / 2)
		test_leave_out("needs smaller huge pages, or more memory");
	addr = new_user_mapping(NULL, (NR_HUGE + 1) * PMD_SIZE, MAP_PRIVATE | MAP_ANONYMOUS);
	addr += -(unsigned long)addr & (PMD_SIZE - 1);
	for (i = 0; i < NR_HUGE; i++)
		if (compound_nr(user_page(addr + i * PMD_SIZE)) != HUGE_PAGES)
			test_leave_out("needs transparent huge pages");
	return addr;
}

/* One page from each huge page, and then a second one from each. */
static struct fragbuf_region *pin_from_each(u8 __user *addr)
{
	struct iovec iov[2 * NR_HUGE];
	struct iov_iter iter;
	int i;

	for (i = 0; i < ARRAY_SIZE(iov); i++) {
		iov[i].iov_base = addr + i % NR_HUGE * PMD_SIZE + i / NR_HUGE * PAGE_SIZE;
		iov[i].iov_len = PAGE_SIZE;
	}
	iov_iter_init(&iter, WRITE, iov, ARRAY_SIZE(iov), ARRAY_SIZE(iov) * PAGE_SIZE);
	return fragbuf_region_pin(env.dev, &iter, SIZE_MAX, DMA_TO_DEVICE, GFP_KERNEL);
}

/* A pin on one page holds its whole folio, which counts once however many regions are in it. */
static void huge_pages_count_whole(void)
{
	u8 __user *addr = new_huge_pages();
	struct fragbuf_region *all, *one;

	drop_privilege();
	set_limit(NR_HUGE * PMD_SIZE - PAGE_SIZE);
	all = pin_from_each(addr);
	fragbuf_region_free(all);
	CHECK_ERR(all, -ENOMEM);
	CHECK(!charged() && !usage().pinned_pages);

	set_limit(NR_HUGE * PMD_SIZE);
	all = kept_region(pin_from_each(addr));
	CHECK_EQ(charged(), NR_HUGE * HUGE_PAGES);
	one = kept_region(try_pin(addr + PMD_SIZE - PAGE_SIZE, 2 * PAGE_SIZE, DMA_TO_DEVICE));
	CHECK_EQ(charged(), NR_HUGE * HUGE_PAGES);
	drop(all);
	CHECK_EQ(charged(), 2 * HUGE_PAGES);
	drop(one);
	CHECK_EQ(charged(), 0);
}

/* The peer finds @before in the region, and leaves @after. */
static void exchange(struct fragbuf_region *region, const u8 *before, const u8 *after)
{
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SIZE);

	start_on_region(req, region, 0, SIZE, DMA_BIDIRECTIONAL);
	CHECK_REMOTE(req, 0, before, SIZE);
	remote_move(req, 0, (u8 *)after, SIZE, true);
	end_request(req);
}

static void check_user(const u8 __user *addr, const u8 *want)
{
	u8 *got = scratch(SIZE);

	CHECK_OK(copy_from_user(got, addr, SIZE));
	CHECK_BYTES(got, want, SIZE);
}

/* The region keeps the old pages, and never reaches what is mapped there next. */
static void unmapped_meanwhile(void)
{
	struct area *area = new_area(SIZE);
	unsigned long addr = (unsigned long)area->user;
	u8 *first = random_data(SIZE), *second = random_data(SIZE);
	struct fragbuf_region *region = kept_region(try_pin(area->user, SIZE, DMA_BIDIRECTIONAL));

	area_put(area, KIND_IOVEC, 0, first, SIZE);
	CHECK_OK(vm_munmap(addr, SIZE));
	CHECK_EQ(vm_mmap(NULL, addr, SIZE, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, 0), addr);
	check_user(area->user, NULL);
	exchange(region, first, second);
	exchange(region, second, first);
	drop(region);
	check_user(area->user, NULL);
}

static void check_file(struct file *file, const u8 *want)
{
	u8 *got = scratch(SIZE);
	loff_t pos = 0;

	CHECK_EQ(kernel_read(file, got, SIZE, &pos), SIZE);
	CHECK_BYTES(got, want, SIZE);
}

static void pages_of_a_file(void)
{
	struct file *file = keep(MUST(shmem_file_setup("region", SIZE, EMPTY_VMA_FLAGS)),
				 close_file);
	u8 __user *shared = new_user_mapping(file, SIZE, MAP_SHARED);
	u8 __user *private = new_user_mapping(file, SIZE, MAP_PRIVATE);
	u8 *first = random_data(SIZE), *second = random_data(SIZE);
	struct page *page = user_page(shared);
	struct fragbuf_region *region;

	CHECK_OK(copy_to_user(shared, first, SIZE));
	region = kept_region(try_pin(private, SIZE, DMA_BIDIRECTIONAL));
	exchange(region, first, second);
	check_user(private, second);
	check_file(file, first);

	/* Its pages are dirtied when it is freed, and only then. */
	region = kept_region(try_pin(shared, SIZE, DMA_BIDIRECTIONAL));
	ClearPageDirty(page);
	exchange(region, first, second);
	CHECK(!PageDirty(page));
	drop(region);
	CHECK(PageDirty(page));
	check_file(file, second);

	region = kept_region(try_pin(shared, SIZE, DMA_TO_DEVICE));
	ClearPageDirty(page);
	drop(region);
	CHECK(!TestSetPageDirty(page));
}

const struct test_case map_region_user_cases[] = {
	CASE(memory_lock_limit, ON_ADAPTER),
	CASE(huge_pages_count_whole, ON_ADAPTER),
	CASE(unmapped_meanwhile, ON_ANY),
	CASE(pages_of_a_file, ON_ADAPTER),
	{}
};
