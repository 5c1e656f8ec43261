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

# The vendors' RDMA stacks that DKMS is still to install for this kernel.
fragbuf_vendors=()
for fragbuf_vendor in mlnx-ofed-kernel mlnx-ofa_kernel; do
	case $(fragbuf_setting OFED)$(fragbuf_setting OFED_INCLUDE_PATH) in
	n | no | 0 | */*) continue ;;
	esac
	if grep -qsiE '^AUTOINSTALL=.?y' "$dkms_tree/$fragbuf_vendor"/*/source/dkms.conf &&
	   [[ ! -e $dkms_tree/$fragbuf_vendor/kernel-$fragbuf_release-$fragbuf_arch ]]; then
		fragbuf_vendors+=("$fragbuf_vendor")
	fi
done

# If not, it says why. A kernel cannot be judged until its vendor's stack is there.
fragbuf_kernel_suits()
{
	# shellcheck disable=SC2086 # a list
	[[ ${fragbuf_vendors[*]} ]] || env $fragbuf_settings sh "$fragbuf_source/packaging/can-build.sh" \
		"$fragbuf_release" "$fragbuf_kdir" "$install_tree/$fragbuf_release"
}

# The first keeps the kernel out of an autoinstall, and the second has DKMS skip any other build.
fragbuf_skip()
{
	AUTOINSTALL=""
	BUILD_EXCLUSIVE_KERNEL='^$'
}
