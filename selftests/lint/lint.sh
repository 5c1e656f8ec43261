# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# "make lint".

LINT_PACKAGES=(shellcheck sparse perl)

# sources FIND-TEST...: the files of the project that match.
sources()
{
	(cd "$TOP" && find . \( -name .git -o -name .build \) -prune -o -type f \( "$@" \) \
		! -name '*.mod.c' ! -name '*-probes.h' ! -path '*-probes.h.d/*' -printf '%P\n' | sort)
}

checkpatch()
{
	local run=("$SOURCE/scripts/checkpatch.pl" --no-tree --strict --terse --no-summary --show-types)

	cd "$TOP"
	trap 'rm -f .checkpatch-camelcase.*' EXIT
	# The 9P sample has to name the 9P core's "Connected" and "Disconnected".
	sources -name '*.[ch]' -path './samples/9p/*' | xargs "${run[@]}" --ignore CAMELCASE -f
	sources -name '*.[ch]' ! -path './samples/9p/*' | xargs -n 16 -P "$(nproc)" "${run[@]}" -f
}

shell_scripts()
{
	cd "$TOP"
	# The scripts that "run" reads are parts of it, and are checked with it.
	shellcheck -x --check-sourced selftests/run
	sources -name '*.sh' -o -name run -o -name init -o -name floors -o -name precompile -o \
		-name 'dkms.conf*' |
		grep -vxFf <(echo selftests/run; sed -n 's/^# shellcheck source=//p' selftests/run) |
		xargs shellcheck -x
}

sparse_and_w1()
{
	use_kernel 6.12
	mirror_sources "$OUT/lint"
	find "$OUT/lint" -name '*.o' -delete
	kernel_make "$OUT/lint" W=1 C=1 FRAGBUF_TESTS=n modules >"$OUT/lint/make.log" 2>&1
	grep -q 'CHECK.*src/init.c' "$OUT/lint/make.log"
	! grep -E '(warning|error):' "$OUT/lint/make.log" | grep -v 'compiler differs' || false
}

floors()
{
	build_modules
	"$TOP/selftests/lint/floors" "$BUILD"
}

# floors_with FILE TEXT...: on a library of those files, and of one call that is in order.
floors_with()
{
	local dir=$OUT/floors file

	rm -rf "$dir"
	mkdir -p "$dir"/src/{core,map,pool}
	touch "$dir"/src/{core/core,pool/pool}.h
	echo 'void core(void) {}' >"$dir/src/core/core.c"
	printf '#include "core/core.h"\nvoid core(void);\nvoid pool(void) { core(); }\n' \
		>"$dir/src/pool/pool.c"
	while (($#)); do
		echo "$2" >"$dir/src/$1"
		shift 2
	done
	for file in "$dir"/src/*/*.c; do
		gcc -c "-I$dir/src" -o "${file%.c}.o" "$file"
	done
	"$TOP/selftests/lint/floors" "$dir"
}

floors_refuse()
{
	local caller='void pool(void); void caller(void) { pool(); }'

	floors_with pool/get.c "$caller"
	refuses 'src/core/up.c includes src/pool/pool.h, which' \
		floors_with core/up.c '#include "../pool/pool.h"'
	refuses 'src/core/up.c uses pool of src/pool/pool.c, which' floors_with core/up.c "$caller"
	refuses 'src/map/beside.c uses pool of src/pool/pool.c, which' floors_with map/beside.c "$caller"
	floors_with map/a.c 'void b(void); void a(void) { b(); }' \
		map/b.c 'void a(void); void b(void) { a(); }'
}

kernel_doc()
{
	cd "$TOP"
	sources -name '*.[ch]' \( -path './include/*' -o -path './src/*' \) |
		xargs "$SOURCE/scripts/kernel-doc" -none -Werror -Wall
}

version_checks_only_in_compat()
{
	cd "$TOP"
	! sources -name '*.[ch]' | grep -v /compat/ | xargs grep -nE '^#\s*if|LINUX_VERSION_CODE' |
		grep -vE '#ifndef \w+_H$|trace.h|abi.h' || false
}

reference_is_current()
{
	"$TOP/selftests/docs/reference.sh" "$SOURCE" | diff "$TOP/docs/reference.md" - ||
		die "run 'make docs'"
}

manual_quotes_tested_code()
{
	"$TOP/selftests/docs/examples.sh" check
}

manual_links_lead_somewhere()
{
	"$TOP/selftests/docs/links.sh" "$TOP"
}

manual_names_every_call()
{
	"$TOP/selftests/docs/calls.sh" "$TOP"
}

# manual_with CHECK TEXT: runs that check on a library of one call, whose guide holds the text.
manual_with()
{
	local dir=$OUT/manual

	mkdir -p "$dir"/{docs,include/fragbuf,src}
	echo ' * fragbuf_one() - a call' >"$dir/include/fragbuf/one.h"
	echo 'fragbuf_one()' >"$dir/docs/reference.md"
	echo '## The "first" page' >"$dir/README.md"
	echo "$2" >"$dir/docs/guide.md"
	"$TOP/selftests/docs/$1" "$dir"
}

manual_checks_refuse()
{
	manual_with links.sh '[a](../README.md#the-first-page) [b](reference.md)'
	refuses 'no such file' manual_with links.sh '[a](README.md)'
	refuses 'no such heading' manual_with links.sh '[a](#the-first-page)'
	manual_with calls.sh 'fragbuf_one()'
	refuses 'fragbuf_one() is only in the reference' manual_with calls.sh ''
	refuses 'fragbuf_two() does not exist' manual_with calls.sh 'fragbuf_one() fragbuf_two()'
}

lint()
{
	need_packages "${LINT_PACKAGES[@]}"
	need_source
	use_kernel 6.12
	LOG_LINES=400

	check checkpatch
	check shell_scripts
	check sparse_and_w1
	check floors
	check floors_refuse
	check mutants_apply
	check kernel_doc
	check version_checks_only_in_compat
	check reference_is_current
	check manual_quotes_tested_code
	check manual_links_lead_somewhere
	check manual_names_every_call
	check manual_checks_refuse
	finish_checks
}
