/* The notice in which a snapshot says what fired it. */
#pragma once

#include "daemon/lib/capture/tables.h"

/* Returns the first such notice, or NULL. */
static inline const Notice *trigger_notice(const Tables *tables) {
    const GPtrArray *notices = tables_notices(tables);
    for (guint i = 0; i < notices->len; i++) {
        const Notice *notice = notices->pdata[i];
        if (notice->kind == PB__NOTICE__KIND__TRIGGER && notice->has_begin_ns)
            return notice;
    }
    return NULL;
}

/* Other rules fire at a moment: a crash, a mark, a counter's value or a call of traced_trigger(). */
static inline bool trigger_names_a_span(const Tables *tables, const Notice *notice) {
    Pb__Site__Kind kind = tables_site(tables, notice->site)->kind;
    return notice->site != 0 && kind != PB__SITE__KIND__MARK && kind != PB__SITE__KIND__COUNTER &&
           kind != PB__SITE__KIND__TRIGGER;
}
