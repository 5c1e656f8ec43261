// SPDX-License-Identifier: GPL-2.0
/* The driver for QEMU's "edu" function, on which the test adapter is plugged in. */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/pci.h>

#include "adapter.h"

/* The "adapter" file plugs one in for other modules, such as the benchmark. */
static DEFINE_MUTEX(plugged_mutex);
static struct adapter *plugged;

static int replace_plugged(const struct adapter_profile *profile)
{
	struct adapter *adapter = NULL;

	mutex_lock(&plugged_mutex);
	if (plugged)
		adapter_unplug(plugged);
	if (profile)
		adapter = adapter_plug(profile);
	plugged = IS_ERR(adapter) ? NULL : adapter;
	if (plugged)
		plugged->measured = true;
	mutex_unlock(&plugged_mutex);
	return PTR_ERR_OR_ZERO(adapter);
}

static ssize_t adapter_write(struct file *file, const char __user *user, size_t len, loff_t *pos)
{
	const struct adapter_profile *profile;
	char name[32] = "";

	if (copy_from_user(name, user, min(len, sizeof(name) - 1)))
		return -EFAULT;
	profile = adapter_find_profile(strim(name));
	if (!profile && strcmp(strim(name), "none"))
		return edu_dev ? -EINVAL : -ENODEV;
	return replace_plugged(profile) ?: len;
}

static const struct file_operations adapter_fops = {
	.owner	= THIS_MODULE,
	.write	= adapter_write,
};

static int edu_probe(struct pci_dev *pci, const struct pci_device_id *id)
{
	int err;

	if (edu_dev)
		return -EBUSY;
	err = dma_set_mask_and_coherent(&pci->dev, DMA_BIT_MASK(64));
	if (!err)
		edu_dev = &pci->dev;
	return err;
}

static void edu_remove(struct pci_dev *pci)
{
	replace_plugged(NULL);
	edu_dev = NULL;
}

/* Not a MODULE_DEVICE_TABLE: nothing must load this module automatically. */
static const struct pci_device_id edu_ids[] = { { PCI_DEVICE(0x1234, 0x11e8) }, {} };

static struct pci_driver edu_driver = {
	.name		= KBUILD_MODNAME,
	.id_table	= edu_ids,
	.probe		= edu_probe,
	.remove		= edu_remove,
	.driver.suppress_bind_attrs = true,
};

int adapter_init(struct dentry *dir)
{
	debugfs_create_file("adapter", 0200, dir, NULL, &adapter_fops);
	return pci_register_driver(&edu_driver);
}

void adapter_exit(void)
{
	pci_unregister_driver(&edu_driver);
}
