/* What --group-by groups by, and a span's value for it. */
#pragma once

#include "daemon/lib/spans/span.h"

typedef enum GroupKind {
    GROUP_KIND_ARG,
    GROUP_KIND_THREAD,
    GROUP_KIND_PROCESS,
    GROUP_KIND_UNIT,
    GROUP_KIND_HOST,
} GroupKind;

typedef struct GroupKey {
    GroupKind kind;
    const char *name; /* It points into the text that was parsed. */
} GroupKey;

GroupKey group_key_parse(const char *text);
/* Returns the span's own value of an argument, or NULL. Where the span has the key twice, the last counts. */
const Value *group_key_arg(const GroupKey *key, const Tables *tables, const Span *span);
/* Returns text such as "worker (12)" for a key that is no argument. */
char *group_key_place(const GroupKey *key, const Tables *tables, uint32_t thread);
/* Returns a value as valid UTF-8, without quotes. */
char *group_value_text(const Value *value);
