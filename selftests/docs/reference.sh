#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: reference.sh KERNEL-SOURCE
# Prints docs/reference.md: what the kernel's kernel-doc makes of the public headers.
set -eu

kernel_doc=$1/scripts/kernel-doc
cd "$(dirname "$0")/../../include/fragbuf"

# Sphinx's markup becomes Markdown's. The words are left alone. A NUL marks a line of
# code, which keeps its indent.
markdown()
{
	perl -0pe '
		s/^\.\. (container:: .*|_.*:)\n//mg;
		s/^\.\. c:function:: (.*?) ?(\w+) \((.*)\)$/### $2()\n\n`$1 $2($3)`/mg;
		s/^\.\. c:(?:macro|type):: (.*)$/### $1/mg;
		s/^\.\. c:(struct|enum):: (.*)$/### $1 $2/mg;
		s/^\*\*(.*)\*\*$/### $1/mg;
		s/^ *\*\*Definition\*\*::\n\n(.*?\n {4}\};)\n/$1 =~ s{^}{\0}mgr . "\n\n"/msge;
		s/^ +\*\*(Parameters|Members|Constants|Description)\*\*\n//mg;
		s/^ +(\*\*\w+)\*\*\n\n */$1:** /mg;
		s/\n\n( +)(``[^`\n]+``)\n\1  (?=\S)/\n- $2: /g;
		s/^((?!- | {4}).+)\n(?=- ``)/$1\n\n/mg;
		s/:c:type:`([^`<]*?) *(<[^`]*>)?`/`$1`/g;
		s/\*\*(\w+)\*\*/`$1`/g;
		s/``/`/g;
		s/^[ \t]+//mg;
		s/\0//g;
		s/^(`.*\*) (\w+\(.*\)`)$/$1$2/mg;
		s/\n{3,}/\n\n/g;
		s/\A\n+//;
		s/\n+\z/\n/'
}

cat <<'END'
# API reference

`make docs` writes this page with the kernel's `kernel-doc`, from `include/fragbuf/`. Including
`<fragbuf/fragbuf.h>` gives all of it. A pointer fails as an `ERR_PTR`, anything else as a negative
errno. [The guide](guide.md) shows how the calls fit together.
END

by_task()
{
	while read -r header task; do
		# shellcheck disable=SC2016 # Markdown
		printf '\n## %s: `<fragbuf/%s>`\n\n' "$task" "$header"
		text=$("$kernel_doc" -rst -sphinx-version 3 "$header")
		printf '%s\n' "$text" | markdown
	done <<'END'
chan.h The channel
buffer.h Buffers
copy.h Copying
handover.h Hand-over
pool.h Pools
io.h File data
mr_pool.h MR pools
region.h Regions
sq.h Requests and the send queue
rq.h The receive queue
mr.h Registering a buffer
view.h Wraps and slices
arena.h Arenas
backing.h Backings
device.h Devices
stats.h Usage
vendor.h Vendoring
END
}

all=$(by_task)
for header in *.h; do
	case $header$all in
	fragbuf.h* | abi.h* | *"<fragbuf/$header>"*) ;;
	*) echo "reference.sh: $header has no section" >&2; exit 1 ;;
	esac
done

printf '%s\n' "$all"
