# SPDX-License-Identifier: GPL-2.0
# The same client, against an installed fragbuf.

obj-m := myfs.o
myfs-y := client.o main.o
include /lib/modules/$(KERNELRELEASE)/fragbuf/client.mk
