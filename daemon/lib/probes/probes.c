#include "daemon/lib/probes/probes.h"

#include "daemon/lib/capture/tables.h"

/* An instruction, which several functions may share. */
typedef struct Place {
    const Binary *binary;
    uint64_t address;
    bool is_unfit;
} Place;

typedef struct Probing {
    Perf *perf;
    Plan *plan;
    Wanted wanted;
    GArray *places; /* There is one Place for each point of the plan. */
} Probing;

static uint32_t point_at(Probing *probing, const Binary *binary, uint64_t address) {
    for (guint i = 0; i < probing->places->len; i++)
        if (g_array_index(probing->places, Place, i).address == address &&
            g_array_index(probing->places, Place, i).binary == binary)
            return i;
    g_array_append_vals(probing->places, &(Place){ binary, address }, 1);
    PB_APPEND(probing->plan, points, message_new(&pb__probe_point__descriptor));
    return probing->places->len - 1;
}

static void add_points(Probing *probing, const Match *match) {
    for (guint i = 0; i < match->flow.exits->len; i++) {
        const Exit *exit = &g_array_index(match->flow.exits, Exit, i);
        uint32_t point = point_at(probing, match->binary, exit->address);
        Pb__ProbePoint *listed = probing->plan->points[point];
        if (listed->exit != PB__PROBE_POINT__EXIT__RETURN)
            listed->exit = exit->is_return ? PB__PROBE_POINT__EXIT__RETURN : PB__PROBE_POINT__EXIT__JUMP;
    }
    point_at(probing, match->binary, match->flow.entry);
}

static Place *place_of(const Probing *probing, uint32_t point) {
    return &g_array_index(probing->places, Place, point);
}

static bool open_points_in(Probing *probing, const Binary *binary, GError **error) {
    g_autoptr(GArray) probes = g_array_new(false, false, sizeof(Probe));
    for (uint32_t point = 0; point < probing->places->len; point++) {
        Place *place = place_of(probing, point);
        Probe probe = { .point = point };
        if (place->binary != binary)
            continue;
        place->is_unfit = !binary_offset_of(binary, (CodeRange){ place->address, 1 }, &probe.offset);
        if (!place->is_unfit)
            g_array_append_val(probes, probe);
    }
    if (!perf_add_probes(probing->perf, binary->fd, (Probe *)probes->data, probes->len, error))
        return false;
    for (guint i = 0; i < probes->len; i++)
        place_of(probing, g_array_index(probes, Probe, i).point)->is_unfit =
            g_array_index(probes, Probe, i).is_unfit;
    return true;
}

static bool open_points(Probing *probing, GError **error) {
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    for (uint32_t point = 0; point < probing->places->len; point++) {
        const Binary *binary = place_of(probing, point)->binary;
        if (g_hash_table_add(done, (void *)binary) && !open_points_in(probing, binary, error))
            return false;
    }
    return true;
}

/* An entry counts only if every way out is probed too. */
static void admit_entry(Probing *probing, Match *match, uint32_t function) {
    uint32_t entry = point_at(probing, match->binary, match->flow.entry);
    bool is_unfit = place_of(probing, entry)->is_unfit;
    for (guint i = 0; i < match->flow.exits->len; i++) {
        uint64_t address = g_array_index(match->flow.exits, Exit, i).address;
        is_unfit |= place_of(probing, point_at(probing, match->binary, address))->is_unfit;
    }
    if (is_unfit)
        match->refusal = g_strdup("the kernel cannot probe one of its instructions");
    else
        PB_SET(probing->plan->points[entry], enters, function);
}

static bool jumps_to(const Match *from, const Match *to) {
    for (guint i = 0; from->binary == to->binary && i < from->flow.entered->len; i++)
        if (g_array_index(from->flow.entered, uint64_t, i) == to->symbol->address)
            return true;
    return false;
}

static void list_function(Probing *probing, const Match *match, const GPtrArray *matches) {
    Pb__ProbedFunction *function =
        PB_APPEND(probing->plan, functions, message_new(&pb__probed_function__descriptor));
    Site *site = function->site = message_new(&pb__site__descriptor);
    site->kind = PB__SITE__KIND__PROBE;
    site->name = g_strdup(match->name);
    site->category = g_strdup(match->binary->name);
    site->file = symbols_source_at(match->binary->symbols, match->symbol->address, &site->line);
    site->has_line = site->file != NULL;
    signature_describe(function, match, probing->wanted);
    for (guint i = 0; i < matches->len; i++)
        if (jumps_to(match, matches->pdata[i]))
            PB_APPEND(function, jumps_to, i);
}

bool probes_open(Perf *perf, Plan *plan, const GPtrArray *matches, Wanted wanted, GPtrArray *warnings,
                 GError **error) {
    g_autoptr(GArray) places = g_array_new(false, false, sizeof(Place));
    Probing probing = { perf, plan, wanted, places };
    PB_SET(plan, stack_slot, wanted_stack_slot(wanted));

    for (guint i = 0; i < matches->len; i++) {
        Match *match = matches->pdata[i];
        list_function(&probing, match, matches);
        if (!match->refusal)
            add_points(&probing, match);
    }
    if (!perf_prepare_probes(perf, wanted_registers(wanted), error) || !open_points(&probing, error))
        return false;

    bool has_any = false;
    for (guint i = 0; i < matches->len; i++) {
        Match *match = matches->pdata[i];
        if (!match->refusal)
            admit_entry(&probing, match, i);
        if (match->refusal)
            g_ptr_array_add(warnings, g_strdup_printf("%s is not probed: %s", match->name, match->refusal));
        has_any |= !match->refusal;
    }
    return has_any ||
           fail(error, "no matching function can be probed; choose one that calls it, or that it calls");
}
