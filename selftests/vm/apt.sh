# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Debian packages of any suite and architecture, unpacked and never installed.
# Each pair has an apt state of its own in the cache, apart from the host's.

# mirror LABEL: where the host gets "Debian" or "Debian-Security" from.
mirror()
{
	local uri

	# shellcheck disable=SC2016 # apt expands it
	uri=$(apt-get indextargets --format '$(REPO_URI)' "Label: $1" | head -n 1)
	[[ -n $uri ]] || return 1
	echo "$uri"
}

# apt_sources SUITE: the lines of a sources.list.
apt_sources()
{
	local key='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
	local base=${1%-backports} main security

	main=${DEBIAN_MIRROR:-$(mirror Debian)} ||
		die "no Debian mirror is known: run 'apt-get update', or set DEBIAN_MIRROR"
	echo "deb $key $main $base main"
	[[ $1 == "$base" ]] || echo "deb $key $main $1 main"
	if security=${DEBIAN_SECURITY_MIRROR:-$(mirror Debian-Security)}; then
		echo "deb $key $security $base-security main"
	fi
}

# apt_use SUITE ARCH: make the functions below speak of that pair.
apt_use()
{
	local dir=$CACHE/apt/$1-$2

	APT_SUITE=$1
	APT_OPTS=(-o "Dir::State=$dir" -o "Dir::State::status=$dir/status"
		  -o "Dir::Cache=$dir" -o "Dir::Etc::sourcelist=$dir/sources.list"
		  -o "Dir::Etc::sourceparts=$dir/none" -o "Dir::Etc::preferencesparts=$dir/none"
		  -o "APT::Architecture=$2" -o "APT::Architectures=$2"
		  -o APT::Install-Recommends=false -o Acquire::Languages=none
		  -o Acquire::Retries=3 -o Acquire::Check-Valid-Until=false
		  -o Debug::NoLocking=true -o "APT::Sandbox::User=$(id -un)")
	[[ $1 != *-backports ]] || APT_OPTS+=(-o "APT::Default-Release=$1")

	mkdir -p "$dir/lists/partial" "$dir/archives/partial" "$dir/none"
	(
		flock 9
		# Mirrors drop superseded packages, so an old list is of no use.
		[[ -z $(find "$dir/status" -mmin -360 2>/dev/null) ]] || exit 0
		apt_sources "$1" >"$dir/sources.list"
		touch -d 2000-01-01 "$dir/status"
		step "Reading the package list of $APT_SUITE/$2" apt-get "${APT_OPTS[@]}" update
		touch "$dir/status"
	) 9>"$dir.lock"
}

# apt_closure NAME...: those packages and all that they depend on.
apt_closure()
{
	apt-get "${APT_OPTS[@]}" -s install "$@" | awk '$1 == "Inst" { print $2 }'
}

# apt_unpack DIR NAME...
apt_unpack()
(
	local dir=$1 deb
	shift

	mkdir -p "$dir/.debs"
	cd "$dir/.debs" || exit
	apt-get "${APT_OPTS[@]}" download "$@" || exit
	for deb in *.deb; do
		echo "unpacking $deb"
		dpkg-deb --fsys-tarfile "$deb" |
			tar -x -C .. --keep-directory-symlink --no-same-owner || exit
	done
	rm -r ../.debs
)

# merged_root DIR: an empty root in which /lib and /usr/lib are one.
merged_root()
{
	local name

	for name in bin sbin lib lib64; do
		mkdir -p "$1/usr/$name"
		ln -sfn "usr/$name" "$1/$name"
	done
}
