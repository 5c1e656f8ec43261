# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make test-dkms", which needs root for its chroot.

SYSTEM=$OUT/dkms-system
NO_DEBUG_INFO='CONFIG_DEBUG_INFO= CONFIG_DEBUG_INFO_BTF_MODULES='
# The releases of Debian whose DKMS is tested: 2.8, 3.0 and 3.2.
DKMS_SUITES=${DKMS_SUITES:-bullseye bookworm trixie}

# Debian with DKMS and 6.1. Of 6.12, the image is unpacked and the headers wait in /later.
make_system()
{
	local root=$KERNEL_DIR/root parts release
	local keep=(drivers/{virtio,infiniband,block/virtio,net/dummy} fs/{9p,netfs,fscache,ext4,jbd2,mbcache}
		    net/{9p,ipv4/udp_tunnel,ipv6/ip6_udp} crypto/crc lib/crc arch/x86/crypto/crc
		    fs/configfs drivers/char/virtio)

	need_packages mmdebstrap
	apt_sources bookworm >"$KERNEL_DIR/sources.list"
	# With few modules, depmod is bearable under emulation.
	printf 'path-exclude=/lib/modules/*/kernel/*\n' >"$KERNEL_DIR/dpkg.cfg"
	printf 'path-include=/lib/modules/*/kernel/%s*\n' "${keep[@]}" >>"$KERNEL_DIR/dpkg.cfg"
	INITRD=No step "Making a Debian system with DKMS" mmdebstrap --variant=essential \
		"--dpkgopt=$KERNEL_DIR/dpkg.cfg" --dpkgopt=force-unsafe-io \
		--include=dkms,rpm,ccache,pahole,libdw1,linux-image-amd64,linux-headers-amd64 \
		bookworm "$root" "$KERNEL_DIR/sources.list"
	release=$(ls "$root/lib/modules")
	echo "$release" >"$KERNEL_DIR/release"
	ln -s "root/boot/vmlinuz-$release" "$KERNEL_DIR/image"
	ln -s "root/usr/src/linux-headers-$release" "$KERNEL_DIR/build"

	apt_use bookworm amd64
	mapfile -t parts < <(apt_closure linux-{image,headers}-6.12-amd64 |
			     grep -E '^linux-(image|headers|kbuild)-6\.12\.')
	mkdir "$root/later"
	(cd "$root/later" && step "Fetching ${parts[*]}" apt-get "${APT_OPTS[@]}" download "${parts[@]}")
	step "Unpacking that image" in_root "$root" sh -c \
		'dpkg --unpack /later/linux-image-*.deb && rm /later/linux-image-*.deb'
}

# on_system COMMAND: its compiler cache makes the same builds quick in the guest.
on_system()
{
	in_root "$SYSTEM" env DEBIAN_KERNEL_USE_CCACHE=1 CCACHE_DIR=/ccache INITRD=No \
		CCACHE_SLOPPINESS=include_file_ctime,include_file_mtime,locale sh -ec "$1"
}

# on_hardened_system COMMAND: nothing in /var can be run.
on_hardened_system()
{
	# shellcheck disable=SC2016 # for the inner shell
	unshare --mount bash -ec "$(declare -p SYSTEM TOP; declare -f in_root on_system)"'
		mount --bind -o noexec "$SYSTEM/var" "$SYSTEM/var"
		on_system "$0"' "$1"
}

