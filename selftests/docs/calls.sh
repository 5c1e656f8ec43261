#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: calls.sh TREE
# Checks that each public call is on some page beside the reference, and that each call which a
# page names exists.
set -eu
cd "$1"

public=$(sed -n 's/^ \* \(fragbuf_[a-z_0-9]*\)() - .*/\1/p' include/fragbuf/*.h)
named=$(grep -oh --exclude=reference.md '\bfragbuf_[a-z_0-9]*(' README.md docs/*.md | tr -d '(' | sort -u)

status=0
for call in $public; do
	echo "$named" | grep -qx "$call" || { echo "$call() is only in the reference"; status=1; }
done
for call in $named; do
	grep -rq "\b$call(" include src || { echo "$call() does not exist"; status=1; }
done
exit $status
