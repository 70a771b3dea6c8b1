#include "daemon/lib/probes/matches.h"

#include "daemon/lib/base/globs.h"
#include "daemon/lib/base/near_names.h"
#include "daemon/lib/probes/static_probes.h"

#define GO_REFUSAL                                                                                           \
    "%s is a Go program, whose goroutines change threads and stacks inside a call, so that probes cannot "   \
    "time it; sample it instead, with no --probe"

typedef struct FunctionSearch {
    char *file, *glob;
    GPtrArray *matches;
    GHashTable *taken; /* This holds the first symbol at each matched address. */
    GPtrArray *names;  /* These are the names of all functions that were looked at. */
    const Binary *go_binary;
    bool has_matched;
} FunctionSearch;

static void match_free(void *pointer) {
    Match *match = pointer;
    flow_clear(&match->flow);
    g_free(match->name);
    g_free(match->refusal);
    g_free(match);
}

/* The colon after FILE stands alone, unlike those of a C++ name. */
static const char *find_file_end(const char *pattern) {
    const char *colon = strchr(pattern, ':');
    return colon && colon[1] != ':' && !memchr(pattern, '[', colon - pattern) ? colon : NULL;
}

/* libssl.so.3 answers to its path, its name and "libssl"; an executable to its process's name too. */
static bool file_matches(const char *glob, const Binary *binary) {
    const char *suffix = strstr(binary->name, ".so");
    g_autofree char *stem = suffix ? g_strndup(binary->name, suffix - binary->name) : NULL;
    g_autofree char *versioned = g_strconcat(glob, ".[0-9]*", NULL);
    return glob_matches(glob, strchr(glob, '/') ? binary->path : binary->name) || glob_matches(glob, stem) ||
           glob_matches(versioned, binary->name) || glob_matches(glob, binary->process_name);
}

/* The compiler's pieces of a function are not calls of it, unless the pattern asks for them. */
static bool is_piece(const char *glob, const char *symbol) {
    return strstr(symbol, ".cold") || (strstr(symbol, ".part.") && !strstr(glob, ".part"));
}

static bool name_matches(const char *glob, const char *symbol, const char *name) {
    const char *parameters = strrchr(name, '(');
    g_autofree char *bare = parameters ? g_strndup(name, parameters - name) : NULL;
    return glob_matches(glob, name) || glob_matches(glob, bare) || glob_matches(glob, symbol);
}

static void search_binary(FunctionSearch *search, const Binary *binary) {
    const GArray *functions = symbols_functions(binary->symbols);
    const FunctionSymbol *first = NULL;
    for (guint i = 0; i < functions->len; i++) {
        const FunctionSymbol *symbol = &g_array_index(functions, FunctionSymbol, i);
        first = first && first->address == symbol->address ? first : symbol;
        if (symbol->is_import || is_piece(search->glob, symbol->name))
            continue;
        char *name = binary_function_name(binary, symbol);
        g_ptr_array_add(search->names, name);
        if (!name_matches(search->glob, symbol->name, name))
            continue;
        search->has_matched = true;
        if (g_hash_table_add(search->taken, (void *)first))
            g_ptr_array_add(search->matches,
                            g_memdup2(&(Match){ binary, symbol, g_strdup(name) }, sizeof(Match)));
    }
}

static bool fail_for_file(const char *file, const GPtrArray *binaries, GError **error) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (guint i = 0; i < binaries->len; i++)
        g_ptr_array_add(names, ((Binary *)binaries->pdata[i])->name);
    g_autofree char *near = near_names(file, names);
    return fail(error, "the target has loaded no file named '%s'%s%s", file, near ? "; it has " : "",
                near ?: "");
}

static bool fail_for_function(const FunctionSearch *search, GError **error) {
    g_autofree char *wanted = g_strstrip(g_strdelimit(g_strdup(search->glob), "*", ' '));
    g_autofree char *near = near_names(wanted, search->names);
    return fail(
        error,
        "no function matches '%s'%s%s%s A stripped file shows only what it exports, until its debug symbols are installed",
        search->glob, near ? "; did you mean " : "", near ?: "", near ? "?" : ".");
}

static bool search_all(FunctionSearch *search, const GPtrArray *binaries, GError **error) {
    bool has_file = false;
    for (guint i = 0; i < binaries->len; i++) {
        const Binary *binary = binaries->pdata[i];
        if (search->file && !file_matches(search->file, binary))
            continue;
        has_file = true;
        if (binary->is_go)
            search->go_binary = binary;
        else
            search_binary(search, binary);
    }
    if (search->has_matched)
        return true;
    if (search->go_binary)
        return fail(error, GO_REFUSAL, search->go_binary->name);
    return has_file || !search->file ? fail_for_function(search, error)
                                     : fail_for_file(search->file, binaries, error);
}

GPtrArray *matches_find(const GPtrArray *patterns, const GPtrArray *binaries, GError **error) {
    g_autoptr(GPtrArray) matches = g_ptr_array_new_with_free_func(match_free);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < patterns->len; i++) {
        const char *pattern = patterns->pdata[i], *colon = find_file_end(pattern);
        if (g_str_has_prefix(pattern, STATIC_PREFIX))
            continue;
        g_autofree char *file = colon ? g_strstrip(g_strndup(pattern, colon - pattern)) : NULL;
        g_autofree char *glob = g_strstrip(g_strdup(colon ? colon + 1 : pattern));
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        if (!search_all(&(FunctionSearch){ file, glob, matches, taken, names }, binaries, error))
            return NULL;
    }
    return g_steal_pointer(&matches);
}

void match_analyse(Match *match, Decoder *decode) {
    g_autoptr(GError) error = NULL;
    if (!flow_analyse(&match->flow, match->binary, match->symbol->address, decode, &error))
        match->refusal = g_strdup(error->message);
}
