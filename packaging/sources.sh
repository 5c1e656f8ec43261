#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Lays out what a package gives to DKMS. Run it in the top folder:
#
#   sources.sh library DESTDIR     for fragbuf-dkms
#   sources.sh 9p|nfs DESTDIR      for that transport's package
set -eu
umask 022

version=$(sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf)

case ${1-} in
library)
	mkdir -p "$2/usr/src/fragbuf-$version"
	cp -r --parents -t "$2/usr/src/fragbuf-$version" Kbuild Makefile client.mk vendor.mk dkms.conf \
		include src packaging/*.sh selftests/hooks selftests/compat selftests/report.sh
	;;
9p | nfs)
	to=$2/usr/src/fragbuf-$1-$version
	mkdir -p "$to"
	cp -r "samples/$1"/* "$to"
	sed "s/#MODULE_VERSION#/$version/" "$to/dkms.conf.in" >"$to/dkms.conf"
	rm "$to/dkms.conf.in"
	;;
*)
	sed -n 's/^#   /usage: /p' "$0" >&2
	exit 2
	;;
esac
