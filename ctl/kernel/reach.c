#include "ctl/kernel/reach.h"

#include "ctl/cli.h"

#define NO_LINKS "confining probes takes Linux 6.10 and the bpf system call"

static bool names_a_way_to_fork(const Binary *binary) {
    static const char *const ways[] = { "fork",        "_Fork",        "vfork", "forkpty",     "daemon",
                                        "clone",       "system",       "popen", "posix_spawn", "posix_spawnp",
                                        "pidfd_spawn", "pidfd_spawnp", NULL };
    Dwfl_Module *module = symbols_module(binary->symbols);
    for (int i = 1, n = dwfl_module_getsymtab(module); i < n; i++) {
        const char *name =
            dwfl_module_getsym_info(module, i, &(GElf_Sym){ 0 }, &(GElf_Addr){ 0 }, NULL, NULL, NULL);
        g_autofree char *bare = name ? g_strndup(name, strcspn(name, "@")) : NULL;
        if (bare && g_strv_contains(ways, bare))
            return true;
    }
    return false;
}

/* Nothing shows what a static program or Go's runtime will do. The daemon tells of a fork that was not
 * foreseen. */
static bool may_fork(const GPtrArray *binaries) {
    bool has_libc = false;
    for (guint i = 0; i < binaries->len; i++) {
        const Binary *binary = binaries->pdata[i];
        if (g_str_has_prefix(binary->name, "libc.so"))
            has_libc = true;
        else if (binary->is_go || names_a_way_to_fork(binary))
            return true;
    }
    return !has_libc;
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

static void warn_of_bystanders(const GPtrArray *matches, const GArray *pids, const char *remedy) {
    g_autoptr(GArray) everyone = targets_everyone();
    const Binary *shared = NULL;
    unsigned n = 0;
    for (guint i = 0; i < everyone->len; i++) {
        pid_t pid = g_array_index(everyone, pid_t, i);
        const Binary *binary = targets_own(pid) || is_among(pid, pids) ? NULL : probed_file_in(pid, matches);
        shared = shared ?: binary;
        n += binary != NULL;
    }
    if (n > 0)
        cli_say(
            "warning: %u other process%s also run%s %s, and calls there are slowed too, though not recorded; %s",
            n, n == 1 ? "" : "es", n == 1 ? "s" : "", shared->name, remedy);
}

bool reach_choose(Perf *perf, const GArray *pids, const GPtrArray *binaries, const GPtrArray *matches,
                  bool must_confine, GError **error) {
    bool can_confine = perf_can_confine(perf);
    if (must_confine && !can_confine)
        return fail(error, NO_LINKS "; leave out --probe-confine");
    if (can_confine && (must_confine || !may_fork(binaries)))
        perf_confine(perf, pids);
    else
        warn_of_bystanders(matches, pids,
                           can_confine ? "--probe-confine spares them, but misses the target's later children"
                                       : NO_LINKS);
    return true;
}
