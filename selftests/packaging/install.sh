# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The part of "make test-build" that installs one build in each way that Kbuild can be asked to.

# in_sandbox COMMAND...: in the built tree. The host's modules cannot be written to.
in_sandbox()
{
	local map=()

	((EUID == 0)) || map=(--map-root-user)
	# shellcheck disable=SC2016 # for the inner shell
	CCACHE_PREFIX=$VM_DIR/precompile PRECOMPILED=$KERNEL_DIR/precompiled \
		unshare --mount "${map[@]}" sh -ec '
		mount --bind -o ro /usr/lib /usr/lib
		cd "$0" && exec "$@"' "$WORK/conventions/tree" "$@"
}

# holds DIR FILE...: below DIR there are those modules and lists of symbols, and no others.
holds()
{
	diff <(find "$1" \( -name '*.ko*' -o -name Module.symvers \) -printf '%P\n' | sort) \
	     <(printf '%s\n' "${@:2}" | sed '/^$/d' | sort)
}

# installs_and_removes PLACE MODULES-DIR MODULE COMMAND...: the last is given each target in turn.
installs_and_removes()
{
	in_sandbox "${@:4}" install
	holds "$1" "$2/$3" "$2/fragbuf/Module.symvers"
	in_sandbox "${@:4}" uninstall
	holds "$1"
	[[ -z $(find "$1/$2" -mindepth 1 -type d) ]]
}

goes_where_it_is_told()
{
	local to=$1 lib=lib/modules/$KERNEL_RELEASE ko=extra/fragbuf/$2

	installs_and_removes "$to" "it's (a b)/$lib" "$ko" make "INSTALL_MOD_PATH=$to/it's (a b)"
	[[ -e "$to/it's (a b)/$lib/modules.dep" && $(ls "$to") == "it's (a b)" ]]
	refuses "outside" in_sandbox make uninstall "DESTDIR=$to/stage" INSTALL_MOD_DIR=../../../../out
	[[ -z ${QUICK-} ]] || return 0

	installs_and_removes "$to" "relative/$lib" "my dir/$2" \
		env INSTALL_MOD_PATH=../to/relative 'INSTALL_MOD_DIR=my dir' DEPMOD=/nowhere make
	[[ ! -e $to/relative/$lib/modules.dep ]]
	installs_and_removes "$to" "stage/usr/$lib" "$ko" env "DESTDIR=$to/stage" make INSTALL_MOD_PATH=/usr
	installs_and_removes "$to" "stage/$lib" "$ko" make {DESTDIR,INSTALL_MOD_PATH}"=$to/stage"
	[[ -z $(find "$to/stage" -type f) ]]

	# The folder for clients may be the modules' too.
	installs_and_removes "$to" "own lib" "fragbuf/$2" make "MODLIB=$to/own lib" INSTALL_MOD_DIR=fragbuf

	mkdir "$to/linked"
	ln -s "$to/stage/lib" "$to/linked/lib"
	refuses "outside" in_sandbox make install "INSTALL_MOD_PATH=$to/linked"
	in_sandbox make -n install "DESTDIR=$to/stage"
	holds "$to"
}

# finishes_as_told PLACE: the last installation leaves nothing of the one before, nor harms another's.
finishes_as_told()
{
	local dir=$1/lib/modules/$KERNEL_RELEASE/updates key=$1.pem
	local install=(in_sandbox make install "INSTALL_MOD_PATH=$1" INSTALL_MOD_DIR=updates)

	openssl req -new -x509 -nodes -newkey rsa:2048 -subj /CN=tester -keyout "$key" -out "$key"
	install -D /dev/null "$dir/other.ko"
	says "-b $1 $KERNEL_RELEASE" "${install[@]}" DEPMOD=echo 'INSTALL_MOD_STRIP=-R .comment' \
		CONFIG_MODULE_COMPRESS_ALL= CONFIG_MODULE_SIG_ALL=
	[[ $(readelf -S "$dir/fragbuf.ko") == *.text* && $(readelf -S "$dir/fragbuf.ko") != *.comment* ]]

	# Kbuild takes the certificate from the kernel's folder, and the packaged one has none.
	mkdir -p "$1.kernel/certs"
	openssl x509 -in "$key" -outform DER -out "$1.kernel/certs/signing_key.x509"
	# shellcheck disable=SC2016 # for the inner shell
	in_sandbox sh -ec 'mount -t overlay -o "lowerdir=$0.kernel:$1" overlay "$1"; shift; exec "$@"' \
		"$1" "$KERNEL_DIR/build" "${install[@]:1}" "CONFIG_MODULE_SIG_KEY=$key"
	[[ $(modinfo -F signer "$dir/fragbuf.ko.xz") == tester ]]
	[[ $(xz -dc "$dir/fragbuf.ko.xz" | grep -ac '\.comment') != 0 ]]
	holds "$dir" other.ko fragbuf.ko.xz

	in_sandbox make uninstall "INSTALL_MOD_PATH=$1" INSTALL_MOD_DIR=updates
	holds "$dir" other.ko
	refuses "has put nothing" in_sandbox make uninstall "INSTALL_MOD_PATH=$1" INSTALL_MOD_DIR=updates
}

install_follows_kbuild()
{
	local dir=$WORK/conventions

	need_packages openssl
	use_kernel 6.12
	copy_sources "$dir/tree"
	mkdir "$dir/to"
	TREE=$dir/tree top_make
	goes_where_it_is_told "$dir/to" fragbuf.ko.xz
	finishes_as_told "$dir/finished"
}
