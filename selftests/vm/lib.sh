# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Paths, messages and host packages, for every script that prepares a guest.

VM_DIR=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
TOP=$(cd "$VM_DIR/../.." && pwd)
CACHE=${FRAGBUF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/fragbuf}
OUT=$TOP/.build
PATH=$PATH:/usr/sbin:/sbin
COMPILER_PACKAGES=(make gcc ccache libc6-dev libelf1 kmod cpio xz-utils debian-archive-keyring)
mkdir -p "$CACHE" "$OUT/logs"

# Started from make, but the builds in here are not part of that make.
unset MAKEFLAGS MFLAGS MAKELEVEL KDIR

# shellcheck source=selftests/ktap.sh
. "$TOP/selftests/ktap.sh"

say()
{
	echo "# $*" >&2
}

die()
{
	echo "fragbuf: $*" >&2
	exit 1
}

# step TITLE COMMAND...: run it quietly, with a sign of life every 20 seconds.
# The output is shown only if it fails.
step()
{
	local title=$1 log pid start=$SECONDS next=20
	shift

	say "$title"
	log=$(mktemp "$OUT/logs/step.XXXXXX")
	"$@" >"$log" 2>&1 </dev/null &
	pid=$!
	while kill -0 "$pid" 2>/dev/null; do
		sleep 0.1
		if ((SECONDS - start >= next)); then
			say "  $next s: $(tail -n 1 "$log" | cut -c 1-70)"
			next=$((next + 20))
		fi
	done
	if ! wait "$pid"; then
		tail -n 60 "$log" >&2
		die "failed: $title (all of it is in $log)"
	fi
	rm -f "$log"
}

# cached DIR COMMAND...: fill DIR once, whoever else is trying at the same time.
cached()
{
	local dir=$1
	shift

	[[ -e $dir/.done ]] && return
	mkdir -p "$(dirname "$dir")"
	(
		flock 9
		[[ -e $dir/.done ]] && exit
		rm -rf --one-file-system "$dir"
		mkdir "$dir"
		"$@"
		touch "$dir/.done"
	) 9>"$dir.lock"
}

# A short name for what is on standard input, so that a cache follows its recipe.
digest()
{
	sha256sum | cut -c 1-8
}

as_root()
{
	if ((EUID == 0)); then
		"$@"
	else
		sudo "$@"
	fi
}

# need_packages NAME...: install those that the host lacks, after naming them.
need_packages()
{
	local name missing=()

	if ! grep -qsx 'ID=debian' /etc/os-release; then
		say "This is not Debian, so nothing is installed. These Debian packages,"
		say "or their equivalents, are needed: apt dpkg $*"
		command -v apt-get >/dev/null || die "apt-get is needed to fetch the guests"
		return
	fi
	for name; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) == installed ]] ||
			missing+=("$name")
	done
	((${#missing[@]})) || return 0

	say "Missing Debian packages: ${missing[*]}"
	as_root true || die "install them as root, then try again"
	step "Updating the package lists" as_root apt-get update
	step "Installing them" as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends "${missing[@]}"
}

host_arch()
{
	dpkg --print-architecture
}

# triplet ARCH: the prefix of the compiler for a Debian architecture.
triplet()
{
	case $1 in
	amd64) echo x86_64-linux-gnu ;;
	arm64) echo aarch64-linux-gnu ;;
	esac
}

need_compiler()
{
	need_packages "${COMPILER_PACKAGES[@]}"
	[[ $1 == "$(host_arch)" ]] || need_packages "gcc-$(triplet "$1" | tr _ -)"
}
