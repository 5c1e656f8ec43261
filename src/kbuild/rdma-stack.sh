#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: rdma-stack.sh KERNELRELEASE KERNEL-SYMVERS KERNEL-INCLUDE-DIR MODULES-DIR
#
# Chooses the RDMA stack to build against, from OFED, OFED_INCLUDE_PATH and what
# is installed under OFED_SEARCH. Prints "kernel", the root of a vendor's tree,
# or "error:" and the reason.
set -eu

release=$1 kernel_symvers=$2 kernel_include=$3 modules=$4

refuse()
{
	echo "error: $*"
	exit 0
}

# crc SYMVERS SYMBOL
crc()
{
	awk -v name="$2" '$2 == name { print $1 }' "$1" 2>/dev/null || true
}

# An ib_core that is not the kernel's own loads in its place. It may be a link to one that was built
# for a sibling kernel, whose tree is then the one to use.
vendor_core=$(for dir in updates extra weak-updates; do
	find "$modules/$dir/" -name 'ib_core.ko*' -xtype f 2>/dev/null || true
done | head -n 1)
stack_release=$release
if [ -L "$vendor_core" ]; then
	stack_release=$(realpath --relative-to="$modules/.." "$vendor_core" | cut -d / -f 1)
fi

# "default" is a link that may be another kernel's, so it is never followed.
installed_tree()
{
	for base in ${OFED_SEARCH:-/usr/src/ofa_kernel /usr/src/ofa_kernel-dkms}; do
		for dir in "$base"/*/"$stack_release" "$base/$stack_release"; do
			if [ -d "$dir" ]; then
				echo "$dir"
				return
			fi
		done
	done
}

check_tree()
{
	for file in include/rdma/ib_verbs.h include/rdma/rdma_cm.h include/linux/compat-2.6.h \
		    Module.symvers; do
		[ -f "$1/$file" ] ||
			refuse "the vendor RDMA stack in $1 has no $file; reinstall it, or set OFED=no"
	done
	for symbol in ib_alloc_mr ib_map_mr_sg ib_dereg_mr_user ib_register_client; do
		[ -n "$(crc "$1/Module.symvers" $symbol)" ] ||
			refuse "$1/Module.symvers does not belong to its headers: it lacks $symbol; reinstall it"
	done

	built_for=$(sed -n 's/^KVERSION *= *//p' "$1/configure.mk.kernel" 2>/dev/null | head -n 1)
	case ${built_for:-$1} in
	*/ofa_kernel*/*/[0-9]*.[0-9]*.*) built_for=${1##*/} ;;
	esac
	[ "${built_for:-$stack_release}" = "$stack_release" ] ||
		refuse "$1 was built for kernel $built_for, not for $stack_release;" \
		       "build the vendor's stack for that, or set OFED=no"

	# Such a module would load, and then see the wrong struct layouts.
	ours=$(crc "$1/Module.symvers" ib_alloc_mr)
	if [ "$ours" != 0x00000000 ] && [ "$ours" = "$(crc "$kernel_symvers" ib_alloc_mr)" ] &&
	   ! cmp -s "$1/include/rdma/ib_verbs.h" "$kernel_include/rdma/ib_verbs.h"; then
		refuse "$1 has a vendor's headers, but the symbols of the kernel's own stack; reinstall it"
	fi
}

case ${OFED:-auto} in
auto | y | yes | 1)
	tree=${OFED_INCLUDE_PATH:-$(installed_tree)}
	[ -n "$tree" ] || [ -z "$vendor_core" ] ||
		refuse "kernel $release loads $vendor_core, whose headers for $stack_release are missing;" \
		       "install mlnx-ofa_kernel-devel, or name them with OFED_INCLUDE_PATH"
	;;
n | no | 0)
	[ -z "${OFED_INCLUDE_PATH-}" ] || refuse "OFED=no contradicts OFED_INCLUDE_PATH"
	tree=
	;;
*) refuse "OFED must be auto, yes or no, not '$OFED'" ;;
esac

if [ -n "$tree" ]; then
	[ -d "$tree" ] || refuse "OFED_INCLUDE_PATH names no folder: $tree"
	tree=$(cd "$tree" && pwd -P)
	tree=${tree%/include}
	check_tree "$tree"
	symvers=$tree/Module.symvers
else
	case ${OFED-} in
	y | yes | 1) refuse "OFED=yes, but no vendor RDMA stack is installed for $release; install one" ;;
	esac
	symvers=$kernel_symvers
fi

for extra in ${KBUILD_EXTRA_SYMBOLS-}; do
	theirs=$(crc "$extra" ib_alloc_mr)
	[ -z "$theirs" ] || [ "$theirs" = "$(crc "$symvers" ib_alloc_mr)" ] ||
		refuse "$extra has the symbols of another RDMA stack than the headers (${tree:-kernel})"
done
echo "${tree:-kernel}"
