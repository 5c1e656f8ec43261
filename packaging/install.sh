#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What "make install" and DKMS's hooks do:
#
#   install.sh client FROM TO           copy what a client's build needs
#   install.sh no-client DIR            remove such a copy
#   install.sh modules DESTDIR          install the build in this folder
#   install.sh remove DESTDIR RELEASE   undo that
set -eu
umask 022

CLIENT_FILES='Module.symvers client.mk rdma-stack.mk include/fragbuf/*.h
	src/kbuild/compat.mk src/kbuild/probe.sh src/kbuild/rdma-stack.sh'

copy_client()
{
	mkdir -p "$2"
	to=$(cd "$2" && pwd)
	cd "$1"
	for file in $CLIENT_FILES; do
		install -D -m 644 "$file" "$to/$file"
	done
}

remove_client()
{
	[ ! -e "$1/client.mk" ] || rm -r "$1"
}

# reindex DESTDIR RELEASE. A staging folder has no kernel to index.
reindex()
{
	[ -n "$1" ] || PATH=$PATH:/usr/sbin:/sbin depmod "$2"
}

case ${1-} in
client)
	copy_client "$2" "$3"
	;;
no-client)
	remove_client "$2"
	;;
modules)
	release=$(sed -n 's/^fragbuf-built-release := //p' rdma-stack.mk)
	modules=$2/lib/modules/$release
	for module in fragbuf.ko selftests/module/fragbuf_test.ko samples/9p/9pnet_fragbuf.ko; do
		[ ! -e $module ] || install -v -D -m 644 -t "$modules/extra/fragbuf" $module
	done
	copy_client . "$modules/fragbuf"
	reindex "$2" "$release"
	;;
remove)
	modules=$2/lib/modules/$3
	if [ ! -d "$modules/extra/fragbuf" ]; then
		echo "fragbuf: \"make install\" has put nothing in $modules" >&2
		exit 1
	fi
	rm -r "$modules/extra/fragbuf"
	rmdir --ignore-fail-on-non-empty "$modules/extra"
	remove_client "$modules/fragbuf"
	reindex "$2" "$3"
	;;
*)
	sed -n 's/^#   /usage: /p' "$0" >&2
	exit 2
	;;
esac
