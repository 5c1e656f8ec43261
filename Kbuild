# SPDX-License-Identifier: GPL-2.0

fragbuf-root := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
include $(fragbuf-root)/src/kbuild/compat.mk
include $(fragbuf-root)/src/kbuild/objects.mk

export FRAGBUF_TREE := $(fragbuf-root)
fragbuf-version := $(shell sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' $(fragbuf-root)/dkms.conf)

obj-m := fragbuf.o
fragbuf-y := src/module.o src/compat/abi.o $(fragbuf-library)

subdir-ccflags-y += -DFRAGBUF_VERSION='"$(fragbuf-version)"'
CFLAGS_src/module.o := -DFRAGBUF_RDMA_STACK='"$(fragbuf-stack)"'
CFLAGS_src/core/trace.o := -I$(fragbuf-root)/src/core
GCOV_PROFILE := $(FRAGBUF_COVERAGE)

FRAGBUF_TESTS ?= $(if $(and $(CONFIG_INFINIBAND_ADDR_TRANS),$(CONFIG_PCI)),y,n)
# The packages have no samples, and DKMS cleans without the variables that it builds with.
FRAGBUF_SAMPLES ?= $(if $(wildcard $(fragbuf-root)/samples),y,n)
# They have no tests but the hooks either, and DKMS builds no others from a clone.
fragbuf-present = $(patsubst $(fragbuf-root)/%/Kbuild,%,$(wildcard $(1:%=$(fragbuf-root)/%/Kbuild)))
fragbuf-tests := $(if $(filter n failed adapter,$(FRAGBUF_TESTS)),,selftests/hooks)
fragbuf-tests += $(if $(filter n failed try,$(FRAGBUF_TESTS)),,$(call fragbuf-present,selftests))
fragbuf-tests += $(if $(filter y,$(FRAGBUF_BENCH)),$(call fragbuf-present,selftests/bench))
fragbuf-samples := $(if $(filter n,$(FRAGBUF_SAMPLES)),,samples/minimal samples/9p samples/nfs)
fragbuf-tests += $(if $(and $(filter selftests,$(fragbuf-tests)),$(fragbuf-samples)),selftests/nfs)
obj-m += $(addsuffix /,$(fragbuf-tests) $(fragbuf-samples))
obj-m += $(if $(filter failed,$(FRAGBUF_TESTS)),selftests/hooks/)

$(eval $(call fragbuf-probes,fragbuf-probes.h,$(fragbuf-root)/src/compat/probes, \
	$(fragbuf-y) $(fragbuf-tests) $(fragbuf-samples) selftests-probes.h))
$(eval $(call fragbuf-probes,selftests-probes.h,$(fragbuf-root)/selftests/compat/probes, \
	$(fragbuf-tests)))

# Says which RDMA stack was chosen, and records it for client.mk.
$(obj)/rdma-stack.mk: FORCE
	@echo "fragbuf: building against $(if $(fragbuf-stack-sum),the vendor RDMA stack in \
		$(fragbuf-stack),the RDMA stack of kernel $(KERNELRELEASE))" | tr -s ' \t'
	@printf 'fragbuf-built-%s := %s\n' release '$(KERNELRELEASE)' \
		stack '$(fragbuf-stack)' sum '$(fragbuf-stack-sum)' >$@
$(obj)/fragbuf-probes.h: $(obj)/rdma-stack.mk
clean-files += rdma-stack.mk
