# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make test-build": other kernels and compilers, clients, vendoring and vendor stacks.

WORK=$OUT/matrix
MATRIX_PACKAGES=(clang lintian)

builds_for()
{
	use_kernel "$1"
	build_modules
	[[ -e $BUILD/samples/9p/9pnet_fragbuf.ko ]]
}

builds_with_clang()
{
	use_kernel clang
	mirror_sources "$WORK/clang"
	# That tree has no symbols to link against.
	CCACHE_PREFIX='' kernel_make "$WORK/clang" KBUILD_MODPOST_WARN=1 FRAGBUF_TESTS=n modules \
		>"$WORK/clang/make.log" 2>&1 || { cat "$WORK/clang/make.log"; false; }
	[[ $(modinfo -F name "$WORK/clang/fragbuf.ko") == fragbuf ]]
	! grep -E '(warning|error):' "$WORK/clang/make.log" || false
	grep -q 'clang version' "$WORK/clang/fragbuf.ko"
}

# top_make ARGUMENT...: as a user would call it, in a fresh copy.
top_make()
{
	cached_make -C "$WORK/tree" "-j${JOBS:-$(nproc)}" "KDIR=$KERNEL_DIR/build" \
		CONFIG_DEBUG_INFO= FRAGBUF_TESTS=n FRAGBUF_SAMPLES=n "$@"
}

# build_client SAMPLE ARGUMENT...: against the copy that "make install" has made.
build_client()
{
	rm -rf "$WORK/client"
	cp -r "$WORK/tree/samples/$1" "$WORK/client"
	quiet_make "$WORK/client" "FRAGBUF_DIR=$WORK/dest/lib/modules/$KERNEL_RELEASE/fragbuf" \
		"${@:2}" modules
}

# kbuild_cleans DIR ARGUMENT...: as DKMS does, before and after each build.
kbuild_cleans()
{
	# By its own name, since Kbuild's "find" follows no link.
	BUILD_ALIAS=$1 kernel_make "$@" clean
	! find "$1" -name '*.ko' -o -name '*.o' -o -name '*-probes.h*' -o -name 'rdma-stack.mk' -o \
		-name '*.symvers' | grep . || die "clean has left those"
}

installs_for_clients()
{
	use_kernel 6.12
	copy_sources "$WORK/tree"
	kbuild_cleans "$WORK/tree"
	says "RDMA stack of kernel $KERNEL_RELEASE" top_make install "DESTDIR=$WORK/dest"
	[[ $(modinfo -F version "$WORK/tree/fragbuf.ko") == "$(version)" ]]

	# Every symbol that is exported is in the public headers, and none is for tests.
	cut -f 2 "$WORK/tree/Module.symvers" | while read -r symbol; do
		grep -rqw "$symbol" "$TOP/include" || die "$symbol is exported but not public"
	done

	build_client 9p
	[[ $(modinfo -F depends "$WORK/client/9pnet_fragbuf.ko") == *fragbuf* ]]
	(use_kernel 6.1 && refuses "holds no build for kernel" quiet_make "$WORK/client" \
		"FRAGBUF_DIR=$WORK/tree" modules)
	kbuild_cleans "$WORK/client" "FRAGBUF_DIR=$WORK/tree"

	top_make uninstall "DESTDIR=$WORK/dest"
	[[ -z $(find "$WORK/dest/lib/modules" -mindepth 2) ]]
	kbuild_cleans "$WORK/tree"
}

probes_follow_the_kernel()
{
	local header=$WORK/probes/fragbuf-probes.h

	mirror_sources "$WORK/probes"
	use_kernel 6.1
	kernel_make "$WORK/probes" src/module.o
	grep -q HAVE_ITER_PIPE "$header"
	! kernel_make "$WORK/probes" src/module.o | grep PROBE || die "nothing had changed"
	use_kernel 6.12
	kernel_make "$WORK/probes" src/module.o
	! grep HAVE_ITER_PIPE "$header" || die "a probe's result is stale"

	printf '/* Absent if: something_else */\n#include <linux/uio.h>\nint probe = misspelt;\n' \
		>"$WORK/probes/src/compat/probes/broken.c"
	refuses "'misspelt' undeclared" kernel_make "$WORK/probes" src/module.o
}

