// SPDX-License-Identifier: GPL-2.0
/* A device's list of objects, which come and go in any context. */
#include "object.h"

void fragbuf_object_add(struct fragbuf_object *object, struct fragbuf_dev *dev,
			const struct fragbuf_object_ops *ops, const char *module)
{
	unsigned long flags;

	object->dev = dev;
	object->ops = ops;
	strscpy(object->module, module, sizeof(object->module));
	kref_get(&dev->refs);

	spin_lock_irqsave(&dev->lock, flags);
	list_add_tail(&object->link, &dev->objects);
	spin_unlock_irqrestore(&dev->lock, flags);
}

void fragbuf_object_del(struct fragbuf_object *object)
{
	struct fragbuf_dev *dev = object->dev;
	unsigned long flags;

	spin_lock_irqsave(&dev->lock, flags);
	list_del(&object->link);
	spin_unlock_irqrestore(&dev->lock, flags);
	fragbuf_dev_put(dev);
}

/* Returns -ENODEV if the device is removed already. The object's gone() is called even then. */
int fragbuf_object_watch(struct fragbuf_object *object)
{
	struct fragbuf_dev *dev = object->dev;
	int err;

	spin_lock_irq(&dev->lock);
	object->watching = true;
	err = dev->removed ? -ENODEV : 0;
	spin_unlock_irq(&dev->lock);
	return err;
}

void fragbuf_object_unwatch(struct fragbuf_object *object)
{
	mutex_lock(&object->dev->removal);
	WRITE_ONCE(object->watching, false);
	mutex_unlock(&object->dev->removal);
}

/*
 * A walk drops the lock between objects, so it keeps its place with a dummy object that has
 * no ops. This moves @place past the next real object and returns that, or NULL at the end.
 */
static struct fragbuf_object *step(struct fragbuf_dev *dev, struct fragbuf_object *place)
{
	struct fragbuf_object *object = place;

	lockdep_assert_held(&dev->lock);

	list_for_each_entry_continue(object, &dev->objects, link) {
		if (object->ops) {
			list_move(&place->link, &object->link);
			return object;
		}
	}
	list_del(&place->link);
	return NULL;
}

/* Calls @fn under the device's lock, which it drops between objects. */
void fragbuf_visit_objects(struct fragbuf_dev *dev,
			   void (*fn)(struct fragbuf_object *object, void *arg), void *arg)
{
	struct fragbuf_object place = {}, *object;

	spin_lock_irq(&dev->lock);
	list_add(&place.link, &dev->objects);
	while ((object = step(dev, &place))) {
		fn(object, arg);
		spin_unlock_irq(&dev->lock);
		cond_resched();
		spin_lock_irq(&dev->lock);
	}
	spin_unlock_irq(&dev->lock);
}

/*
 * Calls each watching object's removed() or gone(). The removal mutex keeps such an object
 * alive meanwhile. Each device has its own, since a driver can take seconds.
 */
void fragbuf_notify_objects(struct fragbuf_dev *dev, bool gone)
{
	struct fragbuf_object place = {}, *object;

	mutex_lock(&dev->removal);
	spin_lock_irq(&dev->lock);
	WRITE_ONCE(dev->removed, true);
	list_add(&place.link, &dev->objects);
	while ((object = step(dev, &place))) {
		void (*tell)(struct fragbuf_object *object) = NULL;

		if (object->watching)
			tell = gone ? object->ops->gone : object->ops->removed;
		spin_unlock_irq(&dev->lock);
		if (tell)
			tell(object);
		cond_resched();
		spin_lock_irq(&dev->lock);
	}
	spin_unlock_irq(&dev->lock);
	mutex_unlock(&dev->removal);
}
