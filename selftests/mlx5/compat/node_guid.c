// SPDX-License-Identifier: GPL-2.0
/* Linux 7.x can ask for the node GUID of another function. */
#include "../model.h"

#include <linux/mlx5/vport.h>

#ifdef HAVE_GUID_OF_VPORT
int mlx5_query_nic_vport_node_guid(struct mlx5_core_dev *dev, u16 vport, bool other, u64 *guid)
#else
int mlx5_query_nic_vport_node_guid(struct mlx5_core_dev *dev, u64 *guid)
#endif
{
	*guid = MODEL_GUID;
	return 0;
}
EXPORT_SYMBOL(mlx5_query_nic_vport_node_guid);
