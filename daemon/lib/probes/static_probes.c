#include "daemon/lib/probes/static_probes.h"

#include "daemon/lib/base/globs.h"
#include "daemon/lib/base/near_names.h"

#define NOTE_TYPE 3
#define NOTE_OWNER "stapsdt"

/* Calls of an interpreter's functions may nest in one native frame, so their stack pointers prove nothing. */
static const struct {
    const char *begin, *end;
    Pb__ProbePoint__Role role;
} pairs[] = {
    { "__start", "__done", PB__PROBE_POINT__ROLE__BEGIN },
    { "__begin", "__end", PB__PROBE_POINT__ROLE__BEGIN },
    { "__entry", "__return", PB__PROBE_POINT__ROLE__NESTED_BEGIN },
};

static void static_probe_free(void *pointer) {
    StaticProbe *probe = pointer;
    if (!probe)
        return;
    g_strfreev(probe->arguments);
    g_free(probe->span_name);
    g_free(probe);
}

static uint64_t offset_of_data(Elf *elf, uint64_t address) {
    GElf_Phdr segment;
    for (int i = 0; address && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W &&
            address - segment.p_vaddr < segment.p_filesz)
            return segment.p_offset + (address - segment.p_vaddr);
    return 0;
}

/* A note has three addresses and three strings. The second address shows how far a prelinker has moved the
 * file. */
static StaticProbe *parse_note(const Binary *binary, const uint8_t *bytes, size_t size) {
    uint64_t addresses[3], base;
    const char *strings[3], *at = (const char *)bytes + MIN(size, sizeof(addresses)),
                            *end = (const char *)bytes + size;
    for (size_t i = 0; i < G_N_ELEMENTS(strings); i++) {
        strings[i] = at;
        if (!(at = memchr(at, '\0', end - at)))
            return NULL;
        at++;
    }
    memcpy(addresses, bytes, sizeof(addresses));
    uint64_t shift = elf_section_data(binary->elf, ".stapsdt.base", &base) ? base - addresses[1] : 0;
    StaticProbe probe = { binary,
                          strings[0],
                          strings[1],
                          operands_split(strings[2]),
                          addresses[0] + shift,
                          addresses[2] ? offset_of_data(binary->elf, addresses[2] + shift) : 0 };
    return g_memdup2(&probe, sizeof(probe));
}

GPtrArray *static_probes_parse(const Binary *binary, const uint8_t *notes, size_t size) {
    GPtrArray *probes = g_ptr_array_new_with_free_func(static_probe_free);
    Elf64_Nhdr head;
    for (size_t at = 0, body; at + sizeof(head) <= size; at = body + ((size_t)head.n_descsz + 3) / 4 * 4) {
        memcpy(&head, notes + at, sizeof(head));
        body = at + sizeof(head) + ((size_t)head.n_namesz + 3) / 4 * 4;
        if (body + head.n_descsz > size)
            break;
        bool is_probe = head.n_type == NOTE_TYPE && head.n_namesz == sizeof(NOTE_OWNER) &&
                        memcmp(notes + at + sizeof(head), NOTE_OWNER, sizeof(NOTE_OWNER)) == 0;
        StaticProbe *probe = is_probe ? parse_note(binary, notes + body, head.n_descsz) : NULL;
        if (probe)
            g_ptr_array_add(probes, probe);
    }
    return probes;
}

static GPtrArray *list_all(const GPtrArray *binaries) {
    GPtrArray *all = g_ptr_array_new_with_free_func(static_probe_free);
    for (guint i = 0; i < binaries->len; i++) {
        const Binary *binary = binaries->pdata[i];
        Elf_Data *notes = gelf_getclass(binary->elf) == ELFCLASS64
                              ? elf_section_data(binary->elf, ".note.stapsdt", NULL)
                              : NULL;
        if (notes)
            g_ptr_array_extend_and_steal(all, static_probes_parse(binary, notes->d_buf, notes->d_size));
    }
    return all;
}

/* Returns the name with the other ending of its pair, or NULL. Sets the role and the name that the pair would
 * have. */
static char *partner_of(const char *name, Pb__ProbePoint__Role *ret_role, char **ret_stem) {
    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        bool begins = g_str_has_suffix(name, pairs[i].begin);
        if (!begins && !g_str_has_suffix(name, pairs[i].end))
            continue;
        *ret_role = begins ? pairs[i].role : PB__PROBE_POINT__ROLE__END;
        *ret_stem = g_strndup(name, strlen(name) - strlen(begins ? pairs[i].begin : pairs[i].end));
        return g_strconcat(*ret_stem, begins ? pairs[i].end : pairs[i].begin, NULL);
    }
    return NULL;
}

