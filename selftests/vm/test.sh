# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the selftests in guests, a few at a time, and prints KTAP.

SUITES=$TOP/selftests/suites
SEEDS=$TOP/selftests/seeds
# shellcheck source=selftests/table.sh
. "$TOP/selftests/table.sh"

# rows_of FILE
rows_of()
{
	grep -v -e '^#' -e '^$' "$1"
}

# Every test that there is, as PART/FILE.NAME.
all_tests()
{
	local suite program

	(cd "$TOP/selftests/cases" && grep -oP '^\tCASE\(\K\w+' -- */*.c | sed 's/\.c:/./')
	rows_of "$SUITES" | while read -r suite program _; do
		sed -nE "s,^(.*[[:space:]])?check (\w+).*,$suite.\2,p" "$TOP"/selftests/*/"$program"
	done
}

# The suites that have a test which TEST selects.
wanted_suites()
{
	local name

	all_tests | while read -r name; do
		! wanted "$name" || echo "${name%%.*}"
	done | sort -u
}

# wanted_of NAME: that suite or test if TEST selects all of it, or else its tests that TEST selects.
wanted_of()
{
	local name

	! wanted "$1." || { echo "$1"; return; }
	all_tests | grep -E "^$1(\.|$)" | sort -u | while read -r name; do
		! wanted "$name" || echo "$name"
	done
}

# Before anything is built: each pattern in TEST selects a test, and each name in SETUP is a set-up.
check_selection()
{
	local words word

	read -ra words <<<"${TEST-}"
	for word in "${words[@]}"; do
		[[ -n $(TEST=$word wanted_suites) ]] ||
			die "no test matches TEST=$word; the suites are: $(TEST='' wanted_suites | xargs)"
	done
	for word in ${SETUP-}; do
		grep -q "^${word}[[:space:]]" "$VM_DIR/setups" ||
			die "there is no SETUP=$word; see selftests/vm/setups"
	done
}

# kernel_has SETUP PROGRAM
kernel_has()
{
	case $1/$2 in
	stress/* | */faults.sh) [[ $KERNEL_NAME == debug ]] ;;
	wire-*) can_give_rxe_real_dma ;;
	# The sanitizers' instructions would hide those that are counted.
	counted/*) [[ $KERNEL_NAME != debug ]] ;;
	mlx5-*) can_give_mlx5 ;;
	esac
}

# is_a_repeat SETUP PROGRAM: whether another guest of .ci/run shows all that this one would.
is_a_repeat()
{
	case $KERNEL_NAME/$1/$2 in
	# The debug kernel is a 6.12 too, but a QP is several times slower there.
	6.12/wire-*) return 1 ;;
	# The real driver is the same in each DMA set-up, and an IOMMU also sees a use after unmap.
	6.12/mlx5-iommu/9p) ;;
	6.12/mlx5-iommu/*) return 1 ;;
	debug/mlx5-*) ;;
	6.12/*) ;;
	# The sanitizers see the same code behind an IOMMU as without, until a mapping fails.
	debug/iommu/faults) return 1 ;;
	debug/iommu/* | debug/wire-iommu/*) ;;
	# For the sanitizers, the cases make the same calls.
	debug/direct/hooks | debug/bounce/log | debug/machine/memory) ;;
	# These calls they see in "direct" and "bounce", and those of a 9P mount in "wire-bounce".
	debug/wire-bounce/cases | debug/fs/*) ;;
	*) return 1 ;;
	esac
}

# The rows of vm/setups that have something to run, each followed by its programs.
setups()
{
	local row suites suite program needed kept

	suites=$(wanted_suites)
	rows_of "$VM_DIR/setups" | while read -ra row; do
		[[ " ${SETUP:-${row[0]}} " == *" ${row[0]} "* ]] || continue
		needed='' kept=''
		for suite in $suites; do
			! runs_in "$suite" "${row[0]}" || needed+=" $row_program "
		done
		for program in $(rows_of "$SUITES" | awk '!seen[$2]++ { print $2 }'); do
			if [[ $needed == *" $program "* ]] && kernel_has "${row[0]}" "$program" &&
			   ! { [[ -n ${QUICK-} ]] && is_a_repeat "${row[0]}" "${program%.sh}"; }; then
				kept+=" $program"
			fi
		done
		[[ -z $kept ]] || echo "${row[*]}$kept"
	done
}

# While one CPU patches a static branch, QEMU's emulation can leave another with a translation
# of the temporary breakpoint. That CPU then dies of an int3 which its memory does not hold, or,
# on a kernel whose kprobes retry such an int3, runs it for ever.
ran_stale_code()
{
	local first

	first=$(grep -E -m 1 -A 8 "$KERNEL_TROUBLE|int3: " "$1") || return
	[[ ${first%%$'\n'*} == *'int3: '* && $first == *'Code: '*' <'* && $first != *' cc <'* ]]
}

run_guest()
{
	local name=$1 log=$OUT/logs/$1 start=$SECONDS verdict=ok

	rm -f "$log.stale.console"
	if ! boot "$name" "$2" >"$log.ktap" 2>&1; then
		verdict='not ok'
		if ran_stale_code "$log.console"; then
			say "$name: QEMU ran code that was no longer there; booting once more"
			mv "$log.console" "$log.stale.console"
			! boot "$name" "$2" >"$log.ktap" 2>&1 || verdict=ok
		fi
	fi
	# A test may be left out, but a guest has all that a program needs.
	! grep -q '^ok .*# SKIP' "$log.ktap" || verdict='not ok'
	echo "$verdict" >"$log.verdict"
	# This is a process of its own, so the guest is all that it has waited for.
	times >"$log.times"
	say "$name: $verdict, $((SECONDS - start)) s; processor: $(tail -n 1 "$log.times")"
}

wait_for_a_core()
{
	while (($(jobs -rp | wc -l) >= ${JOBS:-$(nproc)})); do
		wait -n || true
	done
}

# test_command SETUP PROGRAMS: those programs, and the seeds that once failed in that set-up.
test_command()
{
	local setup test seed name

	printf '/in-guest/test.sh %s' "$2"
	while read -r setup test seed; do
		if [[ $setup == "$1" ]] && row_of "${test%%.*}" && [[ " $2 " == *" $row_program "* ]]; then
			for name in $(wanted_of "$test"); do
				printf ' %s' "$row_program:$name:$seed"
			done
		fi
	done <"$SEEDS"
	echo ' leaks.sh'
}

# start_guests FUNCTION: starts the guests of the kernel in use, and adds their names to GUESTS.
# The function prints a guest's command, as test_command does.
start_guests()
{
	local name dma cpus megabytes userland seed devices programs command
	local prepared=() calls=100000 all_profiles icount

	[[ $KERNEL_NAME != debug ]] || calls=25000
	while read -r name dma cpus megabytes userland seed devices programs; do
		[[ $KERNEL_NAME != debug ]] || megabytes=768

		INITRD=$BUILD/guest-$userland.cpio
		[[ " ${prepared[*]} " == *" $userland "* ]] || prepare_guest "$userland"
		prepared+=("$userland")

		all_profiles=0
		[[ $name != direct ]] || all_profiles=1
		[[ -z ${QUICK-} || $KERNEL_NAME != debug ]] || all_profiles=0
		icount=''
		[[ $name != counted ]] || icount=sleep=off
		machine "$dma" "$cpus" "$megabytes" $icount
		give_device "$name"
		command=$(printf '%q ' env "TEST=${TEST-}" "GUEST_SETUP=$name" "DEVICES=$devices" \
			  "SEED=${SEED:-$seed}" "CALLS=${CALLS:-$calls}" \
			  "ALL_PROFILES=${ALL_PROFILES:-$all_profiles}")
		command+=$("$1" "$name" "$programs")

		GUESTS+=("$KERNEL_NAME-$name")
		wait_for_a_core
		run_guest "$KERNEL_NAME-$name" "$command" &
	done < <(setups)
}

# The tests that every guest of this run has left out, each with one of its reasons.
never_ran()
{
	(cd "$OUT/logs" && cat "${GUESTS[@]/%/.ktap}") | awk '
		!sub(/^  (not )?ok [0-9]+ /, "") { next }
		/ # SKIP / { reason[$1] = substr($0, index($0, " # SKIP ") + 8); next }
		{ ran[$1] }
		END { for (name in reason) if (!(name in ran)) print "ran nowhere:", name ":", reason[name] }' |
		sort
}

# A test is a line two levels down. A guest that fails without one counts as a failure.
print_results()
{
	local passed=0 failed=0 left_out=0 rebooted=0 chosen=0 name log bad

	ktap_begin
	for name in "${GUESTS[@]}"; do
		log=$OUT/logs/$name
		{ ktap_begin "$name"; sed '1{/^KTAP/d}' "$log.ktap"; } | ktap_nest
		if [[ $(<"$log.verdict") == ok ]]; then
			ktap_pass "$name"
		else
			ktap_fail "$name"
			bad=$(grep -c '^  not ok ' "$log.ktap" || true)
			failed=$((failed + (bad ? bad : 1)))
		fi
		passed=$((passed + $(grep '^  ok ' "$log.ktap" | grep -vc '# SKIP' || true)))
		left_out=$((left_out + $(grep -c '^  ok .*# SKIP' "$log.ktap" || true)))
		chosen=$((chosen + $(grep -E '^  (not )?ok ' "$log.ktap" | grep -vc ' leaks\.' || true)))
		[[ ! -e $log.stale.console ]] || rebooted=$((rebooted + 1))
	done
	((chosen || failed)) || die "no test matches TEST='${TEST-}' SETUP='${SETUP-}' on these kernels"
	ktap_end || true
	never_ran | ktap_comment
	echo "$left_out left out, $rebooted booted again after a stale breakpoint" | ktap_comment
	echo "$passed passed, $failed failed"
	((failed == 0))
}

# run_tests KERNEL...
run_tests()
{
	local kernel

	check_selection
	GUESTS=()
	for kernel; do
		use_kernel "$kernel"
		build_modules
		rm -f "$OUT/logs/$kernel.whole"
		start_guests test_command
	done
	wait
	print_results || return
	for kernel; do
		[[ -n ${TEST-}${SETUP-}${QUICK-} ]] || touch "$OUT/logs/$kernel.whole"
	done
}
