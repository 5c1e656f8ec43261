#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What "make install" and the packages' builds do, in the top folder:
#
#   install.sh modules DESTDIR            install the build in this folder
#   install.sh remove DESTDIR RELEASE     undo that
#   install.sh library DESTDIR            the sources of fragbuf-dkms
#   install.sh 9p DESTDIR                 and those of fragbuf-9p-dkms
set -eu
umask 022
# shellcheck source=packaging/client-files.sh
. "$(dirname "$0")/client-files.sh"

version=$(sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)

# reindex DESTDIR RELEASE. A staging folder has no kernel to index.
reindex()
{
	[ -n "$1" ] || PATH=$PATH:/usr/sbin:/sbin depmod "$2"
}

case ${1-} in
modules)
	release=$(built release .)
	modules=$2/lib/modules/$release
	# A module of an earlier build may still lie here, so the list is Kbuild's.
	rm -rf "$modules/extra/fragbuf"
	for module in fragbuf selftests/hooks/fragbuf_test samples/9p/9pnet_fragbuf; do
		! grep -q "${module##*/}\.k\?o$" modules.order ||
			install -v -D -m 644 -t "$modules/extra/fragbuf" $module.ko
	done
	copy_client . "$modules/fragbuf"
	reindex "$2" "$release"
	[ -n "$2" ] || check_ib_core "$modules"
	;;
remove)
	modules=$2/lib/modules/$3
	if [ ! -d "$modules/extra/fragbuf" ]; then
		echo "fragbuf: \"make install\" has put nothing in $modules" >&2
		exit 1
	fi
	rm -rf "$modules/extra/fragbuf" "$modules/fragbuf"
	rmdir --ignore-fail-on-non-empty "$modules/extra"
	reindex "$2" "$3"
	;;
library)
	mkdir -p "$2/usr/src/fragbuf-$version"
	cp -r --parents -t "$2/usr/src/fragbuf-$version" Kbuild Makefile client.mk vendor.mk dkms.conf \
		include src packaging/*.sh selftests/hooks selftests/compat selftests/report.sh
	;;
9p)
	to=$2/usr/src/fragbuf-9p-$version
	mkdir -p "$to"
	cp -r samples/9p/* "$to"
	sed "s/#MODULE_VERSION#/$version/" "$to/dkms.conf.in" >"$to/dkms.conf"
	rm "$to/dkms.conf.in"
	;;
*)
	sed -n 's/^#   /usage: /p' "$0" >&2
	exit 2
	;;
esac
