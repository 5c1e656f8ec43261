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

# The basics first, and then any header that is not named here.
for header in $(printf '%s\n' buffer.h copy.h handover.h device.h mr.h pool.h mr_pool.h io.h ./*.h |
		sed 's|^\./||; /^fragbuf\.h$/d; /^abi\.h$/d' | awk '!seen[$0]++'); do
	# shellcheck disable=SC2016 # Markdown
	printf '\n## `<fragbuf/%s>`\n\n' "$header"
	text=$("$kernel_doc" -rst -sphinx-version 3 "$header")
	printf '%s\n' "$text" | markdown
done
