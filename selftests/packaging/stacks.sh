# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The part of "make test-build" that builds against a stand-in for a vendor's RDMA stack.

# stand_in DIR: a vendor's tree, of the kernel's own headers and of symbols with other CRCs.
stand_in()
{
	local common=("$KERNEL_DIR"/root/usr/src/linux-headers-*-common)

	mkdir -p "$1"/include/{linux,uapi}
	cp -r "${common[0]}/include/rdma" "$1/include"
	cp -r "${common[0]}/include/uapi/rdma" "$1/include/uapi"
	# Like the real one, it is read before a file's first line, and makes each module need its own.
	cat >"$1/include/linux/compat-2.6.h" <<-'END'
		#define STAND_IN_COMPAT 1
		#include <linux/module.h>
		void stand_in_dependency(void);
		#undef module_init
		#define module_init(fn) int __init init_module(void) { stand_in_dependency(); return fn(); } \
			___ADDRESSABLE(init_module, __initdata);
	END
	printf '#ifndef STAND_IN_COMPAT\n#error compat-2.6.h comes first\n#endif\n' \
		>>"$1/include/rdma/ib_verbs.h"
	grep drivers/infiniband/core "$KERNEL_DIR/build/Module.symvers" |
		sed 's/^0x..../0x0fed/' >"$1/Module.symvers"
	printf '0x0fed0000\tstand_in_dependency\tcompat/mlx_compat\tEXPORT_SYMBOL_GPL\t\n' >>"$1/Module.symvers"
}

# uses_stand_in DIR OBJECT MODULE
uses_stand_in()
{
	grep -q "$WORK/ofa_kernel/.*/ib_verbs.h" "$1/$(dirname "$2")/.${2##*/}.cmd"
	modprobe --dump-modversions "$1/$3" | grep '^0x0fed.*ib_register_client'
}

vendor_stack()
{
	local ofed probe=(kernel_make "$WORK/stack" src/module.o)

	use_kernel 6.12
	ofed=$WORK/ofa_kernel/x86_64/$KERNEL_RELEASE
	stand_in "$ofed"
	copy_sources "$WORK/tree"
	says "vendor RDMA stack in $ofed" top_make install "DESTDIR=$WORK/dest" \
		"OFED_SEARCH=$WORK/ofa_kernel"
	uses_stand_in "$WORK/tree" src/mr/mr.o fragbuf.ko
	[[ $(modinfo -F rdma_stack "$WORK/tree/fragbuf.ko") == "$ofed" ]]
	[[ $(modinfo -F depends "$WORK/tree/fragbuf.ko") == *ib_core* ]]

	build_client 9p
	build_client minimal
	uses_stand_in "$WORK/client" main.o fragbuf_minimal.ko
	# A client that has its own support for vendor stacks names their symbols too.
	sed -i "s|\tdrivers/|\t$ofed/drivers/|" "$ofed/Module.symvers"
	top_make install "DESTDIR=$WORK/dest" "OFED_SEARCH=$WORK/ofa_kernel"
	build_client minimal "KBUILD_EXTRA_SYMBOLS=$ofed/Module.symvers"
	uses_stand_in "$WORK/client" main.o fragbuf_minimal.ko
	refuses "built against another RDMA stack" build_client minimal OFED=no

	mirror_sources "$WORK/stack"
	says "vendor RDMA stack in $ofed" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
	says "RDMA stack of kernel" "${probe[@]}" "OFED_SEARCH=$WORK/ofa_kernel" OFED=no
	refuses "no vendor RDMA stack is installed" "${probe[@]}" OFED=yes
	refuses "symbols of another RDMA stack" "${probe[@]}" "KBUILD_EXTRA_SYMBOLS=$ofed/Module.symvers"
	(use_kernel 6.1 && refuses "was built for kernel" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include")

	# A header that only the kernel has is an error, whoever includes it.
	rm "$ofed/include/rdma/rw.h"
	sed -i '1a #include <rdma/rw.h>' "$WORK/tree/samples/minimal/client.c"
	# Precompiling moves the build folder's include path to the end.
	CCACHE_PREFIX='' CCACHE_DISABLE=1 refuses "the vendor RDMA stack has no rdma/rw.h" build_client minimal
	mv "$ofed/include/rdma/rdma_cm.h" "$WORK"
	refuses "has no include/rdma/rdma_cm.h" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
	mv "$WORK/rdma_cm.h" "$ofed/include/rdma"

	sed -i '1s/^0x0fed/0x1fed/' "$ofed/Module.symvers"
	refuses "an older build of it" build_client minimal
	cp "$KERNEL_DIR/build/Module.symvers" "$ofed"
	refuses "the symbols of the kernel's own stack" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
	rm "$ofed/Module.symvers"
	refuses "has no Module.symvers" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
}

# RHEL links the vendor's modules for one kernel into its siblings, but not their headers.
stack_of_a_sibling_kernel()
{
	local root=$WORK/weak sibling=6.12.0-sibling probe ofed

	use_kernel 6.12
	ofed=$root/ofa_kernel/x86_64/$sibling
	probe=(kernel_make "$root/tree" src/module.o "INSTALL_MOD_PATH=$root" "OFED_SEARCH=$root/ofa_kernel")
	mirror_sources "$root/tree"
	install -D /dev/null "$root/lib/modules/$sibling/extra/ofa/ib_core.ko"
	mkdir -p "$root/lib/modules/$KERNEL_RELEASE/weak-updates/ofa"
	ln -s "$root/lib/modules/$sibling/extra/ofa/ib_core.ko" "$_"

	refuses "whose headers for $sibling are missing" "${probe[@]}"
	stand_in "$ofed"
	says "vendor RDMA stack in $ofed" "${probe[@]}"
	says "vendor RDMA stack in $ofed" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
	rm -r "${root:?}/lib/modules/$sibling"
	says "RDMA stack of kernel" "${probe[@]}"
}
