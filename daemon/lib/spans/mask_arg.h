/* The span builder's way into masking, which daemon/lib/capture/mask/value.h describes. */
#pragma once

#include "daemon/lib/capture/mask/value.h"
#include "daemon/lib/spans/span.h"

/* The search for an argument that names this one is bounded, as a span may have thousands. */
#define MAX_ARGS_TO_NAME 72

/* Returns the value to show for an argument that follows the `n_earlier` ones of its span or mark. */
static inline const Value *mask_arg(const Tables *tables, uint32_t key, const Value *value,
                                    const Arg *earlier, uint32_t n_earlier) {
    KeyKind kind = tables_key_kind(tables, key);
    if (value->type < VALUE_STRING && kind < KEY_PASSWORD)
        return value;

    NamedKey named = { KEY_PLAIN };
    for (uint32_t i = n_earlier; kind == KEY_VALUE && i-- > 0 && n_earlier - i <= MAX_ARGS_TO_NAME;)
        if (earlier[i].value.type >= VALUE_STRING) {
            named = mask_named_key(tables, earlier[i].key, &earlier[i].value);
            break;
        }
    return mask_value(tables, key, value, named);
}
