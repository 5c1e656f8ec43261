/* SPDX-License-Identifier: GPL-2.0 */
/* The RDMA devices of the machine, by name. */
#ifndef FRAGBUF_TEST_DEVICES_H
#define FRAGBUF_TEST_DEVICES_H

#include <rdma/ib_verbs.h>

/* @name NULL means the first. Holds off the device's removal until ib_device_put(). */
struct ib_device *devices_get(const char *name);
/* The same for the @index-th device that can make QPs. */
struct ib_device *devices_get_nth(unsigned int index);

/* @gone, if given, is called for each device that is being removed. */
int devices_init(void (*gone)(struct ib_device *dev));
void devices_exit(void);

#endif /* FRAGBUF_TEST_DEVICES_H */
