#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
#
# usage: dkms-hook.sh built|installing|installed|removed KEPT [INSTALL-TREE]
#
# Carries the files for clients along with the modules. KEPT is where DKMS has the build:
# TREE/fragbuf/VERSION/RELEASE/ARCH.
set -eu
umask 022
# shellcheck source=packaging/client-files.sh
. "$(dirname "$0")/client-files.sh"

kept=$2
arch=${kept##*/}
release=$(basename "${kept%/*}")
package=${kept%/*/*/*}
modules=${3-}/$release

case $1 in
built)
	copy_client . "$kept/client"
	# The last to arrive is the one that "installing" looks for.
	(cd "$kept/client" && mv Module.symvers rdma-stack.mk include src .. && mv client.mk ..)
	rmdir "$kept/client"
	;;
installing)
	# This is the one hook whose failure DKMS heeds.
	[ -e "$kept/client.mk" ] && exit
	echo "fragbuf: the build for $release has lost its files for clients; remove it, and build again" >&2
	exit 1
	;;
installed)
	copy_client "$kept" "$modules/fragbuf"
	check_ib_core "$modules"
	;;
removed)
	[ -e "$package/kernel-$release-$arch" ] || rm -rf "$modules/fragbuf"
	;;
esac
