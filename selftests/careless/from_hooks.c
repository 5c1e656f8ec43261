// SPDX-License-Identifier: GPL-2.0
/* What the careless client shares with the hooks, which export nothing. */
#include "hooks/devices.c"
#include "hooks/link.c"
#include "hooks/transfer.c"
