# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The guests' user space: a few programs from Debian, for the kernel's architecture.

BASE_PACKAGES='busybox-static iproute2 libc6-dev'
BASE_PROGRAMS='bin/rdma'
FS_PACKAGES='diod fio librdmacm-dev ibverbs-providers'
FS_PROGRAMS='sbin/diod bin/fio'

# copy_elf SYSROOT TO FILE...: those files, and the libraries that they need.
copy_elf()
{
	local sysroot=$1 to=$2 file name libs
	shift 2

	libs=usr/lib/$(triplet "$KERNEL_ARCH")
	for file; do
		[[ -e $to/$file ]] && continue
		install -D "$sysroot/$file" "$to/$file"
		for name in $(readelf -d "$to/$file" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
			copy_elf "$sysroot" "$to" \
				"$(cd "$sysroot" && find "$libs" -maxdepth 2 -name "$name" | sort | head -n 1)"
		done
	done
}

make_userland()
{
	local dir=$1 sysroot=$1/sysroot root=$1/root libs packages programs loader
	shift

	libs=usr/lib/$(triplet "$KERNEL_ARCH")
	merged_root "$sysroot"
	merged_root "$root"
	apt_use bookworm "$KERNEL_ARCH"
	mapfile -t packages < <(apt_closure "$@")
	step "Fetching the guest's programs: $*" apt_unpack "$sysroot" "${packages[@]}"

	read -ra programs <<<"$BASE_PROGRAMS"
	if [[ -e $sysroot/usr/sbin/diod ]]; then
		read -ra programs <<<"$BASE_PROGRAMS $FS_PROGRAMS"
		# Those that are loaded by name, and those that the relay needs.
		mapfile -t -O ${#programs[@]} programs < <(cd "$sysroot" &&
			printf '%s\n' "$libs"/lib{rdmacm.so.1,gcc_s.so.1} "$libs"/libibverbs/lib{rxe,siw,mlx5}-*.so)
		install -D -t "$root/etc/libibverbs.d" "$sysroot"/etc/libibverbs.d/{rxe,siw,mlx5}.driver
	fi
	copy_elf "$sysroot" "$root" bin/busybox "${programs[@]}"

	loader=$(readelf -l "$root/bin/rdma" | sed -n 's/.*interpreter: \(.*\)\]/\1/p')
	install -D "$sysroot/$libs/${loader##*/}" "$root$loader"
	ln -s busybox "$root/bin/sh"
	pack "$root" >"$dir/userland.cpio"
}

# pack DIR: as an initramfs, on standard output.
pack()
{
	(cd "$1" && find . | cpio --quiet -o -H newc -R 0:0)
}

# use_userland base|fs: sets USERLAND to a folder with userland.cpio and sysroot/.
use_userland()
{
	local packages

	read -ra packages <<<"$BASE_PACKAGES"
	[[ $1 == base ]] || read -ra packages <<<"$BASE_PACKAGES $FS_PACKAGES"
	USERLAND=$CACHE/userland/$1-$KERNEL_ARCH-$(digest <"$VM_DIR/userland.sh")
	cached "$USERLAND" make_userland "$USERLAND" "${packages[@]}"
}
