# SPDX-License-Identifier: GPL-2.0
# "make test-build" puts the minimal client and a copy of fragbuf beside this file.

obj-m := myfs.o
myfs-y := client.o main.o
include $(src)/fragbuf/vendor.mk
