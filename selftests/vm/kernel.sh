# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest kernels. Each ends up as a folder in the cache that holds:
#   image     what QEMU boots
#   build     the KDIR to build modules against
#   release   its "uname -r"
#   root/     lib/modules/RELEASE, and for "7.x" a whole system to build in

KERNELS='5.10 6.1 6.12 7.x arm64 arm64-64k debug'
SOURCE_PACKAGE=linux-source-6.12

# Sets SOURCE to the kernel tree that the custom kernels and the linters use.
need_source()
{
	SOURCE=$CACHE/source/$SOURCE_PACKAGE
	cached "$CACHE/source" fetch_source
}

fetch_source()
{
	apt_use bookworm "$(host_arch)"
	step "Fetching $SOURCE_PACKAGE" apt_unpack "$CACHE/source" "$SOURCE_PACKAGE"
	step "Unpacking it" tar -C "$CACHE/source" -xf "$CACHE/source/usr/src/$SOURCE_PACKAGE.tar.xz"
	rm -r "${CACHE:?}/source/usr"
}

# Links the parts of an unpacked Debian kernel into KERNEL_DIR.
adopt_packaged()
{
	local root=$KERNEL_DIR/root release

	release=$(ls "$root/lib/modules")
	echo "$release" >"$KERNEL_DIR/release"
	if [[ -f $root/boot/vmlinuz-$release ]]; then
		ln -s "root/boot/vmlinuz-$release" "$KERNEL_DIR/image"
	else
		ln -s "root/lib/modules/$release/vmlinuz" "$KERNEL_DIR/image"
	fi
	ln -s "root/usr/src/linux-headers-$release" "$KERNEL_DIR/build"
	step "Indexing its modules" depmod -b "$root" "$release"
}

# unpack_kernel SUITE FLAVOUR: for kernels that the host's compiler can build for.
unpack_kernel()
{
	local root=$KERNEL_DIR/root all parts

	merged_root "$root"
	apt_use "$1" "$KERNEL_ARCH"
	all=$(apt_closure "linux-image-$2" "linux-headers-$2")
	mapfile -t parts < <(grep -E '^linux-(image|headers)-[0-9]' <<<"$all")
	step "Fetching ${parts[*]}" apt_unpack "$root" "${parts[@]}"

	# The build tools run on the host, whatever the kernel is for.
	apt_use "$1" "$(host_arch)"
	step "Fetching its build tools" apt_unpack "$root" "$(grep '^linux-kbuild' <<<"$all")"
	sed -i "s| /usr/src/| $root/usr/src/|" "$root"/usr/src/linux-headers-*-"$KERNEL_ARCH"/Makefile
	adopt_packaged
}

# bootstrap DIR SUITE MMDEBSTRAP-OPTION...: a Debian system in a folder.
bootstrap()
{
	local dir=$1 suite=$2
	shift 2

	need_packages mmdebstrap
	apt_sources "$suite" >"$dir.list"
	step "Making a Debian $suite root" mmdebstrap --skip=check/empty \
		--aptopt='Acquire::Retries "3"' "$@" "${suite%-backports}" "$dir" "$dir.list"
}

# bootstrap_kernel SUITE FLAVOUR: for kernels whose build tools are newer than the host.
bootstrap_kernel()
{
	local root=$KERNEL_DIR/root all parts tools

	apt_use "$1" "$KERNEL_ARCH"
	all=$(apt_closure "linux-image-$2" "linux-headers-$2")
	mapfile -t parts < <(grep -E '^linux-(base|binary|modules|image|headers|kbuild)-[0-9]' <<<"$all")
	tools=$(grep -E '^(gcc-[0-9]+|libelf1.*|libdw1.*|libssl3.*|pahole)$' <<<"$all" | paste -s -d,)
	bootstrap "$root" "${1%-backports}" --variant=essential --include="make,gcc,kmod,$tools"
	step "Fetching ${parts[*]}" apt_unpack "$root" "${parts[@]}"
	adopt_packaged
}

# build_kernel CONFIG IMAGE-PATH
build_kernel()
{
	local build=$KERNEL_DIR/build make lost

	need_packages flex bison bc libelf-dev libssl-dev
	need_source
	make=(make -C "$SOURCE" "O=$build" "${KERNEL_MAKE[@]}" "-j$(nproc)")
	step "Configuring the $1 kernel" "${make[@]}" tinyconfig
	cat "$VM_DIR/configs/base" "$VM_DIR/configs/$1" >>"$build/.config"
	step "Applying configs/base and configs/$1" "${make[@]}" olddefconfig
	lost=$(grep -h '=y$' "$VM_DIR/configs/base" "$VM_DIR/configs/$1" |
	       grep -vxFf "$build/.config") && die "the kernel refused these options: $lost"

	step "Building the $1 kernel, once: 10 to 15 minutes on two cores" \
		"${make[@]}" "${2##*/}" modules
	ln -s "build/$2" "$KERNEL_DIR/image"
	cp "$build/include/config/kernel.release" "$KERNEL_DIR/release"
	mkdir -p "$KERNEL_DIR/root/lib/modules/$(<"$KERNEL_DIR/release")"
}

# use_kernel NAME: fetch or build it unless it is cached, and set KERNEL_*.
use_kernel()
{
	local recipe karch=x86

	KERNEL_NAME=$1
	KERNEL_DIR=$CACHE/kernels/$1
	KERNEL_ARCH=amd64
	case $1 in
	5.10) recipe=(unpack_kernel bullseye amd64) ;;
	6.1) recipe=(unpack_kernel bookworm amd64) ;;
	6.12) recipe=(unpack_kernel bookworm 6.12-amd64) ;;
	7.x) recipe=(bootstrap_kernel trixie-backports amd64) ;;
	arm64) recipe=(unpack_kernel bookworm arm64) ;;
	arm64-64k) recipe=(build_kernel "$1" arch/arm64/boot/Image) ;;
	debug) recipe=(build_kernel "$1" arch/x86/boot/bzImage) ;;
	*) die "unknown kernel '$1'; choose from: $KERNELS" ;;
	esac
	if [[ $1 == arm64* ]]; then
		KERNEL_ARCH=arm64
		karch=arm64
	fi
	if [[ ${recipe[0]} == build_kernel ]]; then
		KERNEL_DIR+=-$(cat "$VM_DIR/configs/base" "$VM_DIR/configs/$1" | grep -v '^#' | digest)
	fi
	KERNEL_MAKE=("ARCH=$karch" "CROSS_COMPILE=$(triplet $KERNEL_ARCH)-"
		     "CC=$(triplet $KERNEL_ARCH)-gcc")

	need_compiler $KERNEL_ARCH
	cached "$KERNEL_DIR" "${recipe[@]}"
	KERNEL_RELEASE=$(<"$KERNEL_DIR/release")
}
