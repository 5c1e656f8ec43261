# SPDX-License-Identifier: GPL-2.0
# What every Kbuild that uses fragbuf's headers shares: the RDMA stack, and the
# rule for compile probes. Needs fragbuf-root.

# For <fragbuf/abi.h>: a checksum of the public headers, less their block comments.
fragbuf-headers-sum := $(firstword $(shell grep -hvE '^(/| )\*' \
	$(sort $(wildcard $(fragbuf-root)/include/fragbuf/*.h)) </dev/null | cksum))
subdir-ccflags-y += -I$(fragbuf-root)/include -DFRAGBUF_HEADERS_SUM=$(fragbuf-headers-sum)

# The oldest Kbuilds clean folders by a list of their own.
fragbuf-clean-dirs := $(if $(shell grep -s clean-dirs $(srctree)/scripts/Makefile.clean),clean-dirs,clean-files)
clean-files += rdma-stack.symvers
$(fragbuf-clean-dirs) += rdma-stack.d

# Kbuild reads this file to clean too, without a configuration.
ifdef CONFIG_MODULES
fragbuf-stack := $(shell OFED='$(OFED)' OFED_INCLUDE_PATH='$(OFED_INCLUDE_PATH)' \
	OFED_SEARCH='$(OFED_SEARCH)' KBUILD_EXTRA_SYMBOLS='$(KBUILD_EXTRA_SYMBOLS)' \
	sh $(fragbuf-root)/src/kbuild/rdma-stack.sh $(KERNELRELEASE) \
	$(objtree)/Module.symvers $(srctree)/include "$(MODLIB)")

ifneq ($(filter-out kernel /%,$(firstword $(fragbuf-stack) none)),)
$(error fragbuf: $(filter-out error:,$(fragbuf-stack)))
else ifneq ($(fragbuf-stack),kernel)
# Only these flags come before the kernel's own include path.
NOSTDINC_FLAGS += -I$(fragbuf-stack)/include -I$(fragbuf-stack)/include/uapi \
	-I$(abspath $(obj))/rdma-stack.d
# An RDMA header that the vendor lacks must not be found in the kernel.
$(shell mkdir -p $(obj)/rdma-stack.d/rdma && for name in $(filter-out \
	$(notdir $(wildcard $(fragbuf-stack)/include/rdma/*.h)), \
	$(notdir $(wildcard $(srctree)/include/rdma/*.h))); do \
	test -e $(obj)/rdma-stack.d/rdma/$$name || \
	printf '\043error "the vendor RDMA stack has no rdma/%s"\n' $$name \
		>$(obj)/rdma-stack.d/rdma/$$name; done)
fragbuf-stack-flags := -include $(fragbuf-stack)/include/linux/compat-2.6.h
subdir-ccflags-y += $(fragbuf-stack-flags)
# modpost lets a symbol replace an earlier one only if their modules' paths differ. A vendor's
# may equal the kernel's, or be named by the client too, so this copy has paths of its own.
fragbuf-stack-symbols := $(abspath $(obj))/rdma-stack.symvers
$(shell mkdir -p $(obj) && sed 's|\t|\tvendor/|2' $(fragbuf-stack)/Module.symvers \
	>$(fragbuf-stack-symbols))
override KBUILD_EXTRA_SYMBOLS += $(fragbuf-stack-symbols)
fragbuf-stack-sum := $(firstword $(shell cksum $(fragbuf-stack)/Module.symvers))
else ifndef CONFIG_INFINIBAND
$(error fragbuf: kernel $(KERNELRELEASE) has no RDMA support; use one with CONFIG_INFINIBAND)
endif
endif

# $(eval $(call fragbuf-probes,HEADER,PROBE-DIR,TARGETS)) makes HEADER, from the
# probes in that folder, before TARGETS. Both are relative to the Kbuild file.
define fragbuf-probes
$(obj)/$(1): FORCE
	$$(Q)sh $(fragbuf-root)/src/kbuild/probe.sh $$@ $(2) $$(CC) $$(NOSTDINC_FLAGS) \
		$$(LINUXINCLUDE) -include $$(srctree)/include/linux/compiler_types.h \
		$$(KBUILD_CPPFLAGS) $$(KBUILD_CFLAGS) $$(KBUILD_CFLAGS_MODULE) \
		$(fragbuf-stack-flags) -DKBUILD_MODNAME='"probe"' -DKBUILD_BASENAME='"probe"'
$(if $(CONFIG_MODULES),$(addprefix $(obj)/,$(3)): $(obj)/$(1))
clean-files += $(1)
$(fragbuf-clean-dirs) += $(1).d
subdir-ccflags-y += -I$(abspath $(obj))
endef
