/* SPDX-License-Identifier: GPL-2.0 */
/* Lists the cases in debugfs, and runs the one that is asked for. */
#ifndef FRAGBUF_TEST_SUITES_H
#define FRAGBUF_TEST_SUITES_H

struct dentry;

void suites_init(struct dentry *dir);

#endif /* FRAGBUF_TEST_SUITES_H */
