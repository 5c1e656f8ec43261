# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Builds modules for the kernel of use_kernel, away from the sources.

# What the folder that is being built is called in the compiler's messages and in gcov's notes.
BUILD_ALIAS=/dev/fd/8
export CCACHE_DIR=$CACHE/ccache CCACHE_DEPEND=1
export CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,locale

# mirror_sources DIR: links to every source file, for Kbuild to build among.
mirror_sources()
{
	local dir files file missing

	mkdir -p "$1"
	find "$1" -xtype l -delete
	(cd "$TOP" && find Kbuild Makefile ./*.mk dkms.conf include src samples selftests -type f \
		\( -name '*.[ch]' -o -name '*.mk' -o -name '*.sh' -o -name Kbuild -o \
		   -name Makefile -o -name dkms.conf -o -name suites \) \
		! -name '*.mod.c' ! -name '*-probes.h' ! -name rdma-stack.mk -printf '%h %f\n') |
	awk '{ files[$1] = files[$1] " " $2 } END { for (dir in files) print dir files[dir] }' |
	while read -r dir files; do
		missing=()
		for file in $files; do
			[[ $1/$dir/$file -ef $TOP/$dir/$file ]] || missing+=("$file")
		done
		((${#missing[@]})) || continue
		mkdir -p "$1/$dir"
		(cd "$1/$dir" && rm -f "${missing[@]/%.c/.o}")
		ln -sft "$1/$dir" "${missing[@]/#/"$TOP/$dir/"}"
	done
}

# copy_sources DIR: the tree, as a fresh clone would have it.
copy_sources()
{
	rm -rf "$1"
	mkdir -p "$1"
	tar -C "$TOP" -c --exclude=./.git --exclude=./.build . | tar -C "$1" -x
	make -s -C "$1" clean
}

# in_root ROOT COMMAND...: with the checkout in its usual place. The mounts end with the command.
in_root()
{
	local map=()

	((EUID == 0)) || map=(--map-root-user)
	# shellcheck disable=SC2016 # for the inner shell
	unshare --mount "${map[@]}" sh -ec '
		root=$1 top=$2
		shift 2
		mkdir -p "$root$top"
		mount --rbind /proc "$root/proc"
		mount --rbind /dev "$root/dev"
		mount --bind "$top" "$root$top"
		exec chroot "$root" env LC_ALL=C TMPDIR=/tmp PATH=/usr/sbin:/usr/bin:/sbin:/bin "$@"
	' sh "$1" "$TOP" "${@:2}"
}

# cached_make ARGUMENT...: make, with the kernel's compiler behind ccache.
cached_make()
{
	CCACHE_PREFIX=${CCACHE_PREFIX-$VM_DIR/precompile} PRECOMPILED=$KERNEL_DIR/precompiled \
		make "${KERNEL_MAKE[@]/#CC=/CC=ccache }" "$@"
}

# kernel_make DIR ARGUMENT...: Kbuild, on the module in DIR.
kernel_make()
{
	local dir=$1 root=$KERNEL_DIR/root
	shift

	# Debug information takes a third of the time, and BTF another package.
	set -- "-j${JOBS:-$(nproc)}" CONFIG_DEBUG_INFO= CONFIG_DEBUG_INFO_BTF_MODULES= "$@"

	if [[ -x $root/usr/bin/make ]]; then
		# This kernel's tools run only in its own root.
		in_root "$root" make -C "/usr/src/linux-headers-$KERNEL_RELEASE" "M=$dir" "$@"
		return
	fi
	# ccache keys on paths, so every folder is built under the same one.
	cached_make -C "$KERNEL_DIR/build" "M=$BUILD_ALIAS" "$@" 8<"$dir"
}

# quiet_make DIR ARGUMENT...: the same, where a warning is a failure.
quiet_make()
{
	local log=$1/make.log

	kernel_make "$@" 2>&1 | tee "$log"
	((PIPESTATUS[0] == 0)) || return 1
	! grep -E '(warning|WARNING|error):' "$log" | grep -v 'compiler differs from the one'
}

# build_modules [VARIABLE=VALUE...]: sets BUILD to the folder that has them.
build_modules()
{
	local coverage=n

	[[ $KERNEL_NAME != debug ]] || coverage=y
	BUILD=$OUT/$KERNEL_NAME${BUILD_VARIANT:+-$BUILD_VARIANT}
	(
		flock 9
		mirror_sources "$BUILD"
		step "Building the modules for $KERNEL_RELEASE" \
			quiet_make "$BUILD" "FRAGBUF_COVERAGE=$coverage" "$@" modules
	) 9>"$BUILD.lock"
}
