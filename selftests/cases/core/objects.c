// SPDX-License-Identifier: GPL-2.0
/* What debugfs says of each thing that a client holds. */
#include "files.h"
#include "request.h"

#define DEBUGFS	"/sys/kernel/debug/fragbuf/"

/* The line that has @head must have @state before what @fmt gives. */
static __printf(4, 5) void check_line(const char *file, const char *head, const char *state,
				      const char *fmt, ...)
{
	char *text = read_text(file), *line = strstr(text, head), tail[100];
	va_list args;

	va_start(args, fmt);
	vsnprintf(tail, sizeof(tail), fmt, args);
	va_end(args);
	if (!line)
		FAIL("no \"%s\" in: %s", head, text);
	*strchrnul(line, '\n') = '\0';
	if (!strstr(line, state) || !strstr(strstr(line, state), tail))
		FAIL("no \"%s\" and \"%s\" in: %s", state, tail, line);
	drop(text);
}

#define CHECK_OBJECT(kind, state, ...)							\
	check_line(DEBUGFS "objects", "kind=" kind " module=" KBUILD_MODNAME " device=edu",	\
		   " state=" state " age_ms=", __VA_ARGS__)

static void an_io_in_each_state(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE, .max_parts = 2);
	const struct fragbuf_seg *segs = req->segs;
	void *refusal;

	CHECK_OBJECT("io", "empty", "len=0 pinned_pages=0 live=0 keys=-");
	add_islands(req, set, 2);
	CHECK_OBJECT("io", "adding", "len=512 ");
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	CHECK_OBJECT("io", "mapped", "len=512 ");
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), 512);
	CHECK_OBJECT("io", "registered", "live=0 keys=%#x,%#x", segs[0].rkey, segs[1].rkey);
	MUST(fragbuf_io_prep_reg(req->io, NULL));
	CHECK_OBJECT("io", "posted", "live=2 ");
	MUST(fragbuf_io_prep_inv(req->io, NULL, 1));
	CHECK_OBJECT("io", "invalidating", "live=2 ");

	refusal = refuse_deregs(env.adapter);
	CHECK_EQ(fragbuf_io_abort(req->io), -EBUSY);
	CHECK_OBJECT("io", "stuck", "live=2 ");
	check_line(DEBUGFS "pools", "name=test_MRs ", " stuck=2 ", "module=" KBUILD_MODNAME);
	drop(refusal);
	drop(req->io);
	CHECK(!strstr(read_text(DEBUGFS "objects"), "kind=io "));
}

static void a_key_in_each_state(void)
{
	struct removable *second = move_to_removable(env.adapter->profile);
	struct fragbuf_mr *mr = kept_mr(fragbuf_register(NEW_BUF(.size = 64), 0, 60, ANY_ACCESS,
							 GFP_KERNEL));
	u32 rkey;

	CHECK_OBJECT("mr", "bound", "len=60 keys=%#x", fragbuf_mr_rkey(mr));
	CHECK_OK(post_reg(mr));
	CHECK_OBJECT("mr", "live", "len=60 ");
	CHECK_OK(post_inv(mr));
	CHECK_OBJECT("mr", "ending", "len=60 ");
	CHECK(fragbuf_mr_invalidated_by(mr, &inv_completion));
	fragbuf_mr_rearm(mr);
	rkey = fragbuf_mr_rkey(mr);
	CHECK_OBJECT("mr", "bound", "keys=%#x", rkey);

	env.adapter->dereg_error = -EBUSY;
	drop_after(second);
	CHECK_OBJECT("mr", "stuck", "keys=%#x", rkey);
	start_removal(second);
	finish_removal(second);
	EVENTUALLY(!usage().stuck_mrs);
}

static long statistic(const char *name)
{
	char *text = read_text(DEBUGFS "stats");
	char *number = MUST(strstr(text, name)) + strlen(name);
	long value;

	CHECK_OK(kstrtol(strsep(&number, "\n"), 10, &value));
	drop(text);
	return value;
}

static void a_region(void)
{
	long maps = statistic("\nregion_maps ");
	struct fragbuf_region *region = region_of(new_page_set(PAGE_SIZE, 0), DMA_TO_DEVICE);

	CHECK_OK(fragbuf_io_map_region(NEW_IO(), region, 0, 1, DMA_TO_DEVICE));
	if (dma_setup() == DMA_BOUNCE)
		CHECK_OBJECT("region", "pinned", "len=%lu pinned_pages=0 ios=1", PAGE_SIZE);
	else
		CHECK_OBJECT("region", "mapped", "len=%lu pinned_pages=0 ios=1", PAGE_SIZE);
	CHECK_EQ(statistic("\nregions "), 1);
	CHECK_EQ(statistic("\nregion_bytes "), PAGE_SIZE);
	CHECK_EQ(statistic("\nregion_maps "), maps + 1);
}

static void an_arena(void)
{
	struct fragbuf_arena *arena = new_arena(64, 3, DMA_BIDIRECTIONAL);

	CHECK_OBJECT("arena", "idle", "slots=3 out=0");
	kept_buf(fragbuf_arena_get(arena));
	CHECK_OBJECT("arena", "lending", "slots=3 out=1");
	drop(arena);
	CHECK_OBJECT("arena", "destroyed", "slots=3 out=1");
}

const struct test_case core_objects_cases[] = {
	CASE(an_io_in_each_state, ON_ADAPTER),
	CASE(a_key_in_each_state, ON_ADAPTER),
	CASE(a_region, ON_ADAPTER),
	CASE(an_arena, ON_ADAPTER),
	{}
};
