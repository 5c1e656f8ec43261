# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make deb", and "make test-dkms", which needs root for its chroot.

SYSTEM=$OUT/dkms-system
DEB_PACKAGES=(build-essential debhelper dh-dkms)

need_deb_tools()
{
	need_packages "${DEB_PACKAGES[@]}"
}

build_debs()
{
	local tree=$OUT/deb/fragbuf

	rm -rf "$OUT/deb"
	copy_sources "$tree"
	cat >"$tree/debian/changelog" <<-END
		fragbuf ($(version)) unstable; urgency=medium

		  * Version $(version).

		 -- $(sed -n 's/^Maintainer: //p' "$TOP/debian/control")  $(date -R)
	END
	(cd "$tree" && step "Building the packages" dpkg-buildpackage -b --no-sign)
	rm -r "$tree"
	ls "$OUT"/deb/*.deb
}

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
		--include=dkms,ccache,pahole,libdw1,linux-image-amd64,linux-headers-amd64 \
		bookworm "$root" "$KERNEL_DIR/sources.list"
	release=$(ls "$root/lib/modules")
	echo "$release" >"$KERNEL_DIR/release"
	ln -s "root/boot/vmlinuz-$release" "$KERNEL_DIR/image"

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

fresh_system()
{
	rm -rf --one-file-system "$SYSTEM"
	cp -a "$KERNEL_DIR/root" "$SYSTEM"
	mkdir "$SYSTEM/debs"
	cp "$OUT"/deb/*.deb "$SYSTEM/debs"
	cp -a "$OUT/dkms-ccache" "$SYSTEM/ccache"
}

keep_ccache()
{
	rm -r "$OUT/dkms-ccache"
	cp -a "$SYSTEM/ccache" "$OUT/dkms-ccache"
}

nothing_is_left()
{
	[[ -z $(find "$SYSTEM"/{lib/modules/,var/lib/dkms} -name '*fragbuf*') ]]
}

# The running kernel is the host's, so this is also a build for another one.
from_a_clone()
{
	local kept

	kept=/var/lib/dkms/fragbuf/$(version)/$KERNEL_RELEASE/x86_64
	fresh_system
	copy_sources "$SYSTEM/fragbuf"
	on_system "cd /fragbuf && dkms install . -k $KERNEL_RELEASE"
	keep_ccache
	[[ -s $SYSTEM$kept/Module.symvers ]]
	says "$(version)" on_system "modinfo -k $KERNEL_RELEASE -F version fragbuf"
	on_system "modinfo -k $KERNEL_RELEASE fragbuf_test"
	! grep fragbuf "$SYSTEM/lib/modules/$KERNEL_RELEASE/modules.alias" || die "it has an alias"

	cp -r "$SYSTEM/fragbuf/samples/minimal" "$SYSTEM/myfs"
	cp "$TOP/selftests/clients/installed.Kbuild" "$SYSTEM/myfs/Kbuild"
	on_system "make -C /lib/modules/$KERNEL_RELEASE/build M=/myfs"

	mkdir -p "$SYSTEM"/lib/modules/0.0-plain/build/include
	echo 'CONFIG_PCI=y' >"$SYSTEM/lib/modules/0.0-plain/build/.config"
	refuses "without CONFIG_INFINIBAND" on_system "dkms install fragbuf/$(version) -k 0.0-plain"
	says "without CONFIG_INFINIBAND" on_system "dkms autoinstall -k 0.0-plain || [ \$? = 11 ]"

	on_system "dkms remove fragbuf/$(version) --all"
	nothing_is_left

	echo 'MAKE[0]+=" OFED=yes"' >"$SYSTEM/etc/dkms/fragbuf.conf"
	! on_system "dkms build fragbuf/$(version) -k $KERNEL_RELEASE" || die "OFED=yes was ignored"
	grep -q "no vendor RDMA stack is installed" "$SYSTEM/var/lib/dkms/fragbuf/$(version)/build/make.log"
}

packages_in_a_chroot()
{
	fresh_system
	# shellcheck disable=SC2016 # for the inner shell
	on_system 'dpkg --unpack /later/*.deb; dpkg --configure -a; dpkg -i /debs/*.deb
		for release in /lib/modules/*; do dkms autoinstall -k "${release##*/}"; done'
	[[ $(on_system 'dkms status' | grep -c ': installed') == 4 ]]
	keep_ccache
	on_system 'dpkg --purge fragbuf-9p-dkms fragbuf-dkms'
	nothing_is_left
}

packages_in_a_guest()
{
	fresh_system
	rm -f "$SYSTEM.img"
	mke2fs -q -t ext4 -d "$SYSTEM" "$SYSTEM.img" 3G
	BUILD=$OUT/dkms-guest
	prepare_guest fs
	machine direct 2 3072
	MACHINE+=(-drive "file=$SYSTEM.img,format=raw,if=virtio,cache=unsafe")
	GUEST_TIMEOUT=3600 boot dkms /in-guest/dkms.sh
	rm -rf --one-file-system "$SYSTEM" "$SYSTEM.img"
}

test_dkms()
{
	((EUID == 0)) || die "test-dkms needs root, to install packages in a chroot"
	need_deb_tools
	need_packages e2fsprogs
	build_debs >/dev/null
	mkdir -p "$OUT/dkms-ccache"

	KERNEL_NAME=dkms KERNEL_ARCH=amd64 KERNEL_DIR=$CACHE/kernels/dkms
	need_compiler amd64
	cached "$KERNEL_DIR" make_system
	KERNEL_RELEASE=$(<"$KERNEL_DIR/release")

	say "Each of these compiles; the last takes about 15 minutes without KVM"
	check from_a_clone
	check packages_in_a_chroot
	check packages_in_a_guest
	finish_checks
}
