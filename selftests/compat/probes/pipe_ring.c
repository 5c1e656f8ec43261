// SPDX-License-Identifier: GPL-2.0
/* Absent if: ring_size */
#include <linux/fs.h>
#include <linux/pipe_fs_i.h>

size_t probe = offsetof(struct pipe_inode_info, ring_size);
