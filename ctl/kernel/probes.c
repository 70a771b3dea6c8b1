#include "ctl/kernel/probes.h"

#include "ctl/cli.h"
#include "daemon/capture/tables.h"

/* An instruction, which several functions may share. */
typedef struct Place {
    const Binary *binary;
    uint64_t address;
    bool is_tried, is_unfit;
} Place;

typedef struct Probing {
    Perf *perf;
    Plan *plan;
    Wanted wanted;
    GArray *places; /* one for each point of the plan */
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

static bool open_point(Probing *probing, uint32_t point, bool *ret_unfit, GError **error) {
    Place *place = &g_array_index(probing->places, Place, point);
    g_autoptr(GError) cause = NULL;
    uint64_t offset = 0;
    if (!place->is_tried && !binary_offset_of(place->binary, (CodeRange){ place->address, 1 }, &offset))
        place->is_unfit = true;
    else if (!place->is_tried)
        perf_add_probe(probing->perf, point, place->binary->fd, offset, wanted_registers(probing->wanted),
                       &place->is_unfit, &cause);
    place->is_tried = true;
    *ret_unfit |= place->is_unfit;
    return !cause || place->is_unfit || fail(error, "%s", cause->message);
}

static bool open_function(Probing *probing, Match *match, uint32_t function, GError **error) {
    bool is_unfit = false;
    for (guint i = 0; i < match->flow.exits->len && !is_unfit; i++) {
        const Exit *exit = &g_array_index(match->flow.exits, Exit, i);
        uint32_t point = point_at(probing, match->binary, exit->address);
        Pb__ProbePoint *listed = probing->plan->points[point];
        if (listed->exit != PB__PROBE_POINT__EXIT__RETURN)
            listed->exit = exit->is_return ? PB__PROBE_POINT__EXIT__RETURN : PB__PROBE_POINT__EXIT__JUMP;
        if (!open_point(probing, point, &is_unfit, error))
            return false;
    }
    uint32_t entry = point_at(probing, match->binary, match->flow.entry);
    if (!is_unfit && !open_point(probing, entry, &is_unfit, error))
        return false;
    if (is_unfit)
        match->refusal = g_strdup("the kernel cannot probe one of its instructions");
    else
        PB_SET(probing->plan->points[entry], enters, function);
    return true;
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

bool probes_open(Perf *perf, Plan *plan, const GPtrArray *matches, Wanted wanted, GError **error) {
    g_autoptr(GArray) places = g_array_new(false, false, sizeof(Place));
    Probing probing = { perf, plan, wanted, places };
    PB_SET(plan, stack_slot, wanted_stack_slot(wanted));

    bool has_any = false;
    for (guint i = 0; i < matches->len; i++) {
        Match *match = matches->pdata[i];
        match_analyse(match);
        list_function(&probing, match, matches);
        if (!match->refusal && !open_function(&probing, match, i, error))
            return false;
        if (match->refusal)
            cli_say("warning: %s is not probed: %s", match->name, match->refusal);
        has_any |= !match->refusal;
    }
    return has_any ||
           fail(error, "no matching function can be probed; choose one that calls it, or that it calls");
}

static const Binary *probed_file_in(pid_t pid, const GPtrArray *matches) {
    g_autoptr(GArray) mappings = target_mappings(pid);
    for (guint i = 0; mappings && i < mappings->len; i++)
        for (guint j = 0; j < matches->len; j++) {
            const Binary *binary = ((Match *)matches->pdata[j])->binary;
            const MappedCode *code = &g_array_index(mappings, MappedCode, i);
            if (code->inode == binary->inode && code->device == binary->device)
                return binary;
        }
    return NULL;
}

static bool is_among(pid_t pid, const GArray *pids) {
    for (guint i = 0; i < pids->len; i++)
        if (g_array_index(pids, pid_t, i) == pid)
            return true;
    return false;
}

void probes_warn_of_bystanders(const GPtrArray *matches, const GArray *pids) {
    g_autoptr(GArray) everyone = targets_everyone();
    const Binary *shared = NULL;
    unsigned n = 0;
    for (guint i = 0; i < everyone->len; i++) {
        pid_t pid = g_array_index(everyone, pid_t, i);
        const Binary *binary = is_among(pid, pids) ? NULL : probed_file_in(pid, matches);
        shared = shared ?: binary;
        n += binary != NULL;
    }
    if (n > 0)
        cli_say(
            "warning: %u other process%s also run%s %s; the kernel cannot confine these probes to the target, so calls there are slowed too, though not recorded",
            n, n == 1 ? "" : "es", n == 1 ? "s" : "", shared->name);
}
