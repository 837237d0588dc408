/*
 * Pays the Gofer's quota for what is written through donated descriptors. Each gives -EDQUOT if
 * there is not enough left, and may block, but only where there is a quota.
 */
#pragma once

#include "sentry/fs/gofer/node.h"

int quota_pay(struct gofer *gofer, uint64_t bytes);
int quota_pay_write(struct node *node, int64_t position, size_t length, bool appends);
int quota_pay_resize(struct node *node, uint64_t size);

/* No call marks a write through a mapping, so all that one could fill is paid for, once. */
int quota_pay_mapping(struct node *node);
int quota_pay_size(struct node *node, uint64_t size);
