# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make test-build": other kernels and compilers, clients, upgrades, vendoring and packages.

WORK=$OUT/matrix
MATRIX_PACKAGES=(lintian rpm rpmlint)

builds_for()
{
	use_kernel "$1"
	build_modules "${@:2}"
	[[ -e $BUILD/samples/9p/9pnet_fragbuf.ko ]]
}

builds_with_shuffled_structs()
{
	need_packages "gcc-$(gcc -dumpversion)-plugin-dev"
	use_kernel randstruct
	grep -qx CONFIG_RANDSTRUCT=y "$KERNEL_DIR/build/.config"
	mirror_sources "$WORK/randstruct"
	CCACHE_PREFIX='' kernel_make "$WORK/randstruct" KBUILD_MODPOST_WARN=1 modules
	[[ -e $WORK/randstruct/selftests/fragbuf_cases.ko ]]
}

builds_with_clang()
{
	need_packages clang
	use_kernel clang
	mirror_sources "$WORK/clang"
	refuses "LLVM=1" make -C "$KERNEL_DIR/build" "M=$WORK/clang" src/module.o
	# That tree has no symbols to link against.
	make -C "$WORK/clang" "-j${JOBS:-$(nproc)}" "KDIR=$KERNEL_DIR/build" KBUILD_MODPOST_WARN=1 FRAGBUF_TESTS=n \
		>"$WORK/clang/make.log" 2>&1 || { cat "$WORK/clang/make.log"; false; }
	[[ $(modinfo -F name "$WORK/clang/fragbuf.ko") == fragbuf ]]
	! grep -E '(warning|error):' "$WORK/clang/make.log" || false
	grep -q 'clang version' "$WORK/clang/fragbuf.ko"
}

# The kernel here only says what it was called with.
kernels_compiler_is_used()
{
	local dir=$WORK/compiler
	local call=(make -s -C "$dir/tree" "KDIR=$dir")

	install -D -t "$dir/tree" "$TOP/Makefile"
	# shellcheck disable=SC2016 # for make
	printf 'CC := gcc\nmodules:\n\t@echo "[$(CC) $(LLVM)]"\n' >"$dir/Makefile"
	echo CONFIG_CC_IS_GCC=y >"$dir/.config"
	says '[gcc ]' "${call[@]}"
	echo CONFIG_CC_IS_CLANG=y >"$dir/.config"
	says '[clang ]' "${call[@]}"
	echo CONFIG_LD_IS_LLD=y >>"$dir/.config"
	says '[gcc 1]' "${call[@]}"
	says '[gcc -19]' env LLVM=-19 "${call[@]}"
	says '[clang-19 ]' "${call[@]}" CC=clang-19
}

# top_make ARGUMENT...: as a user would call it, in a fresh copy.
top_make()
{
	cached_make -C "${TREE:-$WORK/tree}" "-j${JOBS:-$(nproc)}" "KDIR=$KERNEL_DIR/build" \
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
	says "RDMA stack of kernel $KERNEL_RELEASE" top_make
	# With no word of the kernel, it installs for the one that it has built for.
	CCACHE_PREFIX=$VM_DIR/precompile PRECOMPILED=$KERNEL_DIR/precompiled \
		make -C "$WORK/tree" install "DESTDIR=$WORK/dest"
	[[ $(cd "$WORK/dest/lib/modules/$KERNEL_RELEASE/extra/fragbuf" && echo *) == fragbuf.ko.xz ]]
	[[ $(modinfo -F version "$WORK/tree/fragbuf.ko") == "$(version)" ]]

	# Every symbol that is exported is in the public headers, and none is for tests.
	grep -qw "fragbuf_$(version | tr . _)_differs_so_rebuild_client" "$WORK/tree/Module.symvers"
	cut -f 2 "$WORK/tree/Module.symvers" | grep -v _so_rebuild_client | while read -r symbol; do
		grep -rqw "$symbol" "$TOP/include" || die "$symbol is exported but not public"
	done

	build_client 9p
	[[ $(modinfo -F depends "$WORK/client/9pnet_fragbuf.ko") == *fragbuf* ]]
	(use_kernel 6.1 && refuses "holds no build for kernel" quiet_make "$WORK/client" \
		"FRAGBUF_DIR=$WORK/tree" modules)
	kbuild_cleans "$WORK/client" "FRAGBUF_DIR=$WORK/tree"

	unpack_released "$WORK/released" samples
	build_client ../../released/samples/minimal
	build_client ../../released/samples/9p
	[[ -e $WORK/client/9pnet_fragbuf.ko ]]
	[[ -n ${QUICK-} ]] || build_client ../../released/samples/nfs

	top_make install FRAGBUF_SAMPLES=y "DESTDIR=$WORK/dest"
	holds "$WORK/dest/lib/modules/$KERNEL_RELEASE/extra/fragbuf" {,9pnet_,rpcrdma_}fragbuf.ko.xz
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
	install -D -t "$WORK/two words" "$TOP/Makefile"
	refuses "has a space" make -C "$WORK/two words" "KDIR=$KERNEL_DIR/build"

	# A kernel so old that it has none of the headers.
	output=$("$TOP/src/kbuild/probe.sh" "$WORK/old.h" "$TOP/src/compat/probes" \
		 gcc -nostdinc "-I$TOP/include" 2>&1) && die "the probes passed"
	echo "$output"
	[[ $(grep -vc PROBE <<<"$output") == 1 && $output == *"needs Linux 5.10"* ]]
}

