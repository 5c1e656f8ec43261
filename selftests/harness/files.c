// SPDX-License-Identifier: GPL-2.0
/* Files in /proc and /sys, as a case uses them. */
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "area.h"
#include "callbacks.h"
#include "files.h"
#include "helpers.h"

#define MAX_TEXT	SZ_16K

struct file *open_file(const char *path, int flags)
{
	struct file *file;

	scoped_with_init_fs()
		file = filp_open(path, flags, 0);
	return file;
}

int write_text(const char *path, const char *text)
{
	struct file *file = open_file(path, O_WRONLY);
	loff_t pos = 0;
	ssize_t len;

	if (IS_ERR(file))
		return PTR_ERR(file);
	len = kernel_write(file, text, strlen(text), &pos);
	filp_close(file, NULL);
	return min_t(ssize_t, len, 0);
}

/* debugfs reads only into user memory. */
static ssize_t read_as_user(struct file *file, char *text, loff_t *pos)
{
	u8 __user *user = new_user_mapping(NULL, MAX_TEXT, MAP_PRIVATE | MAP_ANONYMOUS);
	ssize_t len;

	do
		len = file->f_op->read(file, (char __user *)user + *pos, MAX_TEXT - *pos, pos);
	while (len > 0 && *pos < MAX_TEXT);
	CHECK_OK(copy_from_user(text, user, *pos));
	return len;
}

char *read_text(const char *path)
{
	char *text = scratch(MAX_TEXT + 1);
	struct file *file = keep(MUST(open_file(path, O_RDONLY)), close_file);
	loff_t pos = 0;

	CHECK((file->f_op->read ? read_as_user(file, text, &pos) :
				  kernel_read(file, text, MAX_TEXT, &pos)) >= 0);
	drop_after(text);
	return text;
}

static void restore_large_pages(void *before)
{
	WARN_ON(write_text(LARGE_PAGES, before));
}

void *set_large_pages(const char *value)
{
	void *before = keep(read_text(LARGE_PAGES), restore_large_pages);

	CHECK_OK(write_text(LARGE_PAGES, value));
	return before;
}
