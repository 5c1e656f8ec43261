#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: can-build.sh RELEASE KDIR MODULES-DIR VENDOR
#
# For dkms.conf. Fails, with the cause and the cure in one line, if an input of the build for that
# kernel is wrong or missing. With an empty MODULES-DIR, the RDMA stack is not judged. VENDOR is
# empty, or names a vendor's stack that DKMS has yet to build.
set -eu

here=$(dirname "$0") release=$1 kdir=$2 modules=$3 vendor=$4

skip()
{
	echo "fragbuf: skipping kernel $release: $*" >&2
	exit 1
}

check_stack()
{
	include=$modules/source/include
	[ -d "$include" ] || include=$kdir/include
	stack=$(sh "$here/../src/kbuild/rdma-stack.sh" "$release" "$kdir/Module.symvers" "$include" "$modules")
	case $stack in
	error:*) skip "${stack#error: }" ;;
	kernel)
		[ -z "$vendor" ] ||
			skip "DKMS has yet to build $vendor for it; run \"dkms autoinstall -k $release\", or set OFED=no"
		grep -q '^CONFIG_INFINIBAND=' "$kdir/.config" ||
			skip "it is built without CONFIG_INFINIBAND; use a kernel that has RDMA"
		;;
	esac
}

# DKMS would only warn, and install the module without the files for its clients.
[ -x "$here/dkms-hook.sh" ] ||
	skip "DKMS cannot run $here/dkms-hook.sh; make it executable, on a mount without noexec"
[ -f "$kdir/.config" ] || skip "it has no headers in $kdir; install its headers package"

[ -z "$modules" ] || check_stack

for file in Module.symvers include/generated/utsrelease.h; do
	[ -s "$kdir/$file" ] || skip "$kdir lacks $file; reinstall its headers package"
done
theirs=$(cut -s -d '"' -f 2 "$kdir/include/generated/utsrelease.h")
[ "$theirs" = "$release" ] || skip "$kdir has the headers of $theirs; install its own"
