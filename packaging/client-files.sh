# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The files that a client builds against, for "make install" and for DKMS.

# copy_client FROM TO: TO appears whole or not at all, and keeps nothing of an older version.
copy_client()
(
	new=$(realpath -m "$2.new")
	rm -rf "$new"
	cd "$1" || exit
	for file in Module.symvers client.mk rdma-stack.mk include/fragbuf/*.h \
		    src/kbuild/compat.mk src/kbuild/probe.sh src/kbuild/rdma-stack.sh; do
		install -D -m 644 "$file" "$new/$file" || { rm -rf "$new"; exit 1; }
	done
	rm -rf "${new%.new}"
	mv "$new" "${new%.new}"
)

# built FIELD DIR: the release, or the stack, that the build in DIR is for.
built()
{
	sed -n "s/^fragbuf-built-$1 := //p" "$2/rdma-stack.mk"
}

# check_ib_core MODULES-DIR: says so if the RDMA stack that the installed build needs is not there.
check_ib_core()
{
	stack=$(built stack "$1/fragbuf")
	if [ "$stack" != kernel ]; then
		find "$1/" -name 'ib_core.ko*' ! -path "$1/kernel/*" | grep -q . ||
			echo "fragbuf: will not load until the vendor's modules from $stack are in $1;" \
			     "install them, or rebuild with OFED=no" >&2
	elif ! grep -qs /ib_core.ko "$1/modules.builtin"; then
		find "$1/" -name 'ib_core.ko*' | grep -q . ||
			echo "fragbuf: will not load, as $1 has no ib_core; install that kernel's" \
			     "linux-modules-extra (Ubuntu) or kernel-modules (RHEL)" >&2
	fi
}
