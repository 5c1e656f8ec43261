# SPDX-License-Identifier: GPL-2.0
# Include this from the Kbuild of a module that compiles fragbuf into itself,
# after its obj-m line. This folder must lie under that Kbuild's. If obj-m names
# several modules, set FRAGBUF_MODULE to the one that is meant.

fragbuf-root := $(abspath $(dir $(lastword $(MAKEFILE_LIST))))
include $(fragbuf-root)/src/kbuild/compat.mk
include $(fragbuf-root)/src/kbuild/objects.mk

fragbuf-module := $(or $(FRAGBUF_MODULE),$(basename $(firstword $(obj-m))))
fragbuf-path := $(patsubst $(abspath $(src))/%,%,$(fragbuf-root))
fragbuf-vendored := $(addprefix $(fragbuf-path)/,$(fragbuf-library))

ifneq ($(filter /%,$(fragbuf-path)),)
$(error fragbuf: to be vendored, $(fragbuf-root) must lie under $(abspath $(src)))
endif

$(fragbuf-module)-y += $(fragbuf-vendored)
subdir-ccflags-y += -DFRAGBUF_VENDORED -DFRAGBUF_INSTANCE=fragbuf_$(subst -,_,$(fragbuf-module))
CFLAGS_$(fragbuf-path)/src/core/trace.o := -I$(fragbuf-root)/src/core

$(eval $(call fragbuf-probes,fragbuf-probes.h,$(fragbuf-root)/src/compat/probes,$(fragbuf-vendored)))