vendored_side_by_side()
{
	local name dir

	use_kernel 6.12
	build_modules
	cp -aL "$BUILD"/{fragbuf.ko,selftests/{,hooks/}*.ko,samples/minimal/*.ko} \
		-t "$WORK/vendored"
	for name in myfs_a myfs_b; do
		dir=$WORK/vendored/$name
		mkdir -p "$dir/fragbuf"
		cp "$TOP"/samples/minimal/{client.[ch],main.c} "$dir"
		cp -r "$WORK"/sources/{vendor.mk,include,src} "$dir/fragbuf"
		sed "s/myfs/$name/" "$TOP/selftests/packaging/clients/vendored.Kbuild" >"$dir/Kbuild"
		quiet_make "$dir" modules
		[[ ! -s $dir/Module.symvers ]]
	done

	BUILD=$WORK/vendored
	prepare_guest base
	machine direct 2 1024
	boot vendored /in-guest/vendored.sh
	kbuild_cleans "$dir"
}

# A client loads only beside the headers that it was compiled with. The debug kernel has no
# symbol versions, which would hide that.
other_layouts_are_refused()
{
	local dir=$WORK/layouts name

	use_kernel debug
	! grep CONFIG_MODVERSIONS=y "$KERNEL_DIR/build/.config" || die "this kernel checks versions itself"
	build_modules
	mkdir -p "$dir/guest"
	cp -L "$BUILD"/{fragbuf.ko,selftests/{,hooks/}*.ko,samples/minimal/*.ko} "$dir/guest"
	unpack_released "$dir/released" include samples/minimal
	mkdir "$dir/grown"
	cp -r "$TOP/include" "$dir/grown"
	sed -i 's/^struct fragbuf_pool_attr {$/&\n\tu64 added;/' "$dir/grown/include/fragbuf/pool.h"

	# Only the headers differ, so the symbols that those would have brought are left unresolved.
	for name in released grown; do
		cp "$dir"/released/samples/minimal/{client.[ch],main.c} "$dir/$name"
		printf '%s\n' "obj-m := $name.o" "$name-y := client.o main.o" "fragbuf-root := $dir/$name" \
			"include $TOP/src/kbuild/compat.mk" >"$dir/$name/Kbuild"
		ln -s "$TOP/src" "$dir/$name"
		kernel_make "$dir/$name" KBUILD_MODPOST_WARN=1 modules
		cp "$dir/$name/$name.ko" "$dir/guest"
	done

	BUILD=$dir/guest
	prepare_guest base
	machine direct 2 1024
	boot layouts /in-guest/layouts.sh
}

# What "make report" runs, on rxe0 or mlx5_0.
reports_on_a_device()
{
	local tree=$WORK/report

	use_kernel 6.12
	build_modules FRAGBUF_BENCH=y
	prepare_guest base
	mkdir -p "$tree/built/selftests"
	cp -r "$BUILD/guest-base/selftests" "$tree/built/selftests/kselftest_install"
	cp "$TOP/selftests/report.sh" "$tree/built/selftests"
	(cd "$BUILD" && cp -L --parents -t "$tree/built" fragbuf.ko selftests/{,hooks/,bench/}*.ko \
		selftests/bench/run.sh)
	pack "$tree" >"$tree.cpio"
	machine direct 2 1024
	EXTRA_INITRDS=("$tree.cpio")
	[[ $1 == rxe0 ]] || give_mlx5
	boot report "rmmod fragbuf_cases fragbuf_test fragbuf && ! /built/selftests/report.sh none &&
		CALLS=1000 CACHE_MIB=1 /built/selftests/report.sh $1 && [ ! -e /sys/module/fragbuf ]" |
		tee "$tree.out"
	grep -q "^[1-9][0-9]* passed on $1, 0 failed" "$tree.out"
	grep -q '^region-write  *the right bytes' "$tree.out"
	grep -Eq '^64K +the right bytes' "$tree.out"
	grep -q '^pool get + free  *cold' "$tree.out"
}

# The manual's steps, with the modprobe that a real system has.
nfs_transport_is_chosen()
{
	prepare_nfs_server
	use_kernel 6.12
	build_modules
	prepare_nfs_guest
	with_programs kmod bin/kmod
	machine direct 1 768
	beside_nfs_server boot nfs-choice /in-guest/nfs-choice.sh
}

# Without its server, a hard mount would wait until the guest's time is up.
dead_nfs_server_ends_the_run()
{
	prepare_nfs_server
	use_kernel 6.12
	build_modules
	prepare_nfs_guest
	machine direct 1 768
	refuses "The server guest has ended" beside_nfs_server boot nfs-dead-server \
		'. /selftests/lib.sh; . /selftests/nfs-lib.sh; join_server
		on_server "reboot -f" & sleep 30'
}

packages_are_clean()
{
	local name

	build_debs
	lintian --fail-on error,warning "$OUT"/deb/*.deb
	build_rpms
	rpmlint --strict --rpmlintrc "$TOP/packaging/fragbuf.rpmlintrc" "$OUT"/rpm/*.rpm

	for name in fragbuf{,-9p,-nfs}-dkms; do
		mkdir -p "$WORK/rpm/$name" "$WORK/deb"
		dpkg-deb -x "$OUT/deb/${name}_"*.deb "$WORK/deb/$name"
		rpm2cpio "$OUT/rpm/$name"-*.rpm | cpio --quiet -id -D "$WORK/rpm/$name"
		diff -r "$WORK"/{deb,rpm}/"$name"/usr/src
	done
	use_kernel 6.12
	kbuild_cleans "$WORK/deb/fragbuf-dkms/usr/src/fragbuf-$(version)"
}

test_build()
{
	need_packages "${MATRIX_PACKAGES[@]}" "${DEB_PACKAGES[@]}"
	use_kernel 5.10
	use_kernel 7.x
	rm -rf "$WORK"
	mkdir -p "$WORK/vendored"
	copy_sources "$WORK/sources"

	check builds_for 5.10 ${QUICK:+FRAGBUF_TESTS=try}
	check builds_for 6.1
	check builds_for 6.12
	check builds_for 7.x FRAGBUF_BENCH=y ${QUICK:+FRAGBUF_TESTS=try}
	[[ -n ${QUICK-} ]] || check builds_with_clang
	[[ -n ${QUICK-} ]] || check builds_with_shuffled_structs
	check installs_for_clients
	check install_follows_kbuild
	check kernels_compiler_is_used
	check probes_follow_the_kernel
	check unsupported_kernels
	check vendor_stack
	check stack_of_a_sibling_kernel
	check vendored_side_by_side
	[[ -n ${QUICK-} ]] || check reports_on_a_device rxe0
	[[ -n ${QUICK-} ]] || check reports_on_a_device mlx5_0
	[[ -n ${QUICK-} ]] || check nfs_transport_is_chosen
	[[ -n ${QUICK-} ]] || check dead_nfs_server_ends_the_run
	check packages_are_clean
	check other_layouts_are_refused
	finish_checks
}
