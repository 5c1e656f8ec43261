# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make deb" and "make rpm".

DEB_PACKAGES=(build-essential debhelper dh-dkms)

# build_debs [TREE [TO]]: by default of these sources, into .build.
build_debs()
{
	local to=${2:-$OUT/deb} version

	need_packages "${DEB_PACKAGES[@]}"
	rm -rf "$to"
	TOP=${1:-$TOP} copy_sources "$to/fragbuf"
	version=$(TOP=$to/fragbuf version)
	cat >"$to/fragbuf/debian/changelog" <<-END
		fragbuf ($version) unstable; urgency=medium

		  * Version $version.

		 -- $(maintainer)  $(date -R)
	END
	(cd "$to/fragbuf" && step "Building the packages" dpkg-buildpackage -b --no-sign)
	rm -r "$to/fragbuf"
	ls "$to"/*.deb
}

maintainer()
{
	sed -n 's/^Maintainer: //p' "$TOP/debian/control"
}

# build_rpms [TREE [TO]]
build_rpms()
{
	local to=${2:-$OUT/rpm} version

	need_packages rpm
	rm -rf "$to"
	TOP=${1:-$TOP} copy_sources "$to/work/fragbuf"
	version=$(TOP=$to/work/fragbuf version)
	tar -C "$to/work" -czf "$to/work/fragbuf-$version.tar.gz" fragbuf
	cat - "$to/work/fragbuf/packaging/fragbuf.spec" <<<"%global fragbuf_version $version" >"$to/work/spec"
	cat >>"$to/work/spec" <<-END

		%changelog
		* $(LC_ALL=C date '+%a %b %d %Y') $(maintainer) - $version-1
		- Version $version.
	END
	step "Building the packages" rpmbuild -bb --define "_topdir $to/work" --define "_sourcedir $to/work" \
		--define "_rpmdir $to" --define "packager $(maintainer)" \
		--define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' "$to/work/spec"
	rm -r "$to/work"
	ls "$to"/*.rpm
}

# The last release's tree, from the clone's history.
# shellcheck disable=SC2034 # for dkms.sh
RELEASED=d8c70b8 RELEASED_VERSION=0.3.0

# unpack_released DIR [PATH...]
unpack_released()
{
	rm -rf "$1"
	mkdir -p "$1"
	git -C "$TOP" archive $RELEASED "${@:2}" | tar -C "$1" -x
}
