#include "daemon/lib/capture/mask/policy.h"

#include <stdatomic.h>

#define MAX_COUNTED 100000

MaskPolicy mask_policy;

const Option mask_options[] = {
    { "reveal", 0, OPTION_FLAG, offsetof(MaskPolicy, reveal), NULL,
      "show the credentials that are masked by default" },
    { "redact", 0, OPTION_LIST, offsetof(MaskPolicy, redacted_keys), "KEY",
      "mask this argument too; a glob, and may repeat" },
    { NULL },
};

static GMutex lock;
static GHashTable *hashes; /* Of the masked values. The lock guards it. */
static atomic_bool is_full;

/* FNV-1a. */
static uint64_t hash_bytes(const uint8_t *bytes, size_t size) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash;
}

void mask_count(const void *value, size_t size) {
    /* The collector prints no count. Relaxed is enough for the flag, which only saves work. */
    if (!mask_policy.masks_tables || atomic_load_explicit(&is_full, memory_order_relaxed))
        return;
    uint64_t hash = hash_bytes(value, size);
    g_mutex_lock(&lock);
    hashes = hashes ?: g_hash_table_new(NULL, NULL);
    g_hash_table_add(hashes, GSIZE_TO_POINTER(hash));
    if (g_hash_table_size(hashes) > MAX_COUNTED)
        is_full = true;
    g_mutex_unlock(&lock);
}

char *mask_summary(bool names_option) {
    g_mutex_lock(&lock);
    unsigned count = hashes ? g_hash_table_size(hashes) : 0;
    g_mutex_unlock(&lock);
    if (count == 0)
        return NULL;
    return g_strdup_printf("masked %s%s %s%s", count > MAX_COUNTED ? "over " : "",
                           format_count(MIN(count, MAX_COUNTED)).text,
                           count == 1 ? "value" : "distinct values",
                           names_option && !mask_policy.reveal ? "; --reveal shows credentials" : "");
}

void mask_forget(void) {
    g_mutex_lock(&lock);
    g_clear_pointer(&hashes, g_hash_table_unref);
    is_full = false;
    g_mutex_unlock(&lock);
}
