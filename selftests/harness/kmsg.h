/* SPDX-License-Identifier: GPL-2.0 */
/* What the kernel logs while a case runs. */
#ifndef FRAGBUF_TEST_KMSG_H
#define FRAGBUF_TEST_KMSG_H

#include <linux/fs.h>

/* Opens the log at its end. */
struct file *watch_log(void);
/* Whether a line of fragbuf's with @word has been logged since the last call. */
bool was_logged(struct file *log, const char *word);

#endif /* FRAGBUF_TEST_KMSG_H */
