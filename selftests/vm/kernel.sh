# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guest kernels. Each ends up as a folder in the cache that holds:
#   image     what QEMU boots
#   build     the KDIR to build modules against
#   release   its "uname -r"
#   root/     lib/modules/RELEASE, and for the 7.x kernels the tools to build with

KERNELS='5.10 6.1 6.12 7.x arm64 arm64-7.x arm64-64k debug'
SOURCE_PACKAGE=linux-source-6.12
KERNEL_PACKAGES=(flex bison bc libelf-dev libssl-dev)
# KASAN doubles the time to compile a file, so of the kernel it checks the parts that are handed
# fragbuf's memory. External modules are checked whole.
KASAN_PARTS='mm/% lib/% kernel/dma/% kernel/locking/spinlock% kernel/locking/mutex% kernel/workqueue%'
KASAN_PARTS+=' kernel/time/timer.% kernel/sched/build_utility% fs/debugfs/% fs/seq_file% net/9p/%'
KASAN_PARTS+=' net/sunrpc/% drivers/infiniband/% drivers/iommu/dma-iommu% drivers/dma-buf/%'

# Sets SOURCE to the kernel tree that the custom kernels and the linters use.
need_source()
{
	SOURCE=$CACHE/source/$SOURCE_PACKAGE
	cached "$CACHE/source" fetch_source "$CACHE/source" bookworm "$SOURCE_PACKAGE"
}

# The same for User-Mode Linux, which has several CPUs only from 6.19 on.
need_uml_source()
{
	local dir

	dir=$CACHE/source-uml-$(digest <"$VM_DIR/uml.patch")
	cached "$dir" fetch_uml_source "$dir"
	SOURCE=$(echo "$dir"/linux-source-*)
}

fetch_uml_source()
{
	need_packages patch
	fetch_source "$1" trixie-backports linux-source
	step "Patching it" patch -d "$1"/linux-source-* -p 1 -i "$VM_DIR/uml.patch"
}

# fetch_source DIR SUITE PACKAGE
fetch_source()
{
	local package

	apt_use "$2" "$(host_arch)"
	package=$(apt_closure "$3" | grep '^linux-source-')
	step "Fetching $package" apt_unpack "$1" "$package"
	step "Unpacking it" tar -C "$1" -xf "$1/usr/src/$package.tar.xz"
	rm -r "${1:?}/usr"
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

# unpack_with_tools SUITE FLAVOUR: for kernels whose build tools are newer than the host.
unpack_with_tools()
{
	local root=$KERNEL_DIR/root all parts compiler

	merged_root "$root"
	mkdir "$root"/{proc,dev,tmp}
	apt_use "$1" "$KERNEL_ARCH"
	all=$(apt_closure "linux-image-$2" "linux-headers-$2")
	mapfile -t parts < <(grep '^linux-' <<<"$all" | grep -v '^linux-kbuild')
	step "Fetching the newest kernel of $1" apt_unpack "$root" "${parts[@]}"

	# The build tools run on the host, whatever the kernel is for.
	compiler=gcc-$(triplet "$KERNEL_ARCH" | tr _ -)
	apt_use "$1" "$(host_arch)"
	mapfile -t parts < <(apt_closure "$(grep '^linux-kbuild' <<<"$all")" "$compiler" make gcc kmod \
		bash dash coreutils diffutils findutils grep sed mawk)
	step "Fetching its compiler" apt_unpack "$root" "${parts[@]}"
	ln -s mawk "$root/usr/bin/awk"
	adopt_packaged
}

# configure_kernel CONFIG...: sets SOURCE_MAKE.
configure_kernel()
{
	local build=$KERNEL_DIR/build

	need_packages "${KERNEL_PACKAGES[@]}"
	if [[ $KERNEL_NAME == uml ]]; then
		need_uml_source
	else
		need_source
	fi
	SOURCE_MAKE=(make -C "$SOURCE" "O=$build" "${KERNEL_MAKE[@]}" "-j$(nproc)")
	step "Configuring the $KERNEL_NAME kernel" "${SOURCE_MAKE[@]}" tinyconfig
	(cd "$VM_DIR/configs" && cat "$@") >>"$build/.config"
	step "Applying its options" "${SOURCE_MAKE[@]}" olddefconfig
}

adopt_built()
{
	cp "$KERNEL_DIR/build/include/config/kernel.release" "$KERNEL_DIR/release"
	mkdir -p "$KERNEL_DIR/root/lib/modules/$(<"$KERNEL_DIR/release")"
}

# build_kernel IMAGE-PATH CONFIG...
build_kernel()
{
	local lost

	configure_kernel "${@:2}"
	lost=$(cd "$VM_DIR/configs" && grep -h '=[ym]$' "${@:2}" |
	       grep -vxFf "$KERNEL_DIR/build/.config") && die "the kernel refused these options: $lost"
	step "Building the $KERNEL_NAME kernel, once: up to 10 minutes on two cores" \
		env "KASAN_SANITIZE=\$(if \$(filter $KASAN_PARTS,\$@),,n)" \
		"${SOURCE_MAKE[@]}" "${1##*/}" modules
	ln -s "build/$1" "$KERNEL_DIR/image"
	adopt_built
	step "Installing its modules" "${SOURCE_MAKE[@]}" "INSTALL_MOD_PATH=$KERNEL_DIR/root" \
		modules_install
}

# prepare_headers CONFIG...: for what Debian's are not configured for.
prepare_headers()
{
	configure_kernel "$@"
	step "Preparing it for modules" "${SOURCE_MAKE[@]}" modules_prepare
	adopt_built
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
	7.x) recipe=(unpack_with_tools trixie-backports amd64) ;;
	arm64) recipe=(unpack_kernel bookworm arm64) ;;
	arm64-7.x) recipe=(unpack_with_tools trixie-backports arm64) ;;
	arm64-64k) recipe=(build_kernel arch/arm64/boot/Image base "$1") ;;
	debug) recipe=(build_kernel arch/x86/boot/bzImage base "$1") ;;
	uml) recipe=(build_kernel vmlinux "$1") karch=um ;;
	clang) recipe=(prepare_headers base) ;;
	randstruct) recipe=(prepare_headers base "$1") ;;
	*) die "unknown kernel '$1'; choose from: $KERNELS" ;;
	esac
	if [[ $1 == arm64* ]]; then
		KERNEL_ARCH=arm64
		karch=arm64
	fi
	if [[ ${recipe[0]} == build_kernel ]]; then
		KERNEL_DIR+=-$(cd "$VM_DIR/configs" && cat "${recipe[@]:2}" | grep -v '^#' | digest)
	fi
	[[ $1 != uml ]] || KERNEL_DIR+=-$(digest <"$VM_DIR/uml.patch")
	KERNEL_MAKE=("ARCH=$karch" "CROSS_COMPILE=$(triplet $KERNEL_ARCH)-"
		     "CC=$(triplet $KERNEL_ARCH)-gcc")
	[[ $1 != clang ]] || KERNEL_MAKE=(ARCH=x86 CC=clang)

	need_compiler $KERNEL_ARCH
	cached "$KERNEL_DIR" "${recipe[@]}"
	KERNEL_RELEASE=$(<"$KERNEL_DIR/release")
}
