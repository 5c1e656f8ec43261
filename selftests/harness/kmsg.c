// SPDX-License-Identifier: GPL-2.0
/* What the kernel logs while a case runs. */
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "area.h"
#include "files.h"
#include "helpers.h"
#include "kmsg.h"

#define MAX_RECORD	SZ_8K

static void close_log(void *log)
{
	filp_close(log, NULL);
}

struct file *watch_log(void)
{
	struct file *log = keep(MUST(open_file("/dev/kmsg", O_RDONLY | O_NONBLOCK)), close_log);

	CHECK_OK(vfs_llseek(log, 0, SEEK_END));
	return log;
}

bool was_logged(struct file *log, const char *word)
{
	char *text = scratch(MAX_RECORD + 1);
	u8 __user *user = new_user_mapping(NULL, MAX_RECORD, MAP_PRIVATE | MAP_ANONYMOUS);
	bool found = false;
	loff_t pos = 0;
	ssize_t len;

	/* /dev/kmsg reads only into user memory, one record at a time. */
	while ((len = log->f_op->read(log, (char __user *)user, MAX_RECORD, &pos)) > 0) {
		CHECK_OK(copy_from_user(text, user, len));
		text[len] = '\0';
		found |= strstr(text, "fragbuf") && strstr(text, word);
	}
	drop_after(text);
	drop(text);
	return found;
}
