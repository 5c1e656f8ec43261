/* SPDX-License-Identifier: GPL-2.0 */
/* The debugfs files through which a person moves data. */
#ifndef FRAGBUF_TEST_HOOKS_H
#define FRAGBUF_TEST_HOOKS_H

struct dentry;
struct ib_device;

void hooks_init(struct dentry *dir);
void hooks_exit(void);
void hooks_device_gone(struct ib_device *dev);

#endif /* FRAGBUF_TEST_HOOKS_H */
