/* SPDX-License-Identifier: GPL-2.0 */
/* Files in /proc and /sys, as a case uses them. */
#ifndef FRAGBUF_TEST_FILES_H
#define FRAGBUF_TEST_FILES_H

#include <linux/fs.h>

#define LARGE_PAGES	"/sys/module/fragbuf/parameters/large_pages"

/* These two return their errors, and so serve any thread. */
struct file *open_file(const char *path, int flags);
int write_text(const char *path, const char *text);
/* The first 16 KiB of a file. */
char *read_text(const char *path);
/* The parameter keeps @value until the result is dropped. */
void *set_large_pages(const char *value);

#endif /* FRAGBUF_TEST_FILES_H */