/* The pattern is PROVIDER:NAME, or either alone. DTrace's manuals write "-" for "__", and a pair answers to
 * its stem. */
static bool pattern_matches(const char *pattern, const StaticProbe *probe) {
    const char *colon = strchr(pattern, ':');
    g_autofree char *provider = g_strndup(pattern, strcspn(pattern, ":")), *stem = NULL;
    g_autoptr(GString) glob = g_string_new(colon ? colon + 1 : pattern);
    if (!strchr(glob->str, '['))
        g_string_replace(glob, "-", "__", 0);
    g_free(partner_of(probe->name, &(Pb__ProbePoint__Role){ 0 }, &stem));
    bool has_name = glob_matches(glob->str, probe->name) || glob_matches(glob->str, stem);
    bool has_provider = glob_matches(provider, probe->provider);
    return colon ? has_provider && has_name : has_provider || has_name;
}

static bool fail_for_pattern(const char *pattern, const GPtrArray *all, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < all->len; i++) {
        const StaticProbe *probe = all->pdata[i];
        g_ptr_array_add(names, g_strconcat(STATIC_PREFIX, probe->provider, ":", probe->name, NULL));
    }
    g_autofree char *near = near_names(pattern, names);
    if (!near)
        return fail(error, "the target has no static probes; --probe GLOB times its functions instead");
    return fail(error, "no static probe matches '%s'; did you mean %s? --list-probes lists them all", pattern,
                near);
}

/* A probe is one end of a span only if the other end was chosen too. */
static void assign_role(StaticProbe *probe, const GPtrArray *chosen) {
    g_autofree char *partner = partner_of(probe->name, &probe->role, &probe->span_name);
    for (guint i = 0; partner && i < chosen->len; i++) {
        const StaticProbe *other = chosen->pdata[i];
        if (g_str_equal(other->name, partner) && g_str_equal(other->provider, probe->provider))
            return;
    }
    probe->role = PB__PROBE_POINT__ROLE__MARK;
    g_free(probe->span_name);
    probe->span_name = g_strdup(probe->name);
}

GPtrArray *static_probes_find(const GPtrArray *patterns, const GPtrArray *binaries, GError **error) {
    g_autoptr(GPtrArray) all = list_all(binaries);
    g_autofree bool *is_chosen = g_new0(bool, all->len);
    for (guint i = 0; i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i];
        bool is_met = !g_str_has_prefix(pattern, STATIC_PREFIX);
        for (guint j = 0; g_str_has_prefix(pattern, STATIC_PREFIX) && j < all->len; j++)
            if (pattern_matches(pattern + strlen(STATIC_PREFIX), all->pdata[j]))
                is_met = is_chosen[j] = true;
        if (!is_met) {
            fail_for_pattern(pattern, all, error);
            return NULL;
        }
    }
    GPtrArray *chosen = g_ptr_array_new_with_free_func(static_probe_free);
    for (guint i = 0; i < all->len; i++)
        if (is_chosen[i])
            g_ptr_array_add(chosen, g_steal_pointer(&all->pdata[i]));
    for (guint i = 0; i < chosen->len; i++)
        assign_role(chosen->pdata[i], chosen);
    return chosen;
}

/* A static variable's symbol may be in the separate debug file only, which libdw reads. */
static uint64_t find_symbol(const void *binary, const char *wanted) {
    Dwfl_Module *module = symbols_module(((const Binary *)binary)->symbols);
    uint64_t found = 0;
    for (int i = 1, n = dwfl_module_getsymtab(module); i < n; i++) {
        GElf_Sym symbol;
        GElf_Addr address;
        if (g_strcmp0(dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL), wanted) != 0 ||
            symbol.st_shndx == SHN_UNDEF)
            continue;
        /* Two source files may each have a variable of this name, and nothing tells which is meant. */
        if (found && found != address)
            return 0;
        found = address;
    }
    return found;
}

bool static_probe_read_argument(const StaticProbe *probe, unsigned index, Operand *ret) {
    return operand_parse(ret, probe->arguments[index], probe->address, find_symbol, probe->binary);
}

bool static_probes_share_name(const StaticProbe *a, const StaticProbe *b) {
    return g_str_equal(a->span_name, b->span_name) && g_str_equal(a->provider, b->provider) &&
           (a->role == PB__PROBE_POINT__ROLE__MARK) == (b->role == PB__PROBE_POINT__ROLE__MARK);
}

guint static_probes_first_with_name(const GPtrArray *probes, const StaticProbe *probe) {
    guint i = 0;
    while (!static_probes_share_name(probes->pdata[i], probe))
        i++;
    return i;
}