fresh_system()
{
	rm -rf --one-file-system "$SYSTEM"
	cp -a "$KERNEL_DIR/root" "$SYSTEM"
	mkdir "$SYSTEM/debs"
	cp "$OUT"/deb/*.deb "$SYSTEM/debs"
	cp -r "$OUT/deb-released" "$SYSTEM/debs/released"
	unpack_released "$SYSTEM/debs/client" samples/minimal
	cp -a "$OUT/dkms-ccache" "$SYSTEM/ccache"
	echo "MAKE[0]+=' FRAGBUF_TESTS=n $NO_DEBUG_INFO'" >"$SYSTEM/etc/dkms/fragbuf-$RELEASED_VERSION.conf"
}

keep_ccache()
{
	rm -r "$OUT/dkms-ccache"
	cp -a "$SYSTEM/ccache" "$OUT/dkms-ccache"
}

nothing_is_left()
{
	! find "$SYSTEM"/{lib/modules/,var/lib/dkms} "$@" -name '*fragbuf*' | grep . || die "those are left"
}

# use_dkms SUITE: that release of Debian's DKMS, in place of bookworm's.
use_dkms()
{
	apt_use "$1" amd64
	apt_unpack "$SYSTEM" dkms
	on_system 'dkms --version'
}

builds_a_client()
{
	rm -rf "$SYSTEM/myfs"
	cp -r "$TOP/samples/minimal" "$SYSTEM/myfs"
	cp "$TOP/selftests/packaging/clients/installed.Kbuild" "$SYSTEM/myfs/Kbuild"
	on_system "make -C /lib/modules/$KERNEL_RELEASE/build M=/myfs"
}

# is_installed VERSION
is_installed()
{
	says "$1" on_system "modinfo -k $KERNEL_RELEASE -F version fragbuf"
	grep -q "fragbuf_${1//./_}_differs" "$SYSTEM/lib/modules/$KERNEL_RELEASE/fragbuf/Module.symvers"
}

add_library()
{
	copy_sources "$SYSTEM/usr/src/fragbuf-$(version)"
	on_system "dkms add fragbuf/$(version)"
}

add_transports()
{
	local name

	for name in 9p nfs; do
		(cd "$TOP" && packaging/sources.sh $name "$SYSTEM")
		on_system "dkms add fragbuf-$name/$(version)"
	done
}

transports_are_installed()
{
	says fragbuf on_system "modinfo -k $KERNEL_RELEASE -F depends 9pnet_fragbuf"
	says fragbuf on_system "modinfo -k $KERNEL_RELEASE -F depends rpcrdma_fragbuf"
}

# for_all_three ACTION OPTIONS: the transports first, since they depend on fragbuf.
for_all_three()
{
	printf "dkms $1 %s/$(version) $2;" fragbuf-9p fragbuf-nfs fragbuf
}

# autoinstall_skips RELEASE TEXT. DKMS 2.8 exits with 0 whatever fails, so its words count too.
autoinstall_skips()
{
	says "$2" on_system "dkms autoinstall -k $1 >/tmp/said 2>&1 || echo failed >>/tmp/said; cat /tmp/said"
	! grep -E 'failed|Error' "$SYSTEM/tmp/said" || die "the kernel's package would not install"
}

# refuses_by_hand RELEASE TEXT PACKAGE...: DKMS has to call it a skip, or a package's script would fail.
refuses_by_hand()
{
	local name

	for name in "${@:3}"; do
		refuses "$2" on_system "dkms install $name/$(version) -k $1 >/tmp/said 2>&1 || ! cat /tmp/said"
		says BUILD_EXCLUSIVE cat "$SYSTEM/tmp/said"
	done
}

# skips RELEASE TEXT: a kernel's package would still be installed, and a build by hand is refused.
skips()
{
	autoinstall_skips "$@"
	refuses_by_hand "$@" fragbuf{,-9p,-nfs}
}

skips_what_cannot_work()
{
	local build=$SYSTEM/lib/modules/0.0-odd/build ofed=$SYSTEM/usr/src/ofa_kernel/x86_64/0.0-odd

	mkdir -p "${build%/*}"
	autoinstall_skips 0.0-odd "it has no headers"
	mkdir -p "$build/include/generated"
	printf 'CONFIG_%s=y\n' PCI NET_9P SUNRPC_BACKCHANNEL INFINIBAND_ADDR_TRANS >"$build/.config"
	skips 0.0-odd "without CONFIG_INFINIBAND"
	echo CONFIG_INFINIBAND=m >>"$build/.config"
	skips 0.0-odd "lacks Module.symvers"
	cp "$SYSTEM/usr/src/linux-headers-$KERNEL_RELEASE/Module.symvers" "$build"
	echo '#define UTS_RELEASE "0.0-even"' >"$build/include/generated/utsrelease.h"
	skips 0.0-odd "has the headers of 0.0-even"

	stand_in "$ofed"
	echo KVERSION=0.0-even >"$ofed/configure.mk.kernel"
	skips 0.0-odd "was built for kernel 0.0-even"
	rm -r "$SYSTEM/usr/src/ofa_kernel"
	echo 'MAKE[0]+=" OFED=yes"' >"$SYSTEM/etc/dkms/fragbuf.conf"
	skips 0.0-odd "no vendor RDMA stack is installed"
	rm -r "$SYSTEM/etc/dkms/fragbuf.conf" "${build%/*}"
}

# transports_follow_the_library SUITE: wherever fragbuf is skipped or absent. Nothing is compiled.
transports_follow_the_library()
{
	local newer=$SYSTEM/usr/src/fragbuf-99.0

	fresh_system
	use_dkms "$1"
	add_library
	add_transports
	skips_what_cannot_work
	refuses_by_hand "$KERNEL_RELEASE" "is not built for it" fragbuf-{9p,nfs}

	echo 'AUTOINSTALL=""' >"$SYSTEM/etc/dkms/fragbuf.conf"
	autoinstall_skips "$KERNEL_RELEASE" "will not be installed for it"
	[[ $(on_system 'dkms status') != *installed* ]]
	if [[ $1 == trixie ]]; then
		echo BUILD_EXCLUSIVE_KERNEL_MAX=5.15 >"$SYSTEM/etc/dkms/fragbuf.conf"
		autoinstall_skips "$KERNEL_RELEASE" "skipped for module(s) fragbuf fragbuf-9p fragbuf-nfs"
	fi
	rm "$SYSTEM/etc/dkms/fragbuf.conf"

	# DKMS installs only the newest fragbuf, which here is a copy of some other module.
	mkdir "$newer"
	cp "$SYSTEM/lib/modules/$KERNEL_RELEASE/kernel/drivers/net/dummy.ko" "$newer/built"
	printf '%s\n' PACKAGE_{NAME=fragbuf,VERSION=99.0} AUTOINSTALL=yes 'MAKE="cp built fragbuf.ko"' \
		CLEAN=true BUILT_MODULE_NAME=fragbuf DEST_MODULE_LOCATION=/updates/dkms >"$newer/dkms.conf"
	on_system "dkms add fragbuf/99.0"
	autoinstall_skips "$KERNEL_RELEASE" "will not be installed for it"
	on_system "dkms remove fragbuf/99.0 --all"

	# A reinstallation passes through both states: with fragbuf's source, and without.
	on_system "dkms remove fragbuf/$(version) --all"
	for _ in with without; do
		autoinstall_skips "$KERNEL_RELEASE" "until fragbuf/$(version) is added"
		refuses_by_hand "$KERNEL_RELEASE" "until fragbuf/$(version) is added" fragbuf-{9p,nfs}
		rm -rf "$SYSTEM/usr/src/fragbuf-$(version)"
	done
}

# add_vendor VERSION [COMMAND]: a vendor's RDMA stack for DKMS, whose build leaves a stand-in's tree.
# Each version has symbols of its own. The command runs in that tree.
add_vendor()
{
	local source=$SYSTEM/usr/src/mlnx-ofed-kernel-$1 trees=/usr/src/ofa_kernel/x86_64

	stand_in "$source/tree"
	sed -i "1s/^0x./0x$1/" "$source/tree/Module.symvers"
	(cd "$source/tree" && "${@:2}")
	cp "$SYSTEM/lib/modules/$KERNEL_RELEASE/kernel/drivers/net/dummy.ko" "$source/built"
	cat >"$source/dkms.conf" <<-END
		PACKAGE_NAME=mlnx-ofed-kernel PACKAGE_VERSION=$1 CLEAN=true
		AUTOINSTALL="yes"
		BUILT_MODULE_NAME=vendor$1 DEST_MODULE_LOCATION=/updates/dkms
		MAKE="cp built vendor$1.ko && rm -rf $trees && mkdir -p $trees && cp -r tree $trees/$KERNEL_RELEASE"
	END
	on_system "dkms add mlnx-ofed-kernel/$1"
}

remove_vendor()
{
	on_system "dkms remove mlnx-ofed-kernel/$1 --all"
	rm -rf "$SYSTEM/usr/src/ofa_kernel"
}

# skipped_beside_a_vendor SUITE: the vendor's stack is still to be built. Nothing is compiled.
skipped_beside_a_vendor()
{
	local hook

	hook=$SYSTEM/usr/src/fragbuf-$(version)/packaging/dkms-hook.sh
	fresh_system
	use_dkms "$1"
	add_library
	add_transports

	add_vendor 1
	chmod -x "$hook"
	autoinstall_skips "$KERNEL_RELEASE" "make it executable"
	chmod +x "$hook"
	remove_vendor 1

	add_vendor 2 rm Module.symvers
	refuses_by_hand "$KERNEL_RELEASE" "has yet to build mlnx-ofed-kernel" fragbuf{,-9p,-nfs}
	# Older versions take a skip for an error, unless it is known before their first build.
	[[ $1 == trixie ]] || says "has no Module.symvers" on_system "dkms autoinstall -k $KERNEL_RELEASE || true"
	autoinstall_skips "$KERNEL_RELEASE" "has no Module.symvers"
	[[ $(on_system 'dkms status' | grep -c installed) == 1 ]]
}

# all_are_installed_on STACK
all_are_installed_on()
{
	on_system "dkms autoinstall -k $KERNEL_RELEASE"
	keep_ccache
	transports_are_installed
	[[ $(on_system "modinfo -k $KERNEL_RELEASE -F rdma_stack fragbuf") == "$1" ]]
}

# Only DKMS 3.2 lets an autoinstall skip the vendor's stack.
built_beside_a_vendor()
{
	local unbuild="dkms unbuild -k $KERNEL_RELEASE" transports

	transports="$unbuild fragbuf-9p/$(version); $unbuild fragbuf-nfs/$(version)"
	fresh_system
	use_dkms trixie
	add_library
	add_transports
	echo "MAKE[0]+=' FRAGBUF_TESTS=n $NO_DEBUG_INFO'" >"$SYSTEM/etc/dkms/fragbuf.conf"

	# The site keeps the vendor's stack from this kernel.
	add_vendor 1 rm Module.symvers
	echo BUILD_EXCLUSIVE_KERNEL=other >"$SYSTEM/etc/dkms/mlnx-ofed-kernel.conf"
	all_are_installed_on kernel
	echo 'AUTOINSTALL=""' >"$SYSTEM/etc/dkms/mlnx-ofed-kernel.conf"
	on_system "dkms uninstall fragbuf/$(version) -k $KERNEL_RELEASE"
	all_are_installed_on kernel
	rm "$SYSTEM/etc/dkms/mlnx-ofed-kernel.conf"

	# A stack that cannot be used comes between fragbuf's build and those of the transports.
	on_system "$transports; dkms uninstall fragbuf/$(version) -k $KERNEL_RELEASE"
	all_are_installed_on kernel

	# The run that builds all three also upgrades the stack.
	on_system "$(for_all_three unbuild "-k $KERNEL_RELEASE")"
	add_vendor 2
	on_system "dkms install mlnx-ofed-kernel/2 -k $KERNEL_RELEASE"
	add_vendor 3
	all_are_installed_on "/usr/src/ofa_kernel/x86_64/$KERNEL_RELEASE"

	# The stack that fragbuf was built against is upgraded, and then removed.
	add_vendor 4
	on_system "$transports; dkms install mlnx-ofed-kernel/4 -k $KERNEL_RELEASE"
	for _ in upgraded removed; do
		autoinstall_skips "$KERNEL_RELEASE" "has changed since"
		refuses_by_hand "$KERNEL_RELEASE" "has changed since" fragbuf-{9p,nfs}
		rm -rf "$SYSTEM/usr/src/ofa_kernel"
	done
}

# from_a_clone SUITE: an upgrade from the last release, with that suite's DKMS. The running kernel
# is the host's, so this is also a build for another one.
from_a_clone()
{
	fresh_system
	use_dkms "$1"
	unpack_released "$SYSTEM/old"
	copy_sources "$SYSTEM/new"
	echo "MAKE[0]+=' $NO_DEBUG_INFO'" >"$SYSTEM/etc/dkms/fragbuf-$(version).conf"
	on_system "cd /old && dkms install . -k $KERNEL_RELEASE"
	on_hardened_system "cd /new && dkms install . -k $KERNEL_RELEASE"
	on_system "dkms remove fragbuf/$RELEASED_VERSION --all"

	# One transport is installed as its package would do it, and the other as a kernel's would.
	add_transports
	on_hardened_system "/usr/lib/dkms/common.postinst fragbuf-9p $(version)"
	says installed on_system "dkms status fragbuf-9p/$(version)"
	on_hardened_system "dkms autoinstall -k $KERNEL_RELEASE"
	keep_ccache

	is_installed "$(version)"
	transports_are_installed
	[[ -s $SYSTEM/var/lib/dkms/fragbuf/$(version)/$KERNEL_RELEASE/x86_64/Module.symvers ]]
	says "Test hooks" on_system "modinfo -k $KERNEL_RELEASE fragbuf_test"
	# Only a mount with trans=fragbuf loads any of them unasked.
	[[ $(grep fragbuf "$SYSTEM/lib/modules/$KERNEL_RELEASE/modules.alias") == "alias 9p-fragbuf 9pnet_fragbuf" ]]
	builds_a_client
	# Here each kernel that is skipped stands beside one that all three are installed for.
	skips_what_cannot_work

	on_system "$(for_all_three remove --all)"
	nothing_is_left
}

# autoinstalls SETTING: afresh, for the system's kernel.
autoinstalls()
{
	echo "MAKE[0]+=' $1 CONFIG_DEBUG_INFO='" >"$SYSTEM/etc/dkms/fragbuf.conf"
	on_hardened_system "$(for_all_three unbuild "-k $KERNEL_RELEASE") dkms autoinstall -k $KERNEL_RELEASE"
	keep_ccache
	is_installed "$(version)"
	transports_are_installed
}

awkward_machines()
{
	local source vendor=$SYSTEM/var/lib/dkms/mlnx-ofed-kernel

	source=$SYSTEM/usr/src/fragbuf-$(version)
	fresh_system
	add_library
	add_transports
	# The headers ask for BTF, and the tool that makes it is missing.
	rm "$SYSTEM/usr/bin/pahole"

	chmod -x "$source/packaging/dkms-hook.sh"
	skips "$KERNEL_RELEASE" "make it executable"
	chmod +x "$source/packaging/dkms-hook.sh"

	# The vendor's stack has gone but for its folder, and the tests do not compile.
	mkdir "$vendor"
	echo '#error broken' >>"$source/selftests/hooks/link.h"
	autoinstalls ''
	says "did not compile" on_system "modinfo -k $KERNEL_RELEASE fragbuf_test"

	# Now DKMS knows the vendor's stack, and has nothing to build it from.
	mkdir -p "$vendor/1/source"
	echo AUTOINSTALL=yes >"$vendor/1/source/dkms.conf"
	find "$SYSTEM/lib/modules/$KERNEL_RELEASE" -name 'ib_core.ko*' -delete
	on_system "dkms unbuild fragbuf/$(version) -k $KERNEL_RELEASE"
	says mlnx-ofed-kernel dependencies
	echo 'MAKE[0]+=" OFED=no"' >"$SYSTEM/etc/dkms/fragbuf.conf"
	[[ -z $(dependencies) ]]
	rm -r "$vendor"

	says "has no ib_core" autoinstalls FRAGBUF_TESTS=n
	[[ -z $(find "$SYSTEM/lib/modules/" -name 'fragbuf_test*') ]]

	# A kernel without 9P gets the other two.
	on_system "dkms unbuild fragbuf-9p/$(version) -k $KERNEL_RELEASE"
	sed -i '/^CONFIG_NET_9P=/d' "$SYSTEM/usr/src/linux-headers-$KERNEL_RELEASE/.config"
	autoinstall_skips "$KERNEL_RELEASE" "without CONFIG_NET_9P"

	on_system "$(for_all_three remove --all)"
	nothing_is_left
}

# What an autoinstall would wait for.
dependencies()
{
	on_system "dkms_tree=/var/lib/dkms bash -c \
		'autoinstall() { . /usr/src/fragbuf-$(version)/dkms.conf; }; autoinstall; echo \$BUILD_DEPENDS'"
}

# The NFS transport is there, and nothing would load it.
nfs_lies_idle()
{
	on_system "modinfo -k $KERNEL_RELEASE rpcrdma_fragbuf"
	! grep -rs rpcrdma_fragbuf "$SYSTEM"/{etc,usr/lib}/{modprobe,modules-load}.d \
		"$SYSTEM/lib/modules/$KERNEL_RELEASE"/modules.{alias,softdep} | grep . || die "those load it"
}

rpms_in_a_chroot()
{
	fresh_system
	build_rpms "$OUT/released" "$SYSTEM/released"
	build_rpms "$TOP" "$SYSTEM/rpms"
	echo "MAKE[0]+=' FRAGBUF_TESTS=n $NO_DEBUG_INFO'" >"$SYSTEM/etc/dkms/fragbuf.conf"

	# rpm does not know what dpkg has installed.
	on_system 'rpm -i --nodeps /released/*.rpm'
	is_installed "$RELEASED_VERSION"
	on_hardened_system 'rpm -U --nodeps /rpms/*.rpm'
	is_installed "$(version)"
	[[ $(on_system 'dkms status' | grep -c "/$(version), .*: installed") == 3 ]]
	[[ $(on_system 'dkms status' | wc -l) == 3 ]]
	nfs_lies_idle
	on_system "modinfo -k $KERNEL_RELEASE 9pnet_fragbuf"
	builds_a_client
	keep_ccache

	mkdir -p "$SYSTEM/lib/modules/0.0-odd/build/include"
	echo CONFIG_NET_9P=m >"$SYSTEM/lib/modules/0.0-odd/build/.config"
	says "without CONFIG_INFINIBAND" on_system 'dkms autoinstall -k 0.0-odd'

	on_system 'rpm -e fragbuf-nfs-dkms fragbuf-9p-dkms fragbuf-dkms'
	nothing_is_left "$SYSTEM"/usr/{src,share}
}

packages_in_a_chroot()
{
	fresh_system
	# shellcheck disable=SC2016 # for the inner shell
	on_system 'dpkg -i /debs/released/*.deb; dpkg -i /debs/*.deb; dpkg --unpack /later/*.deb; dpkg --configure -a
		for release in /lib/modules/*; do dkms autoinstall -k "${release##*/}"; done'
	[[ $(on_system 'dkms status' | grep -c "/$(version), .*: installed") == 6 ]]
	nfs_lies_idle
	keep_ccache
	on_system 'dpkg --purge fragbuf-nfs-dkms fragbuf-9p-dkms fragbuf-dkms'
	nothing_is_left
}

