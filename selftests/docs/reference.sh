#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Prints docs/reference.md, from the kernel-doc in the public headers.
set -eu

cd "$(dirname "$0")/../../include/fragbuf"
cat <<'END'
# API reference

`make docs` writes this page from the kernel-doc in `include/fragbuf/`. Including
`<fragbuf/fragbuf.h>` gives all of it. A pointer fails as an `ERR_PTR`, anything else as a negative
errno. [The guide](guide.md) shows how the calls fit together.
END

awk '
	function markdown(text,   word) {
		while (match(text, /&(struct|enum) [a-z_]+|[%@][A-Za-z_][A-Za-z_0-9]*|fragbuf_[a-z_]+\(\)/)) {
			word = substr(text, RSTART, RLENGTH)
			sub(/^[&%@]/, "", word)
			done = done substr(text, 1, RSTART - 1) "`" word "`"
			text = substr(text, RSTART + RLENGTH)
		}
		text = done text
		done = ""
		return text
	}

	FNR == 1 { print "\n## `<fragbuf/" FILENAME ">`" }
	/^\/\*\*$/ { state = "title"; body = ""; next }
	state == "title" {
		title = substr($0, 4)
		is_doc = sub(/^DOC: /, "", title)
		summary = title
		sub(/ - .*/, "", title)
		sub(/^[^ ]*( [a-z_]*)? - /, "", summary)
		print "\n### " title
		state = "comment"
		next
	}
	state == "comment" && /^ \*\/$/ {
		state = is_doc ? "" : "code"
		printf "%s", is_doc ? body : "\n" toupper(substr(summary, 1, 1)) markdown(substr(summary, 2)) ".\n\n"
		next
	}
	state == "comment" {
		line = substr($0, 4)
		if (!/^ \*\t/ && sub(/^@/, "", line))
			sub(/^[A-Za-z_0-9]*/, "- @&", line)
		if (/^ \*\t/)
			line = "  " line
		sub(/^Context:/, "*Context:*", line)
		sub(/^Return:/, "\n*Return:*", line)
		body = body markdown(line) "\n"
		next
	}
	state == "code" {
		if ($0 != "{")
			print "    " $0
		if (/^}/ || $0 == "{" || /\);$/) {
			printf "\n%s", body
			state = ""
		}
		next
	}
	/^#define FRAGBUF_.*[ \t]/ || /^extern / { print "\n" (note ? note "\n\n" : "") "    " $0 }
	{ note = /^\/\* .* \*\/$/ && FNR > 1 ? substr($0, 4, length($0) - 6) : "" }
' buffer.h copy.h handover.h mr.h pool.h mr_pool.h view.h arena.h backing.h stats.h vendor.h | cat -s
