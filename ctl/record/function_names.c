/*
 * Turns the ELF file on standard input into a FunctionTable on standard output. A traced process runs this
 * for each of its objects, which keeps libdw, the demangler and their allocations out of it.
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "daemon/lib/symbols/symbols.h"
#include "ipc/function_table.h"

/* The traced thread waits for us. */
#define PATIENCE_SECONDS 60

typedef struct NameTableBuilder {
    GByteArray *bytes;
    GHashTable *files; /* path -> offset */
} NameTableBuilder;

static uint32_t add_text(NameTableBuilder *builder, const char *text) {
    uint32_t offset = builder->bytes->len;
    g_byte_array_append(builder->bytes, (const uint8_t *)text, strlen(text) + 1);
    return offset;
}

static uint32_t add_file(NameTableBuilder *builder, const char *path) {
    if (!g_hash_table_contains(builder->files, path))
        g_hash_table_insert(builder->files, g_strdup(path), GUINT_TO_POINTER(add_text(builder, path)));
    return GPOINTER_TO_UINT(g_hash_table_lookup(builder->files, path));
}

static FunctionRow describe(NameTableBuilder *builder, Symbols *symbols, const FunctionSymbol *function) {
    g_autofree char *name = symbol_source_name(function->name);
    FunctionRow row = { function->address, function->size, add_text(builder, name) };
    g_autofree char *file = symbols_source_at(symbols, function->address, &row.line);
    row.file = file ? add_file(builder, file) : 0;
    return row;
}

static GByteArray *build_table(Symbols *symbols) {
    const GArray *functions = symbols_functions(symbols);
    g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    NameTableBuilder builder = { g_byte_array_new(), files };
    g_byte_array_set_size(builder.bytes, sizeof(FunctionTable) + functions->len * sizeof(FunctionRow));
    memset(builder.bytes->data, 0, builder.bytes->len);

    size_t n_rows = 0;
    for (size_t i = 0; i < functions->len; i++) {
        const FunctionSymbol *function = &g_array_index(functions, FunctionSymbol, i);
        if (i > 0 && function[-1].address == function->address)
            continue;
        FunctionRow row = describe(&builder, symbols, function);
        ((FunctionTable *)builder.bytes->data)->rows[n_rows++] = row;
    }
    *(FunctionTable *)builder.bytes->data =
        (FunctionTable){ FUNCTION_TABLE_MAGIC, builder.bytes->len, n_rows };
    return builder.bytes;
}

/* Every other signal stays as the traced process blocked it:
 * a Ctrl-C that it survives must not cost names. */
static void limit_time(void) {
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    alarm(PATIENCE_SECONDS);
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: function-names FILE <FILE >TABLE\n", stderr);
        return 2;
    }
    limit_time();
    g_autoptr(GError) error = NULL;
    g_autoptr(Symbols) symbols = symbols_open_fd(STDIN_FILENO, argv[1], &error);
    if (!symbols) {
        fprintf(stderr, "function-names: %s\n", error->message);
        return 1;
    }
    g_autoptr(GByteArray) table = build_table(symbols);
    return fwrite(table->data, table->len, 1, stdout) != 1 || fflush(stdout) != 0;
}
