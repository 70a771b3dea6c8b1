#include "daemon/lib/import/chrome/repairs.h"

#include <inttypes.h>

#include "daemon/lib/base/units.h"

static const char *const descriptions[N_REPAIRS] = {
    [REPAIR_CUT_OFF] = "the file is cut off or damaged, and its whole events were kept",
    [REPAIR_TAIL] = "the text after the events is no valid JSON, and was ignored",
    [REPAIR_COMMA] = "stray or missing commas between events, repaired",
    [REPAIR_TEXT] = "events with a broken string or a bare NaN, repaired",
    [REPAIR_BROKEN] = "pieces of text that are no valid JSON, skipped",
    [REPAIR_NO_PHASE] = "entries with no \"ph\", skipped",
    [REPAIR_PHASE] = "events of a phase that has no meaning here (such as O, N, D or P), skipped",
    [REPAIR_NO_TIME] = "events with no usable \"ts\", skipped",
    [REPAIR_NO_ID] = "async or flow events with no id, skipped",
    [REPAIR_NO_LENGTH] = "X events with no usable \"dur\", kept as unfinished",
    [REPAIR_COUNTER] = "counter values that are no finite numbers, skipped",
    [REPAIR_LONG_VALUE] = "arguments over 16 KiB, cut",
    [REPAIR_END_STAMP] = "urtrace calls stamped with their end, moved back by their length",
    [REPAIR_OVERLAP] = "spans that overlap another without nesting, kept on extra lanes",
    [REPAIR_STRAY_END] = "ends with no begin, skipped",
    [REPAIR_LEFT_OPEN] = "begins with no end, kept as unfinished",
    [REPAIR_STRAY_FLOW] = "flow ends with no start or no span, which get no arrow",
    [REPAIR_TOO_DEEP] = "spans nested over a million deep, skipped",
};

static char *describe(const Repairs *repairs, Repair repair) {
    const char *text = descriptions[repair];
    uint64_t offset = repairs->first_offsets[repair];
    ShortText count = format_count(repairs->counts[repair]);
    if (repair <= REPAIR_TAIL)
        return g_strdup_printf("%s (at byte %" PRIu64 ")", text, offset);
    if (offset == NO_OFFSET)
        return g_strdup_printf("%s: %s", text, count.text);
    return g_strdup_printf("%s: %s (first at byte %" PRIu64 ")", text, count.text, offset);
}

void repairs_add_notices(const Repairs *repairs, Tables *tables) {
    for (Repair repair = 0; repair < N_REPAIRS; repair++) {
        if (repairs->counts[repair] == 0)
            continue;
        Notice notice = PB__NOTICE__INIT;
        g_autofree char *text = describe(repairs, repair);
        notice.text = text;
        notice.kind = PB__NOTICE__KIND__WARNING;
        tables_add_notice(tables, &notice);
    }
}
