# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154 # DKMS sets and reads these
#
# usage: . dkms-client.sh [CONFIG_OPTION...]
#
# For the dkms.conf of a client. The client is built by fragbuf's Makefile and with fragbuf's
# settings. It is skipped for a kernel that does not get this fragbuf, or lacks one of the options.

# shellcheck source=packaging/dkms-common.sh
. "${BASH_SOURCE[0]%/*}/dkms-common.sh"

# client.mk takes the RDMA stack from fragbuf's build, whatever the site's settings say by now.
MAKE[0]=$(fragbuf_site MAKE | sed -E 's/ (OFED[A-Z_]*|FRAGBUF_TESTS)=[^ ]*//g')
MAKE[0]+=" -f $fragbuf_source/Makefile FRAGBUF_DIR=$fragbuf_kept"
! fragbuf_is_planning || BUILD_DEPENDS+=(fragbuf)
# Where the site has DKMS keep fragbuf from a kernel, DKMS keeps the client from it too.
for fragbuf_limit in BUILD_EXCLUSIVE_{ARCH,CONFIG,KERNEL_MIN,KERNEL_MAX}; do
	printf -v "$fragbuf_limit" %s "$(fragbuf_site "$fragbuf_limit")"
done

fragbuf_refuse()
{
	echo "fragbuf: skipping kernel $fragbuf_release for $PACKAGE_NAME: $*" >&2
	return 1
}

# An autoinstall takes only the newest version of fragbuf, and the site may have turned that off.
fragbuf_gets_installed()
{
	[[ ! $dkms_tree/fragbuf/kernel-$fragbuf_release-$fragbuf_arch -ef $fragbuf_kept ]] || return 0
	[[ $(fragbuf_newest fragbuf)/source -ef $fragbuf_source ]] && fragbuf_site_autoinstalls
}

# Once fragbuf is built, only the RDMA stack that it was built against counts, as in client.mk.
fragbuf_suits_as_built()
(
	# shellcheck source=packaging/client-files.sh
	. "$fragbuf_source/packaging/client-files.sh"
	stack=$(built stack "$fragbuf_kept")
	fragbuf_vendors=()
	if [[ $stack == kernel ]]; then
		fragbuf_settings=OFED=no
	elif [[ $(cksum "$stack/Module.symvers" 2>&1) == "$(built sum "$fragbuf_kept") "* ]]; then
		fragbuf_settings=OFED_INCLUDE_PATH=$stack
	else
		fragbuf_refuse "the RDMA stack in $stack has changed since fragbuf was built; rebuild fragbuf"
		exit
	fi
	fragbuf_kernel_suits
)

fragbuf_client_can_build()
{
	local kept=$dkms_tree/$PACKAGE_NAME/$PACKAGE_VERSION/$fragbuf_release/$fragbuf_arch option

	if [[ ! -d $fragbuf_kept || ! -d $kept ]]; then
		if [[ -d $fragbuf_kept ]]; then
			fragbuf_suits_as_built || return
		else
			fragbuf_kernel_suits || return
		fi
		for option; do
			grep -qs "^$option=" "$fragbuf_kdir/.config" ||
				fragbuf_refuse "it is built without $option" || return
		done
	fi
	if fragbuf_is_planning; then
		fragbuf_gets_installed ||
			fragbuf_refuse "fragbuf/$fragbuf_version will not be installed for it; install that first"
	elif [[ ! -d $fragbuf_kept ]]; then
		fragbuf_refuse "fragbuf/$fragbuf_version is not built for it; install that first"
	fi
}

if fragbuf_is_building && ! fragbuf_client_can_build "$@"; then
	fragbuf_skip
fi
