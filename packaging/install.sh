#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The last step of "make install", and all of "make uninstall", in the top folder:
#
#   install.sh modules STAGE     move them from where Kbuild has stripped, signed and compressed them
#   install.sh remove RELEASE
#
# The environment says where to, as for Kbuild's modules_install. That is not given the place
# itself, because it splits a path at a space, and takes a relative one to be in the kernel's folder.
set -eu
umask 022
# shellcheck source=packaging/client-files.sh
. "$(dirname "$0")/client-files.sh"

MODULES='fragbuf fragbuf_test 9pnet_fragbuf rpcrdma_fragbuf'
PATH=$PATH:/usr/sbin:/sbin

die()
{
	echo "fragbuf: $*" >&2
	exit 1
}

# absolute PATH: not every shell expands a tilde in make's arguments.
absolute()
{
	case $1 in
	\~ | \~/*) realpath -ms -- "$HOME${1#?}" ;;
	*) realpath -ms -- "$1" ;;
	esac
}

# is_below DIR PATH
is_below()
{
	case $2/ in
	"${1%/}"/*) ;;
	*) return 1 ;;
	esac
}

# Sets modlib to the kernel's folder of modules, and dir to the one for ours.
find_place()
{
	asked=${MODLIB:-${INSTALL_MOD_PATH-}}
	root=$(absolute "${asked:-/}")
	# Packagers give the staging folder in both variables, or a prefix within it in the second.
	if [ -n "${DESTDIR-}" ] && ! is_below "$(absolute "$DESTDIR")" "$root"; then
		root=$(absolute "$DESTDIR/$asked")
	fi
	modlib=${root%/}/lib/modules/$release
	[ -z "${MODLIB-}" ] || modlib=$root
	dir=$modlib/${INSTALL_MOD_DIR-extra/fragbuf}

	bound=$(realpath -m -- "$(absolute "${DESTDIR:-$root}")")
	for path in "$modlib" "$dir"; do
		is_below "$bound" "$(realpath -m -- "$path")" ||
			die "$path leads to $(realpath -m -- "$path"), which is outside $bound"
	done
}

# The folder may hold other modules too.
remove_modules()
{
	for name in $MODULES; do
		rm -f "$dir/$name.ko" "$dir/$name.ko".*
	done
}

# A staging folder has no kernel to index.
reindex()
{
	base=${modlib%/lib/modules/"$release"}
	if [ -n "${DESTDIR-}" ]; then
		return
	elif [ "$base" = "$modlib" ]; then
		echo "fragbuf: depmod is not run, as it would not look in $modlib" >&2
	elif ! command -v "${DEPMOD:=depmod}" >/dev/null; then
		echo "fragbuf: depmod is not run, as there is no $DEPMOD" >&2
	else
		"$DEPMOD" -a -b "${base:-/}" "$release"
	fi
}

case ${1-} in
modules)
	trap 'rm -rf "$2"' EXIT
	release=$(built release .)
	find_place
	copy_client . "$modlib/fragbuf"
	remove_modules
	for name in $MODULES; do
		find "$2" -name "$name.ko*" -print0 | xargs -0 -r install -v -D -m 644 -t "$dir"
	done
	reindex
	[ "$root" != / ] || check_ib_core "$modlib"
	;;
remove)
	release=$2
	find_place
	ls "$dir"/fragbuf.ko* >/dev/null 2>&1 || die "\"make install\" has put nothing in $dir"
	remove_modules
	(cd "$modlib" && rmdir -p -- "${dir#"$modlib"/}" 2>/dev/null) || true
	rm -rf "$modlib/fragbuf"
	reindex
	;;
*)
	sed -n 's/^#   /usage: /p' "$0" >&2
	exit 2
	;;
esac
