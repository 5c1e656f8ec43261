#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# usage: links.sh TREE
# Checks that each link in the manual leads to a file, and to a heading if it names one.
set -eu
cd "$1"

# prose PAGE: the page without its blocks of code.
prose()
{
	awk '/^```/ { in_code = !in_code; next } !in_code' "$1"
}

# anchors PAGE: its headings, as GitHub turns them into anchors.
anchors()
{
	prose "$1" | sed -n 's/^##* //p' | tr '[:upper:]' '[:lower:]' | tr -cd 'a-z0-9_ \n-' | tr ' ' -
}

status=0
for page in *.md docs/*.md; do
	for link in $(prose "$page" | grep -o '\]([^) ]*)' | sed 's/^..//; s/)$//'); do
		case $link in
		*://*) continue ;;
		'#'*) file=$page ;;
		*) file=$(dirname "$page")/${link%%#*} ;;
		esac
		if [ ! -e "$file" ]; then
			echo "$page: $link: no such file"
			status=1
		elif [ "$link" != "${link#*#}" ] && ! anchors "$file" | grep -qxF -- "${link#*#}"; then
			echo "$page: $link: no such heading"
			status=1
		fi
	done
done
exit $status
