// SPDX-License-Identifier: GPL-2.0
/* What the cases share with the hooks. A copy, so that the module which we ship exports nothing. */
#include "hooks/devices.c"
#include "hooks/link.c"
#include "hooks/settings.c"
#include "hooks/transfer.c"
