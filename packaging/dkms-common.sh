# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154 # DKMS sets and reads these
# What the dkms.conf of fragbuf and those of its clients share: which kernel is meant, how to build
# for it, and when not to try. A failed build would fail that kernel's package.

AUTOINSTALL="yes"
# A module that is only linked into a sibling kernel would have no files for clients there.
NO_WEAK_MODULES="yes"

fragbuf_is_autoinstall()
{
	[[ " ${FUNCNAME[*]} " == *" autoinstall "* ]]
}

# An autoinstall first chooses the modules and their order, and then reads each file again to build.
fragbuf_is_planning()
{
	fragbuf_is_autoinstall && [[ " ${FUNCNAME[*]} " != *" install_module "* ]]
}

fragbuf_is_building()
{
	[[ $action == *@(build|inst)* && $action != *@(unbuild|uninstall|preinst)* ]]
}

# Before DKMS 3.1, an autoinstall reads this with local variables that name some other kernel.
fragbuf_release=$kernelver fragbuf_arch=$arch fragbuf_kdir=$kernel_source_dir
if fragbuf_is_autoinstall; then
	fragbuf_release=$(unset kernelver; echo "$kernelver")
	fragbuf_arch=$(unset arch; echo "$arch")
	[[ $ksourcedir_fromcli ]] || fragbuf_kdir=/lib/modules/$fragbuf_release/build
fi
fragbuf_source=${BASH_SOURCE[0]%/*/*}
fragbuf_version=$(sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' "$fragbuf_source/dkms.conf")
# Where DKMS keeps fragbuf's build for this kernel.
fragbuf_kept=$dkms_tree/fragbuf/$fragbuf_version/$fragbuf_release/$fragbuf_arch

# fragbuf_site VARIABLE: its value after the site's files, which DKMS reads after fragbuf's dkms.conf.
fragbuf_site()
(
	for file in /etc/dkms/fragbuf{,"-$fragbuf_version"{,"-$fragbuf_release"{,"-$fragbuf_arch"}}}.conf; do
		# shellcheck source=/dev/null
		[[ ! -e $file ]] || . "$file" >/dev/null
	done
	echo "${!1}"
)

fragbuf_site_autoinstalls()
{
	[[ $(fragbuf_site AUTOINSTALL) == [Yy]* && $fragbuf_release =~ $(fragbuf_site BUILD_EXCLUSIVE_KERNEL) ]]
}

# The settings that the site adds to MAKE[0]. They are read first, so that ours are not among them.
MAKE[0]=""
fragbuf_settings=$(fragbuf_site MAKE | grep -oE '\b(OFED[A-Z_]*|FRAGBUF_TESTS)=[^ ]*')
MAKE[0]="make KDIR=$kernel_source_dir FRAGBUF_SAMPLES=n FRAGBUF_TESTS=n"

fragbuf_setting()
{
	sed -n "s/^$1=//p" <<<"$fragbuf_settings" | tail -n 1
}

# fragbuf_newest PACKAGE: DKMS's folder of its newest version, which is the one that an autoinstall takes.
fragbuf_newest()
{
	dirname "$(printf '%s\n' "$dkms_tree/$1"/*/source | sort -V | tail -n 1)"
}

# fragbuf_is_awaited PACKAGE: whether an autoinstall would install it for this kernel. DKMS reads the
# site's file only where it has set $module.
fragbuf_is_awaited()
{
	local newest

	newest=$(fragbuf_newest "$1")
	grep -hs ^AUTOINSTALL= "$newest/source/dkms.conf" ${module:+"/etc/dkms/$1.conf"} |
		tail -n 1 | grep -qiE '=.?y' &&
		[[ ! $dkms_tree/$1/kernel-$fragbuf_release-$fragbuf_arch -ef $newest/$fragbuf_release/$fragbuf_arch ]]
}

# The vendors' RDMA stacks that have to be built first. When an autoinstall comes to build fragbuf,
# they have had their turn, and one that is still missing has been skipped.
fragbuf_vendors=()
if fragbuf_is_planning || ! fragbuf_is_autoinstall; then
	for fragbuf_vendor in mlnx-ofed-kernel mlnx-ofa_kernel; do
		case $(fragbuf_setting OFED)$(fragbuf_setting OFED_INCLUDE_PATH) in
		n | no | 0 | */*) continue ;;
		esac
		! fragbuf_is_awaited "$fragbuf_vendor" || fragbuf_vendors+=("$fragbuf_vendor")
	done
fi

# If not, it says why. A vendor's stack that this run is about to build cannot be judged yet.
fragbuf_kernel_suits()
{
	local modules=$install_tree/$fragbuf_release

	[[ ! ${fragbuf_vendors[*]} ]] || ! fragbuf_is_planning || modules=""
	# shellcheck disable=SC2086 # a list
	env $fragbuf_settings sh "$fragbuf_source/packaging/can-build.sh" "$fragbuf_release" \
		"$fragbuf_kdir" "$modules" "${fragbuf_vendors[*]}"
}

# The first keeps the kernel out of an autoinstall, and the second has DKMS skip any other build.
fragbuf_skip()
{
	AUTOINSTALL=""
	BUILD_EXCLUSIVE_KERNEL='^$'
}
