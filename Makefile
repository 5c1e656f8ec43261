# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(or $(KVER),$(shell uname -r))/build
VM := selftests/vm/run

# Some headers packages ask for BTF without depending on the tool that makes it.
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR) \
	$(if $(shell command -v $(or $(PAHOLE),pahole)),,CONFIG_DEBUG_INFO_BTF_MODULES=)

define HELP
Building; needs only a compiler and the kernel's headers:
  make [KDIR=dir]     fragbuf.ko, fragbuf_test.ko and the samples
      OFED=no, OFED_INCLUDE_PATH=dir        choose the RDMA stack
      FRAGBUF_TESTS=n, FRAGBUF_SAMPLES=n    leave those out
      FRAGBUF_BENCH=y                       add the benchmark
  make install        the modules, and what clients build against [DESTDIR=dir]
  make uninstall      remove them again
  make deb            fragbuf-dkms and fragbuf-9p-dkms, in .build/deb
  make clean          remove what a build made; distclean also removes .build

In QEMU guests; these install the Debian packages that they lack:
  make demo           a file through SEND, RDMA READ and RDMA WRITE
      FILE=path, SIZE=64K, FRAG_SIZE=4K
  make demo-fs        mount 9P over RDMA, and copy a source tree
  make demo-nfs       the same over NFS, from a client guest to a server guest
  make shell          a guest with the modules loaded [SETUP=direct|bounce|iommu]
  make test           the selftests, on 6.1 and 6.12
      TEST=suite or suite.name, SETUP=name, SEED=n, CALLS=n
      QUICK=y         leave out what .ci/run sees elsewhere; also for test-debug and test-build
  make test-debug     the selftests, under sanitizers and fault injection
  make test-all       the selftests, on every kernel
  make test-nfs       the NFS sample, on 6.1 and 6.12 [SHORT=y for a selection]
  make test-build     other kernels, clang, clients, vendoring, vendor stacks
  make test-dkms      the packages, from installation to removal
  make coverage       the lines of src/ that test-debug does not reach
  make mutants        check that the tests notice broken code
  make bench          instructions, beside the baselines [WALL=y for time]
  make lint           checkpatch, shellcheck, sparse, W=1, the floors of src/ and the manual
  make docs           write docs/reference.md from the headers
      KERNEL=5.10|6.1|6.12|7.x|arm64|arm64-64k|debug   for demo, shell, test and bench
endef

modules: check-kdir
	$(KBUILD) modules

check-kdir:
	@test -f $(KDIR)/Makefile || { echo "fragbuf: there are no kernel headers in $(KDIR);" \
		"install them, or name them with KDIR=" >&2; exit 1; }

install: modules
	packaging/install.sh modules "$(DESTDIR)"

uninstall:
	packaging/install.sh remove "$(DESTDIR)" "$(or $(KVER),$(shell \
		sed -n 's/^fragbuf-built-release := //p' rdma-stack.mk 2>/dev/null),$(shell uname -r))"

# Not through Kbuild, so that it needs no kernel.
clean:
	@find . \( -name .git -o -name .build \) -prune -o \( -name '*.o' -o -name '*.ko' -o \
		-name '*.mod' -o -name '*.mod.c' -o -name '.*.cmd' -o -name '.*.d' -o -name '*.gcno' -o \
		-name Module.symvers -o -name modules.order -o -name '*-probes.h' -o \
		-name '*-probes.h.d' -o -name rdma-stack.mk -o -name rdma-stack.symvers \) \
		-prune -exec rm -r {} +
	@! test -f selftests/Makefile || $(MAKE) -s -C selftests clean

distclean: clean
	rm -rf .build

demo demo-fs demo-nfs shell bench:
	@$(VM) $@ $(or $(KERNEL),6.12)

test test-nfs:
	@$(VM) $@ $(or $(KERNEL),6.1 6.12)

test-debug:
	@$(VM) test debug

test-all:
	@$(VM) test 5.10 6.1 6.12 7.x arm64 arm64-64k

test-build test-dkms coverage mutants lint docs deb:
	@$(VM) $@

help:
	@:$(info $(HELP))

.PHONY: modules check-kdir install uninstall clean distclean demo demo-fs shell bench test \
	test-debug test-all test-build test-dkms coverage mutants lint docs deb help \
	demo-nfs test-nfs
