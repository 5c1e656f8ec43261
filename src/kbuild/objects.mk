# SPDX-License-Identifier: GPL-2.0
# The library's objects, for fragbuf.ko and for a client that vendors them.

fragbuf-library := $(patsubst $(fragbuf-root)/%.c,%.o,$(sort $(wildcard \
	$(foreach folder,core map pool mr buffer io queue chan,$(fragbuf-root)/src/$(folder)/*.c)))) \
	src/init.o $(if $(CONFIG_FAULT_INJECTION_DEBUG_FS),src/compat/fault.o)
