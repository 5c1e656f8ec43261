#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The cases that are only for the real mlx5 driver on the model. They kill and remove the device.
# shellcheck source=selftests/lib.sh
. "$(dirname "$0")/lib.sh"

need_guest
need_modules
has_model || skip_all "needs the mlx5 model"
begin
run_own_suites
finish
