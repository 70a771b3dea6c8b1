#include "ctl/remote/tick_settings.h"

#include "daemon/lib/analysis/tick_text.h"
#include "daemon/lib/spans/selection.h"

Reply *tick_settings_fetch(GError **error) {
    Pb__Request request = request_new(PB__REQUEST__VERB__TICKS, NULL);
    return daemon_call(&request, -1, error);
}

/* A name stands for every thread or tick that has it, future threads included. A number stands for one
 * thread. */
static TickOverride override_for(TickTarget target, const Ticker *who, const TickOverride *values) {
    TickOverride override = *values;
    bool by_name = target.chosen_by == CHOSEN_BY_NAME,
         by_tick = by_name && tick_names_equal(who->tick, target.word);
    override.uid = who->uid;
    override.unit = who->service;
    override.process = who->process;
    override.thread = by_tick ? "" : who->thread;
    override.tick = by_tick || target.chosen_by == CHOSEN_BY_INDEX ? who->tick : "";
    if (!by_name || target.processes->pids) {
        PB_SET(&override, pid, who->pid);
        PB_SET(&override, identity, who->identity);
    }
    if (!by_name)
        PB_SET(&override, tid, who->tid);
    return override;
}

static gboolean are_alike(const void *a, const void *b) {
    const TickOverride *first = a, *second = b;
    return first->uid == second->uid && first->pid == second->pid && first->tid == second->tid &&
           g_str_equal(first->unit, second->unit) && g_str_equal(first->process, second->process) &&
           g_str_equal(first->thread, second->thread) && g_str_equal(first->tick, second->tick);
}

GPtrArray *tick_settings_set(TickTarget target, const TickOverride *values, GError **error) {
    g_autoptr(GPtrArray) overrides = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < target.loops->len; i++) {
        TickOverride override = override_for(target, &((TickLoop *)target.loops->pdata[i])->who, values);
        if (!g_ptr_array_find_with_equal_func(overrides, &override, are_alike, NULL))
            g_ptr_array_add(overrides, g_memdup2(&override, sizeof(override)));
    }
    Pb__Request request = request_new(PB__REQUEST__VERB__TICKS, NULL);
    request.n_set_ticks = overrides->len;
    request.set_ticks = (TickOverride **)overrides->pdata;
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    return reply ? g_steal_pointer(&overrides) : NULL;
}

static bool is_meant(const TickOverride *override, TickTarget target) {
    for (guint i = 0; i < target.loops->len; i++)
        if (tick_override_names(override, &((TickLoop *)target.loops->pdata[i])->who))
            return true;
    const SessionSpec *spec = target.processes;
    if (target.loops->len > 0 ||
        ((spec->units || spec->user_units) && !any_unit_matches(spec->units, override->unit) &&
         !any_unit_matches(spec->user_units, override->unit)))
        return false;
    return !target.word || (*target.word && (tick_names_equal(override->tick, target.word) ||
                                             tick_names_equal(override->thread, target.word)));
}

bool tick_settings_hold(const Reply *settings, TickTarget target) {
    for (size_t i = 0; i < settings->n_tick_overrides; i++)
        if (is_meant(settings->tick_overrides[i], target))
            return true;
    return false;
}

GPtrArray *tick_settings_reset(const Reply *settings, TickTarget target, GError **error) {
    g_autoptr(GPtrArray) overrides = g_ptr_array_new();
    for (size_t i = 0; i < settings->n_tick_overrides; i++)
        if (is_meant(settings->tick_overrides[i], target))
            g_ptr_array_add(overrides, settings->tick_overrides[i]);
    Pb__Request request = request_new(PB__REQUEST__VERB__TICKS, NULL);
    request.n_reset_ticks = overrides->len;
    request.reset_ticks = (TickOverride **)overrides->pdata;
    g_autoptr(Reply) reply = daemon_call(&request, -1, error);
    return reply ? g_steal_pointer(&overrides) : NULL;
}
