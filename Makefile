# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(or $(KVER),$(shell uname -r))/build
VM := selftests/run
SETTINGS := KDIR ARCH CROSS_COMPILE LLVM OFED OFED_INCLUDE_PATH OFED_SEARCH FRAGBUF_TESTS FRAGBUF_SAMPLES
STAGE := $(CURDIR)/.staged

# $(call without,NAME...): the command line's variables but for those. A value may have spaces.
without = $(subst <space>,\ ,$(filter-out $(1),$(subst \ ,<space>,$(MAKEOVERRIDES))))

# These reach the installation through the environment, and must not change the build.
MAKEOVERRIDES := $(call without,DESTDIR=% INSTALL_MOD_% MODLIB=% DEPMOD=%)

# Kbuild takes gcc unless it is told otherwise, whatever built the kernel.
configured = $(shell grep -sx CONFIG_$(1)=y "$(KDIR)/.config")
COMPILER = $(if $(LLVM)$(filter command,$(origin CC)),,$(if $(call configured,CC_IS_CLANG), \
	$(if $(call configured,LD_IS_LLD),LLVM=1,CC=clang)))

# Some headers packages ask for BTF without depending on the tool that makes it.
KBUILD = $(MAKE) -C $(KDIR) M=$(CURDIR) $(COMPILER) INSTALL_MOD_PATH= \
	$(if $(shell command -v $(or $(PAHOLE),pahole)),,CONFIG_DEBUG_INFO_BTF_MODULES=)

define HELP
Building; needs only a compiler and the kernel's headers:
  make [KDIR=dir]     fragbuf.ko, the test modules and the samples
      OFED=no, OFED_INCLUDE_PATH=dir        choose the RDMA stack
      FRAGBUF_TESTS=n, FRAGBUF_SAMPLES=n    leave those out
      FRAGBUF_BENCH=y                       add the benchmark
  make install        the modules, and what clients build against
      DESTDIR=dir, and the variables of Kbuild's modules_install
  make uninstall      remove them again
  make deb, make rpm  fragbuf and its transports for DKMS, in .build/deb or .build/rpm
  make report DEVICE=mlx5_0   as root: loads this build, tests and measures it on that device
  make clean          remove what a build made; distclean also removes .build

In QEMU guests; these install the Debian packages that they lack:
  make demo           a file through SEND, RDMA READ and RDMA WRITE
      FILE=path, SIZE=64K, FRAG_SIZE=4K
      DEVICE=mlx5     through the real mlx5 driver, on a model of the adapter
  make demo-fs        mount 9P over RDMA, and copy a source tree
  make demo-nfs       the same over NFS, from a client guest to a server guest
  make shell          a guest with the modules loaded [SETUP=direct|bounce|iommu|mlx5-direct]
  make test           the selftests, on 6.1 and 6.12
      TEST=io, io/keys or io/keys.name; SETUP=name, SEED=n, CALLS=n
      QUICK=y         leave out what .ci/run sees elsewhere; also for test-debug and test-build
  make test-debug     the selftests, under sanitizers and fault injection
  make test-all       the selftests, on every kernel
  make soak           the random selftests with new seeds [MINUTES=60]
  make test-nfs       the NFS sample, on 6.1 and 6.12 [SHORT=y for a selection]
  make test-build     other kernels, clang, clients, vendoring, vendor stacks
  make test-dkms      the packages, from installation to removal
  make coverage       the lines of src/ that test-debug does not reach
  make mutants        check that the tests notice broken code
  make bench          instructions, beside the baselines [WALL=y for time]
  make bench-time     time on this processor, in User-Mode Linux
      ROWS=request        whole requests alone; ROWS='request, 4 KiB,' is one size
      ROWS='text|text'    only the rows with those in their names; SETUP=name, CPUS=n, CACHE_MIB=0
  make lint           checkpatch, shellcheck, sparse, W=1, the floors of src/ and the manual
  make docs           write docs/reference.md from the headers
      KERNEL=5.10|6.1|6.12|7.x|arm64|arm64-64k|debug   for demo, shell, test, soak and bench
endef

# With FRAGBUF_TESTS=try, as under DKMS, trouble with the tests does not cost fragbuf.ko.
modules: check-kdir
	@echo '$(foreach name,$(SETTINGS),$(if $($(name)),$(name)=$($(name))))' \
		'$(call without,CONFIG_MODULE_SIG% CONFIG_MODULE_COMPRESS%)' >.settings
	+$(KBUILD) modules $(if $(filter try,$(FRAGBUF_TESTS)),|| $(KBUILD) FRAGBUF_TESTS=failed modules)

check-kdir:
	@! pwd -P | grep -q "[[:space:]:;#%&*()\$$'\"\\]" || { echo "fragbuf: the kernel cannot build in" \
		"$$(pwd -P), whose name has a space or a special character; move the folder" >&2; exit 1; }
	@test -f "$(KDIR)/Makefile" || { echo "fragbuf: there are no kernel headers in $(KDIR);" \
		"install them, or name them with KDIR=" >&2; exit 1; }

# Installs for the kernel, and with the stack, of the last build, unless another kernel is named.
install modules_install: $(filter modules,$(MAKECMDGOALS))
	$(MAKE) $(if $(KVER)$(filter-out file,$(origin KDIR)),,$(shell cat .settings 2>/dev/null)) \
		$(MAKEOVERRIDES) build-and-install

build-and-install: modules
	@rm -rf $(STAGE)
	+$(KBUILD) -s MODLIB=$(STAGE) INSTALL_MOD_DIR=all DEPMOD=true cmd_depmod=: modules_install || \
		{ rm -rf $(STAGE); exit 1; }
	sh packaging/install.sh modules $(STAGE)

NAMED_RELEASE = $(or $(KVER),$(if $(filter-out file,$(origin KDIR)),$(or $(shell cut -s -d '"' -f 2 \
	"$(KDIR)/include/generated/utsrelease.h"),$(error there are no kernel headers in $(KDIR)))))
BUILT_RELEASE = $(shell sed -n 's/^fragbuf-built-release := //p' rdma-stack.mk 2>/dev/null)

uninstall:
	sh packaging/install.sh remove "$(or $(NAMED_RELEASE),$(BUILT_RELEASE),$(shell uname -r))"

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
		-name .settings -o -name .staged \) \
		-prune -exec rm -r {} +
	@! test -f selftests/Makefile || $(MAKE) -s -C selftests clean

distclean: clean
	rm -rf .build

demo demo-fs demo-nfs shell bench soak:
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
	demo-nfs test-nfs bench-time soak report modules_install build-and-install
