/* The functions that take names at run time. Each makes a site that lasts for the one call. */
#include "libclient/bindings.h"
#include "libclient/emit.h"

/* Looks the name up only for a thread that is recording, so that a call costs little while nothing is. */
static inline NameEntry *recall(uint8_t kind, const char *category, const char *name) {
    const Writer *writer = this_thread.writer;
    return LIKELY(writer && name && control_word() == writer->seen)
               ? names_recall(kind, category ?: "default", name)
               : NULL;
}

void traced_site_recall(struct traced_site *site) {
    if (!site->entry)
        site->entry = recall(site->kind, site->category, site->name);
}

#define SITE(kind_, category_, name_)                                                                        \
    (&(struct traced_site){ .entry = recall(TRACED_SITE_##kind_, category_, name_),                          \
                            .category = (category_),                                                         \
                            .name = (name_),                                                                 \
                            .kind = TRACED_SITE_##kind_ })
#define KEY(name) SITE(ARG, "", name)

void traced_begin(const char *category, const char *name) {
    traced_site_begin(SITE(SPAN, category, name));
}

void traced_begin_at(const char *category, const char *name, uint64_t ns) {
    emit_begin_at(SITE(SPAN, category, name), ns);
}

void traced_tick_begin(const char *category, const char *name, double budget_ms, uint32_t every) {
    traced_site_tick(SITE(TICK, category, name), budget_ms, every);
}

void traced_mark(const char *category, const char *name) {
    emit_mark_at(SITE(MARK, category, name), NOW);
}

void traced_mark_at(const char *category, const char *name, uint64_t ns) {
    emit_mark_at(SITE(MARK, category, name), ns);
}

void traced_trigger(const char *reason) {
    emit_mark_at(SITE(TRIGGER, "trigger", reason), NOW);
}

void traced_async_begin(const char *category, const char *name, uint64_t id) {
    traced_site_async_begin(SITE(ASYNC, category, name), id);
}

void traced_async_end(const char *category, const char *name, uint64_t id) {
    traced_site_async_end(SITE(ASYNC, category, name), id);
}

void traced_counter_set(const char *category, const char *name, double value) {
    traced_site_set_double(SITE(COUNTER, category, name), value);
}

void traced_counter_add(const char *category, const char *name, double amount) {
    traced_site_add_double(SITE(COUNTER, category, name), amount);
}

void traced_arg_bool(const char *key, int value) {
    traced_site_arg_bool(KEY(key), value);
}

void traced_arg_int(const char *key, int64_t value) {
    traced_site_arg_int(KEY(key), value);
}

void traced_arg_uint(const char *key, uint64_t value) {
    traced_site_arg_uint(KEY(key), value);
}

void traced_arg_double(const char *key, double value) {
    traced_site_arg_double(KEY(key), value);
}

void traced_arg_string(const char *key, const char *value) {
    traced_site_arg_string(KEY(key), value);
}
