# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The kernel's own mlx5_ib, on the model of mlx5_core and its adapter in the folder mlx5/.

# The model has what the driver of these kernels imports.
can_give_mlx5()
{
	[[ $KERNEL_NAME == 6.12 ]]
}

# stub_other_imports DIR: writes absent.h, with what mlx5_ib needs of mlx5_core and the model lacks.
stub_other_imports()
{
	nm -u "$1/root/mlx5/mlx5_ib.ko" | grep -o 'mlx5_\w*$' |
		grep -vxFf <(grep -hE '^(EXPORT_SYMBOL|SERVICE|NOTHING)' "$1"/*.c | grep -o 'mlx5_\w*') |
		sed 's/.*/ABSENT(&);/' >"$1/absent.h"
}

# build_mlx5 DIR: leaves an initramfs with the model and the driver.
build_mlx5()
{
	mkdir -p "$1/root/mlx5"
	cp -r "$TOP"/selftests/mlx5/* "$1"
	xz -dcf "$(modinfo -b "$KERNEL_DIR/root" -k "$KERNEL_RELEASE" -n mlx5_ib)" >"$1/root/mlx5/mlx5_ib.ko"
	stub_other_imports "$1"
	step "Building the mlx5 model" quiet_make "$1" modules

	# The driver wants mlx5_core's symbol versions, and modpost takes the last that it reads.
	# The compiler has checked the prototypes against the same headers.
	awk '$3 ~ /mlx5_core$/ { print "#SYMVER", $2, $1 }' "$KERNEL_DIR/build/Module.symvers" \
		>>"$1/.unused.o.cmd"
	rm "$1/Module.symvers"
	step "Giving it mlx5_core's symbol versions" quiet_make "$1" modules
	cp "$1/mlx5_model.ko" "$1/root/mlx5"
	pack "$1/root" >"$1/mlx5.cpio"
}

# Sets MLX5_DIR to a folder that holds that initramfs.
need_mlx5()
{
	can_give_mlx5 || die "the mlx5 model runs only with KERNEL=6.12"
	MLX5_DIR=$OUT/mlx5/$KERNEL_RELEASE-$(find "$TOP/selftests/mlx5" "$VM_DIR/mlx5.sh" -type f |
					     sort | xargs -d '\n' cat | digest)
	cached "$MLX5_DIR" build_mlx5 "$MLX5_DIR"
}

# After "machine": the guest gets mlx5_0 in place of rxe0. User space rings its doorbells in the BAR.
give_mlx5()
{
	need_mlx5
	EXTRA_INITRDS+=("$MLX5_DIR/mlx5.cpio")
	MACHINE+=(-device 'pci-testdev,membar=16M')
	CMDLINE+=' mlx5_model'
}