# Run packages_in_a_chroot first: it fills the compiler cache that this guest builds from.
packages_in_a_guest()
{
	fresh_system
	on_system "dpkg -i /debs/released/*.deb
		make -C /lib/modules/$KERNEL_RELEASE/build M=/debs/client/samples/minimal"
	# Even from the cache, the tests would double the guest's time.
	echo 'MAKE[0]+=" FRAGBUF_TESTS=n"' >"$SYSTEM/etc/dkms/fragbuf-$(version).conf"
	rm -f "$SYSTEM.img"
	mke2fs -q -t ext4 -d "$SYSTEM" "$SYSTEM.img" 3G
	BUILD=$OUT/dkms-guest
	prepare_guest fs
	machine direct 2 3072
	MACHINE+=(-drive "file=$SYSTEM.img,format=raw,if=virtio,cache=unsafe")
	GUEST_TIMEOUT=3600 boot dkms "/in-guest/dkms.sh $RELEASED_VERSION $(version)"
	rm -rf --one-file-system "$SYSTEM" "$SYSTEM.img"
}

test_dkms()
{
	local suite

	((EUID == 0)) || die "test-dkms needs root, to install packages in a chroot"
	need_packages e2fsprogs
	build_debs >/dev/null
	unpack_released "$OUT/released"
	build_debs "$OUT/released" "$OUT/deb-released" >/dev/null
	mkdir -p "$OUT/dkms-ccache"

	KERNEL_NAME=dkms KERNEL_ARCH=amd64 KERNEL_DIR=$CACHE/kernels/dkms-rpm
	need_compiler amd64
	cached "$KERNEL_DIR" make_system
	KERNEL_RELEASE=$(<"$KERNEL_DIR/release")

	for suite in $DKMS_SUITES; do
		check transports_follow_the_library "$suite"
		check skipped_beside_a_vendor "$suite"
	done
	say "Each of these compiles; the last takes 15 to 40 minutes without KVM"
	for suite in $DKMS_SUITES; do
		check from_a_clone "$suite"
	done
	check awkward_machines
	check built_beside_a_vendor
	check rpms_in_a_chroot
	check packages_in_a_chroot
	check packages_in_a_guest
	finish_checks
}
