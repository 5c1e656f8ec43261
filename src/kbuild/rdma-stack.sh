#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: rdma-stack.sh KERNELRELEASE KERNEL-SYMVERS KERNEL-INCLUDE-DIR
#
# Chooses the RDMA stack to build against, from OFED, OFED_INCLUDE_PATH and what
# is installed under OFED_SEARCH. Prints "kernel", the root of a vendor's tree,
# or "error:" and the reason.
set -eu

release=$1 kernel_symvers=$2 kernel_include=$3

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

# "default" is a link that may be another kernel's, so it is never followed.
installed_tree()
{
	for base in ${OFED_SEARCH:-/usr/src/ofa_kernel /usr/src/ofa_kernel-dkms}; do
		for dir in "$base"/*/"$release" "$base/$release"; do
			if [ -d "$dir" ]; then
				echo "$dir"
				return
			fi
		done
	done
}

check_tree()
{
	for file in include/rdma/ib_verbs.h include/linux/compat-2.6.h Module.symvers; do
		[ -f "$1/$file" ] || refuse "$1 is no built vendor RDMA stack: it has no $file"
	done
	for symbol in ib_alloc_mr ib_map_mr_sg ib_dereg_mr_user ib_register_client; do
		[ -n "$(crc "$1/Module.symvers" $symbol)" ] ||
			refuse "$1/Module.symvers does not belong to its headers: it lacks $symbol"
	done

	built_for=$(sed -n 's/^KVERSION *= *//p' "$1/configure.mk.kernel" 2>/dev/null | head -n 1)
	case ${built_for:-$1} in
	*/ofa_kernel*/*/[0-9]*.[0-9]*.*) built_for=${1##*/} ;;
	esac
	[ "${built_for:-$release}" = "$release" ] ||
		refuse "$1 was built for kernel $built_for, not for $release"

	# Such a module would load, and then see the wrong struct layouts.
	ours=$(crc "$1/Module.symvers" ib_alloc_mr)
	if [ "$ours" != 0x00000000 ] && [ "$ours" = "$(crc "$kernel_symvers" ib_alloc_mr)" ] &&
	   ! cmp -s "$1/include/rdma/ib_verbs.h" "$kernel_include/rdma/ib_verbs.h"; then
		refuse "$1 has a vendor's headers, but the symbols of the kernel's own stack"
	fi
}

case ${OFED:-auto} in
auto | y | yes | 1) tree=${OFED_INCLUDE_PATH:-$(installed_tree)} ;;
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
	y | yes | 1) refuse "OFED=yes, but no vendor RDMA stack is installed for $release" ;;
	esac
	symvers=$kernel_symvers
fi

for extra in ${KBUILD_EXTRA_SYMBOLS-}; do
	theirs=$(crc "$extra" ib_alloc_mr)
	[ -z "$theirs" ] || [ "$theirs" = "$(crc "$symvers" ib_alloc_mr)" ] ||
		refuse "$extra has the symbols of another RDMA stack than the headers (${tree:-kernel})"
done
echo "${tree:-kernel}"
