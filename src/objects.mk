# SPDX-License-Identifier: GPL-2.0
# The library's objects, for fragbuf.ko and for a client that vendors them.

fragbuf-library := $(addprefix src/, \
	init.o stats.o trace.o geometry.o memory.o \
	buffer.o dma.o alloc.o \
	copy.o handover.o window.o mr.o mr_wr.o resize.o \
	registry.o pool.o pool_cache.o pool_get.o mr_pool.o mr_pool_wr.o \
	slice.o arena.o extract.o wrap.o copy_or_wrap.o \
	$(if $(CONFIG_FAULT_INJECTION_DEBUG_FS),compat/fault.o))
