// SPDX-License-Identifier: GPL-2.0
/*
 * The rest of what mlx5_ib imports. No mlx5 header is included, so that one prototype does for
 * all. vm/mlx5.sh lists in absent.h whatever no file here exports.
 */
#include <linux/module.h>

#define STUB(name, body)	long name(void); long name(void) { body; } EXPORT_SYMBOL(name)
/* It succeeds, or says "no", or finds nothing. */
#define NOTHING(name)		STUB(name, return 0)
#define ABSENT(name)		STUB(name, WARN_ONCE(1, #name " is not modelled"); return -EOPNOTSUPP)

NOTHING(mlx5_cmd_cleanup_async_ctx);
NOTHING(mlx5_cmd_init_async_ctx);
NOTHING(mlx5_core_modify_cq_moderation);
NOTHING(mlx5_core_reserved_gids_count);
NOTHING(mlx5_debug_qp_add);
NOTHING(mlx5_debug_qp_remove);
NOTHING(mlx5_debugfs_get_dev_root);
NOTHING(mlx5_eswitch_get_encap_mode);
NOTHING(mlx5_eswitch_mode);
NOTHING(mlx5_free_bfreg);
NOTHING(mlx5_get_flow_namespace);
NOTHING(mlx5_lag_is_active);
NOTHING(mlx5_lag_is_mpesw);
NOTHING(mlx5_lag_is_roce);
NOTHING(mlx5_lag_is_sriov);
NOTHING(mlx5_lag_mode_is_hash);
NOTHING(mlx5_nic_vport_disable_roce);
NOTHING(mlx5_nic_vport_enable_roce);
NOTHING(mlx5_qp_debugfs_cleanup);
NOTHING(mlx5_qp_debugfs_init);
NOTHING(mlx5_query_min_inline);
NOTHING(mlx5_query_port_ptys);
NOTHING(mlx5_wc_support_get);

#include "absent.h"
