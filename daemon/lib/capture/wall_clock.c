#include "daemon/lib/capture/wall_clock.h"

#include "daemon/lib/base/units.h"
#include "daemon/lib/capture/chunk.h"

/* Returns the wall clock's lead. The wall clock may step back, so the pairings are not sorted by it. */
static bool find_lead(const Tables *tables, bool by_wall, int64_t ns, int64_t *ret_lead_ns) {
    const GPtrArray *pairings = tables_clocks(tables);
    for (guint i = 0; i < pairings->len; i++) {
        const Pb__ClockPairing *pairing = pairings->pdata[i];
        if (i > 0 && (by_wall ? pairing->wall_ns : pairing->monotonic_ns) > ns)
            break;
        *ret_lead_ns = time_clamp(time_clamp(pairing->wall_ns) - time_clamp(pairing->monotonic_ns));
    }
    return pairings->len > 0;
}

bool wall_clock_from_capture(const Tables *tables, int64_t ns, int64_t *ret_wall_ns) {
    int64_t lead_ns = 0;
    bool known = find_lead(tables, false, ns, &lead_ns);
    *ret_wall_ns = time_clamp(time_clamp(ns) + lead_ns);
    return known;
}

bool wall_clock_to_capture(const Tables *tables, int64_t wall_ns, int64_t *ret_ns) {
    int64_t lead_ns = 0;
    bool known = find_lead(tables, true, wall_ns, &lead_ns);
    *ret_ns = time_clamp(time_clamp(wall_ns) - lead_ns);
    return known;
}

GDateTime *wall_clock_date(const Tables *tables, int64_t ns) {
    int64_t wall_ns;
    if (!wall_clock_from_capture(tables, ns, &wall_ns))
        return NULL;
    g_autoptr(GDateTime) second = g_date_time_new_from_unix_local(wall_ns / NS_PER_S);
    return g_date_time_add(second, wall_ns % NS_PER_S / NS_PER_US);
}

char *wall_clock_text(const Tables *tables, int64_t ns) {
    g_autoptr(GDateTime) date = wall_clock_date(tables, ns);
    return date ? g_date_time_format_iso8601(date) : NULL;
}
