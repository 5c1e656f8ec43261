#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A server for 9p-relay that speaks 9P2000.u, which diod does not. Every name in its root is a
# file, and every read fails with EDQUOT. It is connected to its standard input.

# take COUNT: that many bytes of a request, as numbers.
take()
{
	dd bs=1 count="$1" 2>/dev/null | od -An -v -tu1
}

# put BYTES VALUE: adds a number to the reply.
put()
{
	left=$1 value=$2 size=$((size + $1))
	while [ $((left -= 1)) -ge 0 ]; do
		reply="$reply\\0$((value >> 6 & 3))$((value >> 3 & 7))$((value & 7))"
		value=$((value >> 8))
	done
}

put_string()
{
	put 2 ${#1}
	reply=$reply$1 size=$((size + ${#1}))
}

# put_qid IS-FILE
put_qid()
{
	put 1 $(($1 ? 0 : 128))
	put 4 1
	put 8 $(($1 + 1))
}

# put_stat IS-FILE: with a length of 10,000, and otherwise empty.
put_stat()
{
	put 2 63
	put 2 61
	put 6 0
	put_qid "$1"
	put 4 $(($1 ? 0644 : 1 << 31 | 0755))
	put 8 0
	put 8 10000
	put 22 0
}

# A bit for each fid that is a file, and not the root. The client counts fids up from 0.
files=0

# answer BYTE...: the request, without its size.
answer()
{
	type=$(($1 + 1)) tag=$(($2 + 256 * $3)) is_file=$((files >> $4 & 1)) reply='' size=7
	case $1 in
	100) put 4 65536; put_string 9P2000.u ;;			# Tversion
	104) put_qid 0 ;;						# Tattach
	110) put 2 "${12}"						# Twalk
	     files=$((files | (is_file || ${12}) << $8))
	     [ "${12}" = 0 ] || put_qid 1 ;;
	112) put_qid $is_file; put 4 0 ;;				# Topen
	120) files=$((files & ~(1 << $4))) ;;				# Tclunk
	124) put_stat $is_file ;;					# Tstat
	*) type=107; put_string "no room for the test"; put 4 122 ;;	# Rerror
	esac

	body=$reply reply=
	put 4 $size
	put 1 $type
	put 2 $tag
	printf %b "$reply$body" >&0
}

# shellcheck disable=SC2046 # lists of numbers
while set -- $(take 4) && [ $# = 4 ]; do
	answer $(take $(($1 + 256 * $2 - 4)))
done