unsupported_kernels()
{
	local output

	use_kernel 6.12
	mirror_sources "$WORK/unsupported"
	refuses "has no RDMA support" kernel_make "$WORK/unsupported" CONFIG_INFINIBAND= modules
	refuses "no kernel headers in /nowhere" make -C "$WORK/unsupported" KDIR=/nowhere

	# A kernel so old that it has none of the headers.
	output=$("$TOP/src/kbuild/probe.sh" "$WORK/old.h" "$TOP/src/compat/probes" \
		 gcc -nostdinc "-I$TOP/include" 2>&1) && die "the probes passed"
	echo "$output"
	[[ $(grep -vc PROBE <<<"$output") == 1 && $output == *"needs Linux 5.10"* ]]
}

# stand_in DIR: a vendor's tree, of the kernel's own headers and of symbols with other CRCs.
stand_in()
{
	local common=("$KERNEL_DIR"/root/usr/src/linux-headers-*-common)

	mkdir -p "$1"/include/{linux,uapi}
	cp -r "${common[0]}/include/rdma" "$1/include"
	cp -r "${common[0]}/include/uapi/rdma" "$1/include/uapi"
	echo '#define STAND_IN_COMPAT 1' >"$1/include/linux/compat-2.6.h"
	printf '#ifndef STAND_IN_COMPAT\n#error compat-2.6.h comes first\n#endif\n' \
		>>"$1/include/rdma/ib_verbs.h"
	grep drivers/infiniband/core "$KERNEL_DIR/build/Module.symvers" |
		sed 's/^0x..../0x0fed/' >"$1/Module.symvers"
}

# uses_stand_in DIR OBJECT MODULE
uses_stand_in()
{
	grep -q "$WORK/ofa_kernel/.*/ib_verbs.h" "$1/$(dirname "$2")/.${2##*/}.cmd"
	modprobe --dump-modversions "$1/$3" | grep -q '^0x0fed.*ib_register_client'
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
	[[ $(modinfo -F depends "$WORK/tree/fragbuf.ko") == ib_core ]]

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

	sed -i '1s/^0x0fed/0x1fed/' "$ofed/Module.symvers"
	refuses "an older build of it" build_client minimal
	cp "$KERNEL_DIR/build/Module.symvers" "$ofed"
	refuses "the symbols of the kernel's own stack" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
	rm "$ofed/Module.symvers"
	refuses "has no Module.symvers" "${probe[@]}" "OFED_INCLUDE_PATH=$ofed/include"
}

vendored_side_by_side()
{
	local name dir

	use_kernel 6.12
	build_modules
	cp -aL "$BUILD"/{fragbuf.ko,selftests/module/fragbuf_test.ko,samples/minimal/*.ko} \
		-t "$WORK/vendored"
	for name in myfs_a myfs_b; do
		dir=$WORK/vendored/$name
		mkdir -p "$dir/fragbuf"
		cp "$TOP"/samples/minimal/{client.[ch],main.c} "$dir"
		cp -r "$WORK"/sources/{vendor.mk,include,src} "$dir/fragbuf"
		sed "s/myfs/$name/" "$TOP/selftests/clients/vendored.Kbuild" >"$dir/Kbuild"
		quiet_make "$dir" modules
		[[ ! -s $dir/Module.symvers ]]
	done

	BUILD=$WORK/vendored
	prepare_guest base
	machine direct 2 1024
	boot vendored /in-guest/vendored.sh
	kbuild_cleans "$dir"
}

packages_are_clean()
{
	build_debs
	lintian --fail-on error,warning "$OUT"/deb/*.deb
}

test_build()
{
	need_packages "${MATRIX_PACKAGES[@]}"
	need_deb_tools
	use_kernel 5.10
	use_kernel 7.x
	[[ -n ${QUICK-} ]] || use_kernel clang
	rm -rf "$WORK"
	mkdir -p "$WORK/vendored"
	copy_sources "$WORK/sources"

	check builds_for 5.10
	check builds_for 6.1
	check builds_for 6.12
	check builds_for 7.x
	[[ -n ${QUICK-} ]] || check builds_with_clang
	check installs_for_clients
	check probes_follow_the_kernel
	check unsupported_kernels
	check vendor_stack
	check vendored_side_by_side
	check packages_are_clean
	finish_checks
}
