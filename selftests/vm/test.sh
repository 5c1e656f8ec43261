# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Runs the selftests in guests, a few at a time, and prints KTAP.

# NAME DMA CPUS MEGABYTES DEVICES PROGRAM...; the longest come first.
setups()
{
	local faults='' large=2048

	[[ $KERNEL_NAME != debug ]] || faults=faults large=768
	echo "fs direct 2 768 * 9p"
	echo "direct direct 2 768 * cases model hooks debugfs samples $faults"
	echo "machine direct 2 $large * memory lifecycle"
	echo "bounce bounce 2 768 edu:* cases model $faults"
	echo "iommu iommu 2 768 edu:* cases model $faults"
	[[ $KERNEL_NAME != debug ]] || echo "stress bounce 4 768 edu:* stress"
}

# The program that has the suite in TEST.
program_of_test()
{
	local suite=${TEST%%.*}

	if [[ $suite == scale ]]; then
		echo memory
	elif [[ -e $TOP/selftests/$suite.sh ]]; then
		echo "$suite"
	else
		echo cases
	fi
}

# While one CPU patches a static branch, QEMU's emulation can leave another with a translation
# of the temporary breakpoint. That CPU then dies of an int3 which its memory does not hold.
ran_stale_code()
{
	local first

	first=$(grep -E -m 1 -A 8 "$KERNEL_TROUBLE|int3: " "$1") || return
	[[ ${first%%$'\n'*} == *'int3: '* && $first == *'Code: '*' <'* && $first != *' cc <'* ]]
}

run_guest()
{
	local name=$1 log=$OUT/logs/$1 start=$SECONDS verdict=ok

	if ! boot "$name" "$2" >"$log.ktap" 2>&1; then
		verdict='not ok'
		if ran_stale_code "$log.console"; then
			say "$name: QEMU ran code that was no longer there; booting once more"
			mv "$log.console" "$log.stale.console"
			! boot "$name" "$2" >"$log.ktap" 2>&1 || verdict=ok
		fi
	fi
	# In a guest nothing has a reason to skip.
	! grep -q '# SKIP' "$log.ktap" || verdict='not ok'
	echo "$verdict" >"$log.verdict"
	say "$name: $verdict, $((SECONDS - start)) s"
}

wait_for_a_core()
{
	while (($(jobs -rp | wc -l) >= ${JOBS:-$(nproc)})); do
		wait -n || true
	done
}

# Starts the guests of the kernel in use, and adds their names to GUESTS.
start_guests()
{
	local name dma cpus megabytes devices programs command only=${TEST-} prepared=()
	local calls=100000

	[[ $KERNEL_NAME != debug ]] || calls=25000
	[[ ! -e $TOP/selftests/$only.sh ]] || only=
	while read -r name dma cpus megabytes devices programs; do
		[[ " ${SETUP:-$name} " == *" $name "* ]] || continue
		if [[ -n ${TEST-} ]]; then
			[[ " $programs " == *" $(program_of_test) "* ]] || continue
			programs=$(program_of_test)
		fi

		local userland=base
		[[ $name != fs ]] || userland=fs
		INITRD=$BUILD/guest-$userland.cpio
		[[ " ${prepared[*]} " == *" $userland "* ]] || prepare_guest $userland
		prepared+=("$userland")

		machine "$dma" "$cpus" "$megabytes"
		command=$(printf '%q ' env "TEST=$only" "DEVICES=$devices" "SEED=${SEED-}" \
			  "CALLS=${CALLS:-$calls}" /in-guest/test.sh)
		for programs in $programs leaks; do
			command+=" $programs.sh"
		done

		GUESTS+=("$KERNEL_NAME-$name")
		wait_for_a_core
		run_guest "$KERNEL_NAME-$name" "$command" &
	done < <(setups)
}

# A test is a line two levels down. A guest that fails without one counts as a failure.
print_results()
{
	local number=0 passed=0 failed=0 chosen=0 name log bad

	echo "KTAP version 1"
	echo "1..${#GUESTS[@]}"
	for name in "${GUESTS[@]}"; do
		log=$OUT/logs/$name
		sed "s/^/  /; 1a\\  # Subtest: $name" "$log.ktap"
		echo "$(<"$log.verdict") $((++number)) $name"

		passed=$((passed + $(grep -c '^  ok ' "$log.ktap" || true)))
		chosen=$((chosen + $(grep -E '^  (not )?ok ' "$log.ktap" | grep -vc ' leaks\.' || true)))
		bad=$(grep -c '^  not ok ' "$log.ktap" || true)
		[[ $(<"$log.verdict") == ok ]] || failed=$((failed + (bad ? bad : 1)))
	done
	((chosen || failed)) || die "no test matches TEST='${TEST-}' SETUP='${SETUP-}' on these kernels"
	echo "# $passed passed, $failed failed"
	((failed == 0))
}

# run_tests KERNEL...
run_tests()
{
	local kernel

	GUESTS=()
	for kernel; do
		use_kernel "$kernel"
		build_modules
		rm -f "$OUT/logs/$kernel.whole"
		start_guests
	done
	wait
	print_results || return
	for kernel; do
		[[ -n ${TEST-}${SETUP-} ]] || touch "$OUT/logs/$kernel.whole"
	done
}
