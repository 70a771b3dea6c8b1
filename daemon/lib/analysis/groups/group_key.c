#include "daemon/lib/analysis/groups/group_key.h"

#include <inttypes.h>

#include "daemon/lib/spans/where/condition.h"

GroupKey group_key_parse(const char *text) {
    static const char *const places[] = { [GROUP_KIND_THREAD] = "thread",
                                          [GROUP_KIND_PROCESS] = "process",
                                          [GROUP_KIND_UNIT] = "unit",
                                          [GROUP_KIND_HOST] = "host" };
    for (GroupKind kind = GROUP_KIND_THREAD; kind <= GROUP_KIND_HOST; kind++)
        if (g_ascii_strcasecmp(text, places[kind]) == 0)
            return (GroupKey){ kind, places[kind] };
    return (GroupKey){ GROUP_KIND_ARG,
                       g_str_has_prefix(text, ARG_PREFIX) ? text + strlen(ARG_PREFIX) : text };
}

const Value *group_key_arg(const GroupKey *key, const Tables *tables, const Span *span) {
    for (uint32_t i = span->n_args; i-- > 0;)
        if (g_str_equal(tables_site(tables, span->args[i].key)->name, key->name))
            return &span->args[i].value;
    return NULL;
}

char *group_key_place(const GroupKey *key, const Tables *tables, uint32_t id) {
    const Thread *thread = tables_thread(tables, id);
    const Process *process = tables_process(tables, thread->process);
    switch (key->kind) {
    case GROUP_KIND_THREAD:
        return g_strdup_printf("%s (%" PRId64 ")", *thread->name ? thread->name : "thread", thread->tid);
    case GROUP_KIND_PROCESS:
        return g_strdup_printf("%s (%" PRId64 ")", *process->name ? process->name : "process", process->pid);
    case GROUP_KIND_UNIT:
        return g_strdup(*process->user_unit ? process->user_unit : process->unit);
    default:
        return g_strdup(*process->host ? process->host : tables_about(tables)->host ?: "");
    }
}

char *group_value_text(const Value *value) {
    switch (value->type) {
    case VALUE_BOOL:
        return g_strdup(value->natural ? "true" : "false");
    case VALUE_INT:
        return g_strdup_printf("%" PRId64, value->integer);
    case VALUE_UINT:
        return g_strdup_printf("%" PRIu64, value->natural);
    case VALUE_DOUBLE:
        return g_strdup_printf("%.15g", value->real);
    case VALUE_POINTER:
        return g_strdup_printf("0x%" PRIx64, value->natural);
    case VALUE_BYTES: {
        GString *hex = g_string_new(NULL);
        for (uint32_t i = 0; i < value->size; i++)
            g_string_append_printf(hex, "%02x", (uint8_t)value->bytes[i]);
        return g_string_free(hex, false);
    }
    default:
        return g_utf8_make_valid(value->size > 0 ? value->bytes : "", value->size);
    }
}
