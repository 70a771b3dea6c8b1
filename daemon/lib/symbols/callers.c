#include "daemon/lib/symbols/callers.h"

#include <sys/stat.h>

#include "daemon/lib/capture/value_names.h"
#include "daemon/lib/symbols/symbols.h"

struct Callers {
    GHashTable *files; /* This maps a path to its Symbols, or to NULL. */
    uint32_t n_sites_seen;
};

Callers *callers_new(void) {
    Callers *callers = g_new0(Callers, 1);
    callers->files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)symbols_free);
    return callers;
}

void callers_free(Callers *callers) {
    if (!callers)
        return;
    g_hash_table_unref(callers->files);
    g_free(callers);
}

static Symbols *symbols_of(Callers *callers, const char *path, const CodePlace *place) {
    struct stat file;
    if (stat(path, &file) < 0 || !S_ISREG(file.st_mode) || (uint64_t)file.st_size != place->file_size ||
        (uint64_t)file.st_mtime != place->file_time)
        return NULL;
    if (!g_hash_table_contains(callers->files, path))
        g_hash_table_insert(callers->files, g_strdup(path), symbols_open(path, NULL));
    return g_hash_table_lookup(callers->files, path);
}

static void look_up(Callers *callers, Tables *tables, Site site) {
    CodePlace place;
    Symbols *symbols = key_code_place(&site, &place) ? symbols_of(callers, site.file, &place) : NULL;
    /* A return address may already belong to the next line, or the next function. */
    const FunctionSymbol *function = symbols ? symbols_function_at(symbols, place.offset - 1) : NULL;
    if (!function)
        return;

    unsigned line = 0;
    g_autofree char *name = symbol_source_name(function->name);
    g_autofree char *source = symbols_source_at(symbols, place.offset - 1, &line);
    g_autofree char *detail = g_strconcat(CALL_DETAIL_FRAME, name, NULL);
    site.detail = detail;
    site.file = source ?: site.file;
    PB_SET(&site, line, source ? line : 0);
    tables_relocate_site(tables, &site);
}

void callers_look_up(Callers *callers, Tables *tables) {
    for (; callers->n_sites_seen < tables_n_sites(tables); callers->n_sites_seen++)
        look_up(callers, tables, *tables_site(tables, callers->n_sites_seen));
}
