/*
 * Quotas limit what each user can make the daemon hold. An object that uses a resource holds a Charge for
 * it, and its destructor refunds the charge. Quotas belong to the thread that made them.
 */
#pragma once

#include <sys/types.h>

#include "daemon/lib/config/daemon_settings.h"

typedef struct Quotas Quotas;

typedef struct Charge {
    Quotas *quotas;
    uid_t uid;
    Resource resource;
    uint64_t amount;
} Charge;

Quotas *quotas_new(const uint64_t limits[static N_RESOURCES]);
/* Returns whether every charge had been refunded. */
bool quotas_free(Quotas *quotas);
uint64_t quotas_used(const Quotas *quotas, uid_t uid, Resource resource);
uint64_t quotas_left(const Quotas *quotas, uid_t uid, Resource resource);

static inline Charge charge_open(Quotas *quotas, uid_t uid, Resource resource) {
    return (Charge){ quotas, uid, resource, 0 };
}

/* Changes the amount, unless an increase would pass the limit. The message names the limit's option. */
bool charge_set(Charge *charge, uint64_t amount, GError **error);
/* Changes the amount whatever the limit, for a resource that is in use already. */
void charge_force(Charge *charge, uint64_t amount);
void charge_refund(Charge *charge);
