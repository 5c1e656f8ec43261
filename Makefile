# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(or $(KVER),$(shell uname -r))/build
VM := selftests/run
SETTINGS := KDIR OFED OFED_INCLUDE_PATH OFED_SEARCH FRAGBUF_TESTS FRAGBUF_SAMPLES

# Some headers packages ask for BTF without depending on the tool that makes it.
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR) \
	$(if $(shell command -v $(or $(PAHOLE),pahole)),,CONFIG_DEBUG_INFO_BTF_MODULES=)

define HELP
Building; needs only a compiler and the kernel's headers:
  make [KDIR=dir]     fragbuf.ko, the test modules and the samples
      OFED=no, OFED_INCLUDE_PATH=dir        choose the RDMA stack
      FRAGBUF_TESTS=n, FRAGBUF_SAMPLES=n    leave those out
      FRAGBUF_BENCH=y                       add the benchmark
  make install        the modules, and what clients build against [DESTDIR=dir]
  make uninstall      remove them again
  make deb, make rpm  fragbuf-dkms and fragbuf-9p-dkms, in .build/deb or .build/rpm
  make report DEVICE=mlx5_0   as root: loads this build, tests and measures it on that device
  make clean          remove what a build made; distclean also removes .build

In QEMU guests; these install the Debian packages that they lack:
  make demo           a file through SEND, RDMA READ and RDMA WRITE
      FILE=path, SIZE=64K, FRAG_SIZE=4K
  make demo-fs        mount 9P over RDMA, and copy a source tree
  make demo-nfs       the same over NFS, from a client guest to a server guest
  make shell          a guest with the modules loaded [SETUP=direct|bounce|iommu]
  make test           the selftests, on 6.1 and 6.12
      TEST=io, io/keys or io/keys.name; SETUP=name, SEED=n, CALLS=n
      QUICK=y         leave out what .ci/run sees elsewhere; also for test-debug and test-build
  make test-debug     the selftests, under sanitizers and fault injection
  make test-all       the selftests, on every kernel
  make test-nfs       the NFS sample, on 6.1 and 6.12 [SHORT=y for a selection]
  make test-build     other kernels, clang, clients, vendoring, vendor stacks
  make test-dkms      the packages, from installation to removal
  make coverage       the lines of src/ that test-debug does not reach
  make mutants        check that the tests notice broken code
  make bench          instructions, beside the baselines [WALL=y for time]
  make bench-time     time on this processor, in User-Mode Linux
      ROWS='text|text'    only the rows with those in their names; SETUP=name, CPUS=n, CACHE_MIB=0
  make lint           checkpatch, shellcheck, sparse, W=1, the floors of src/ and the manual
  make docs           write docs/reference.md from the headers
      KERNEL=5.10|6.1|6.12|7.x|arm64|arm64-64k|debug   for demo, shell, test and bench
endef

# With FRAGBUF_TESTS=try, as under DKMS, trouble with the tests does not cost fragbuf.ko.
modules: check-kdir
	@echo '$(foreach name,$(SETTINGS),$(if $($(name)),$(name)=$($(name)))) $(MAKEOVERRIDES)' >.settings
	+$(KBUILD) modules $(if $(filter try,$(FRAGBUF_TESTS)),|| $(KBUILD) FRAGBUF_TESTS=failed modules)

check-kdir:
	@! pwd -P | grep -q "[[:space:]:;#%&*()\$$'\"\\]" || { echo "fragbuf: the kernel cannot build in" \
		"$$(pwd -P), whose name has a space or a special character; move the folder" >&2; exit 1; }
	@test -f "$(KDIR)/Makefile" || { echo "fragbuf: there are no kernel headers in $(KDIR);" \
		"install them, or name them with KDIR=" >&2; exit 1; }

# Installs for the kernel, and with the stack, of the last build, unless another kernel is named.
install: $(filter modules,$(MAKECMDGOALS))
	$(MAKE) $(if $(KVER)$(filter-out file,$(origin KDIR)),,$(shell cat .settings 2>/dev/null)) \
		$(MAKEOVERRIDES) modules
	packaging/install.sh modules "$(DESTDIR)"

uninstall:
	packaging/install.sh remove "$(DESTDIR)" "$(or $(KVER),$(shell \
		sed -n 's/^fragbuf-built-release := //p' rdma-stack.mk 2>/dev/null),$(shell uname -r))"

report:
	@$(MAKE) FRAGBUF_BENCH=y modules >&2
	@! test -f selftests/Makefile || $(MAKE) -C selftests install >&2
	@selftests/report.sh "$(DEVICE)"

# Not through Kbuild, so that it needs no kernel.
clean:
	@find . \( -name .git -o -name .build \) -prune -o \( -name '*.o' -o -name '*.ko' -o \
		-name '*.mod' -o -name '*.mod.c' -o -name '.*.cmd' -o -name '.*.d' -o -name '*.gcno' -o \
		-name Module.symvers -o -name modules.order -o -name '*-probes.h' -o \
		-name '*-probes.h.d' -o -name 'rdma-stack.[dm]*' -o -name rdma-stack.symvers -o \
		-name .settings \) \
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

bench-time test-build test-dkms coverage mutants lint docs deb rpm:
	@$(VM) $@

help:
	@:$(info $(HELP))

.PHONY: modules check-kdir install uninstall clean distclean demo demo-fs shell bench test \
	test-debug test-all test-build test-dkms coverage mutants lint docs deb rpm help \
	demo-nfs test-nfs bench-time report
