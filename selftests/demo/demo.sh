# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The demonstrations, and the guest with a shell.

demo()
{
	local file=${FILE-} disk=$OUT/demo.img bytes want word path digest equal=0 device

	[[ -z $file || (-r $file && ! -d $file) ]] || die "FILE=$file is no readable file"
	[[ ${DEVICE:=rxe} =~ ^(rxe|mlx5)$ ]] || die "DEVICE is rxe or mlx5"
	use_kernel "$1"
	build_modules
	prepare_guest base

	# A copy, because a disk is whole sectors, and FILE may be a pipe.
	cat -- "${file:=$KERNEL_DIR/image}" >"$disk"
	bytes=$(stat -c %s "$disk")
	want=$(sha256sum <"$disk" | cut -d ' ' -f 1)
	truncate -s +512 "$disk"
	truncate -s %512 "$disk"

	machine direct 1 1024
	MACHINE+=(-drive "file=${disk//,/,,},format=raw,if=virtio,readonly=on")
	device=rxe0
	if [[ $DEVICE == mlx5 ]]; then
		device=mlx5_0
		give_mlx5
		say "Booting a guest with the kernel's own mlx5 driver, on a model of the adapter"
	else
		say "Booting a guest with Soft-RoCE"
	fi
	echo "$file: $bytes bytes"
	GUEST_TIMEOUT=$((300 + bytes / 500000)) boot demo \
		"$(printf '%q ' /in-guest/demo.sh "$bytes" "${SIZE:-64K}" "${FRAG_SIZE:-4K}" $device)" |
		tee "$OUT/logs/demo.out" | { grep --line-buffered -v '^digest ' || true; } ||
		die "the guest failed"
	rm "$disk"

	echo
	echo "SHA-256"
	printf '  %-10s  %s\n' input "$want"
	while read -r word path digest; do
		[[ $word == digest ]] || continue
		case $path in
		read | write) path="RDMA $path" ;;
		io-*) path="I/O ${path#io-}" ;;
		esac
		printf '  %-10s  %s\n' "${path^^}" "$digest"
		[[ $digest != "$want" ]] || equal=$((equal + 1))
	done <"$OUT/logs/demo.out"
	((equal == 5)) || die "the digests differ"
	echo "All three paths delivered the file intact through buffers, and READ and WRITE through an I/O."
}

demo_fs()
{
	use_kernel "$1"
	build_modules
	prepare_guest fs
	machine direct 2 1024
	say "Booting a guest with Soft-RoCE"
	boot demo-fs /in-guest/demo-fs.sh || die "the guest failed"
}

guest_shell()
{
	use_kernel "$1"
	build_modules
	prepare_guest fs
	[[ ${SETUP:=direct} =~ ^((mlx5-)?direct|(wire-|mlx5-)?(bounce|iommu))$ ]] ||
		die "SETUP is direct, bounce or iommu, one of those after mlx5-, wire-bounce or wire-iommu"
	machine "${SETUP#*-}" 2 2048
	give_device "$SETUP"
	with_command "$OUT/shell.cpio" ''
	"${MACHINE[@]}" -initrd "$OUT/shell.cpio" -append "$CMDLINE interactive" -serial mon:stdio
}
