# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# The kernel's own mlx5_ib, on the model of mlx5_core and its adapter in the folder mlx5/.

# The model has what the driver of these kernels imports.
can_give_mlx5()
{
	[[ $KERNEL_NAME =~ ^(6.12|7.x|debug)$ ]]
}

# build_mlx5_ib DIR: for a kernel that was built without the driver. Its imports stay open.
build_mlx5_ib()
{
	need_source
	cp -r "$SOURCE/drivers/infiniband/hw/mlx5" "$1/source"
	step "Building mlx5_ib, once" kernel_make "$1/source" CONFIG_MLX5_INFINIBAND=m \
		KBUILD_MODPOST_WARN=1 modules
	mv "$1/source/mlx5_ib.ko" "$1"
	rm -r "$1/source"
}

# copy_mlx5_ib DIR
copy_mlx5_ib()
{
	local file=$KERNEL_DIR/mlx5_ib/mlx5_ib.ko

	if [[ $KERNEL_NAME == debug ]]; then
		cached "${file%/*}" build_mlx5_ib "${file%/*}"
	else
		file=$(modinfo -b "$KERNEL_DIR/root" -k "$KERNEL_RELEASE" -n mlx5_ib)
	fi
	xz -dcf "$file" >"$1/mlx5_ib.ko"
}

# stub_other_imports DIR: writes stubs.c, with what mlx5_ib needs of mlx5_core and the model lacks.
# It includes no header of mlx5, so that one prototype does for all.
stub_other_imports()
{
	local name body

	echo '#include <linux/module.h>' >"$1/stubs.c"
	for name in $(nm -u "$1/root/mlx5/mlx5_ib.ko" | grep -o 'mlx5_\w*$'); do
		! grep -qF "EXPORT_SYMBOL($name)" "$1"/{,compat/}*.c || continue
		body="WARN_ONCE(1, \"$name is not modelled\"); return -EOPNOTSUPP;"
		! grep -qx "$name" "$1/harmless" || body='return 0;'
		echo "long $name(void); long $name(void) { $body } EXPORT_SYMBOL($name);" >>"$1/stubs.c"
	done
}

# build_mlx5 DIR: leaves an initramfs with the model and the driver.
build_mlx5()
{
	mkdir -p "$1/root/mlx5"
	cp -r "$TOP"/selftests/mlx5/* "$1"
	copy_mlx5_ib "$1/root/mlx5"
	stub_other_imports "$1"
	step "Building the mlx5 model" quiet_make "$1" modules

	# The driver wants mlx5_core's symbol versions, and modpost takes the last that it reads.
	# The compiler has checked the prototypes against the same headers.
	awk '$3 ~ /mlx5_core$/ { print "#SYMVER", $2, $1 }' "$KERNEL_DIR/build/Module.symvers" \
		>>"$1/.stubs.o.cmd"
	rm "$1/Module.symvers"
	step "Giving it mlx5_core's symbol versions" quiet_make "$1" modules
	cp "$1"/*.ko "$1/root/mlx5"
	pack "$1/root" >"$1/mlx5.cpio"
}

# Sets MLX5_DIR to a folder that holds that initramfs.
need_mlx5()
{
	can_give_mlx5 || die "the mlx5 model runs only with KERNEL=6.12, 7.x or debug"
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
