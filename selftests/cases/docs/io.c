// SPDX-License-Identifier: GPL-2.0
/* The code of docs/io.md, and a case that runs it. */
#include "request.h"

struct my_file {
	struct rw_semaphore lock;
	struct ib_device *dev;
	struct fragbuf_region *region;
};

/* Replaces the file's buffer. Reads and writes start their I/Os under down_read(). */
static long ioctl_register_buffer(struct my_file *file, void __user *addr, size_t len)
{
	struct iovec iov = { .iov_base = addr, .iov_len = len };
	struct fragbuf_region *region;
	struct iov_iter iter;
	int err;

	if (!access_ok(addr, len))
		return -EFAULT;
	iov_iter_init(&iter, READ, &iov, 1, len);
	region = fragbuf_region_pin(file->dev, &iter, len, DMA_BIDIRECTIONAL, GFP_KERNEL_ACCOUNT);
	if (IS_ERR(region))
		return PTR_ERR(region);

	down_write(&file->lock);
	err = fragbuf_region_free(file->region);	/* -EBUSY while an I/O is on it */
	if (!err)
		file->region = region;
	up_write(&file->lock);
	if (err)
		fragbuf_region_free(region);
	return err;
}

static void release_file(void *data)
{
	struct my_file *file = data;

	fragbuf_region_free(file->region);
}

static void registering_a_buffer(void)
{
	struct my_file *file = (struct my_file *)scratch(sizeof(*file));
	struct area *area = new_area(4 * PAGE_SIZE);
	u8 *want = scratch(PAGE_SIZE), *got = scratch(PAGE_SIZE);
	struct test_io *req;

	init_rwsem(&file->lock);
	file->dev = env.dev;
	keep(file, release_file);
	req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);

	CHECK_EQ(ioctl_register_buffer(file, area->user, 0), -EINVAL);
	CHECK_EQ(ioctl_register_buffer(file, NULL, PAGE_SIZE), -EFAULT);
	CHECK_EQ(ioctl_register_buffer(file, (void __user __force *)file, 1), -EFAULT);
	CHECK_OK(ioctl_register_buffer(file, area->user, PAGE_SIZE));
	CHECK_OK(ioctl_register_buffer(file, area->user, area->size));

	start_on_region(req, file->region, PAGE_SIZE, PAGE_SIZE, DMA_FROM_DEVICE);
	CHECK_EQ(ioctl_register_buffer(file, area->user, PAGE_SIZE), -EBUSY);
	CHECK_EQ(usage().pinned_pages, 4);
	remote_scribble(req, 0, want, PAGE_SIZE);
	end_request(req);
	area_get(area, KIND_IOVEC, PAGE_SIZE, got, PAGE_SIZE);
	CHECK_BYTES(got, want, PAGE_SIZE);
}

const struct test_case docs_io_cases[] = {
	CASE(registering_a_buffer, ON_ANY),
	{}
};
