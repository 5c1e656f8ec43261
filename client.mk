# SPDX-License-Identifier: GPL-2.0
# Include this from the Kbuild of a module that uses fragbuf.ko. It gives the
# headers and the symbols, and the RDMA stack that fragbuf.ko was built against.

fragbuf-root := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))

ifdef CONFIG_MODULES
-include $(fragbuf-root)/rdma-stack.mk
ifneq ($(fragbuf-built-release),$(KERNELRELEASE))
$(error fragbuf: $(fragbuf-root) holds no build for kernel $(KERNELRELEASE))
endif
ifeq ($(fragbuf-built-stack),kernel)
OFED ?= $(if $(OFED_INCLUDE_PATH),auto,no)
else
OFED_INCLUDE_PATH ?= $(if $(filter n no 0,$(OFED)),,$(fragbuf-built-stack))
endif
endif

include $(fragbuf-root)/src/kbuild/compat.mk

ifneq ($(fragbuf-stack) $(fragbuf-stack-sum),$(fragbuf-built-stack) $(fragbuf-built-sum))
$(error fragbuf: fragbuf.ko was built against another RDMA stack ($(fragbuf-built-stack)), \
	or an older build of it, than this module would be ($(fragbuf-stack)); rebuild fragbuf)
endif

override KBUILD_EXTRA_SYMBOLS += $(fragbuf-root)/Module.symvers
