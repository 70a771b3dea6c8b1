#include "daemon/runtime/quota.h"

#include <pthread.h>

#include "daemon/lib/base/units.h"
#include "daemon/runtime/main_lock.h"

struct Quotas {
    pthread_t thread;
    uint64_t limits[N_RESOURCES];
    GHashTable *used; /* account -> amount; an account at zero has no entry */
};

static void *account_of(uid_t uid, Resource resource) {
    return GSIZE_TO_POINTER((uint64_t)uid * N_RESOURCES + resource);
}

Quotas *quotas_new(const uint64_t limits[static N_RESOURCES]) {
    Quotas *quotas = g_new(Quotas, 1);
    memcpy(quotas->limits, limits, sizeof(quotas->limits));
    quotas->thread = pthread_self();
    quotas->used = g_hash_table_new(NULL, NULL);
    return quotas;
}

bool quotas_free(Quotas *quotas) {
    bool balanced = g_hash_table_size(quotas->used) == 0;
    g_hash_table_unref(quotas->used);
    g_free(quotas);
    return balanced;
}

uint64_t quotas_used(const Quotas *quotas, uid_t uid, Resource resource) {
    return GPOINTER_TO_SIZE(g_hash_table_lookup(quotas->used, account_of(uid, resource)));
}

uint64_t quotas_left(const Quotas *quotas, uid_t uid, Resource resource) {
    return quotas->limits[resource] - MIN(quotas->limits[resource], quotas_used(quotas, uid, resource));
}

static uint64_t total_with(const Charge *charge, uint64_t amount) {
    return quotas_used(charge->quotas, charge->uid, charge->resource) - charge->amount + amount;
}

void charge_force(Charge *charge, uint64_t amount) {
    main_lock_assert(charge->quotas->thread);
    uint64_t total = total_with(charge, amount);
    void *account = account_of(charge->uid, charge->resource);
    if (total > 0)
        g_hash_table_insert(charge->quotas->used, account, GSIZE_TO_POINTER(total));
    else
        g_hash_table_remove(charge->quotas->used, account);
    charge->amount = amount;
}

bool charge_set(Charge *charge, uint64_t amount, GError **error) {
    uint64_t limit = charge->quotas->limits[charge->resource];
    if (amount > charge->amount && total_with(charge, amount) > limit) {
        const Option *option = &quota_options[charge->resource];
        return fail(error, "user %u has reached the daemon's limit --%s=%s; free some, or raise the limit",
                    charge->uid, option->name, option_format(option, limit).text);
    }
    charge_force(charge, amount);
    return true;
}

void charge_refund(Charge *charge) {
    if (charge->amount > 0)
        charge_force(charge, 0);
}
