#include "daemon/lib/capture/tick_override.h"

const char *process_service(const Process *process) {
    const char *unit = *process->user_unit ? process->user_unit : process->unit;
    return g_str_has_suffix(unit, ".service") ? unit : "";
}

static char *fold(const char *name) {
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    return g_utf8_casefold(valid, -1);
}

bool tick_names_equal(const char *a, const char *b) {
    g_autofree char *first = fold(a), *second = fold(b);
    return g_str_equal(first, second);
}

bool tick_override_names(const TickOverride *override, const Ticker *who) {
    return override->uid == who->uid && g_str_equal(override->process, who->process) &&
           (!*override->unit || g_str_equal(override->unit, who->service)) &&
           (!*override->thread || tick_names_equal(override->thread, who->thread)) &&
           (!*override->tick || tick_names_equal(override->tick, who->tick));
}
