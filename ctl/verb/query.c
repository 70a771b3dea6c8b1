/* tracedctl query: runs SQL over the sources. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "ctl/cli/arguments.h"
#include "ctl/cli/installation.h"
#include "ctl/remote/input.h"
#include "ctl/view/answer.h"
#include "daemon/lib/base/near_names.h"

#define HELP_WIDTH 100

typedef struct Settings {
    AnswerFormat format;
    bool json;
} Settings;

typedef struct Console {
    const SqlEngineOps *ops;
    SqlEngine *engine;
    AnswerPrinter printer;
} Console;

static const Option options[] = {
    { "format", 0, OPTION_CHOICE, offsetof(Settings, format), ANSWER_FORMATS,
      "how to print the rows (default: table)" },
    { NULL },
};

static bool has_column(const SqlTable *table, const char *name) {
    for (unsigned i = 0; i < table->n_columns; i++)
        if (g_str_equal(table->columns[i].name, name))
            return true;
    return false;
}

static char *advise_on_column(const char *wanted) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    for (const SqlTable *table = sql_tables; table < sql_tables + N_SQL_TABLES; table++) {
        if (has_column(table, wanted))
            return g_strdup_printf("%s has that column, and 'tracedctl query --help' lists them all",
                                   table->name);
        for (unsigned i = 0; i < table->n_columns; i++)
            g_ptr_array_add(names, (char *)table->columns[i].name);
    }
    g_autofree char *near = near_names(wanted, names);
    return g_strdup_printf("did you mean %s? Text goes in single quotes, and an argument is args ->> 'KEY'",
                           near);
}

static char *advise(const char *message) {
    if (g_str_has_prefix(message, "no such column"))
        return advise_on_column((strrchr(message, '.') ?: strrchr(message, ' ')) + 1);
    g_autofree char *tables = g_strdelimit(g_strdup(SQL_TABLE_NAMES), "|", ' ');
    return g_strdup_printf("write SELECT or WITH, in SQLite's dialect, over the tables %s", tables);
}

static char *describe_position(const char *text, int offset, unsigned first_line) {
    const char *line_start = text;
    for (const char *at = text; at < text + offset; at++)
        if (*at == '\n') {
            first_line++;
            line_start = at + 1;
        }
    return g_strdup_printf("line %u, column %ld", first_line,
                           g_utf8_strlen(line_start, text + offset - line_start) + 1);
}

static bool run_text(Console *console, const char *text, unsigned first_line, GError **error) {
    SqlFailure failure;
    if (console->ops->run(console->engine, text, &console->printer.sink, &failure))
        return true;
    g_autofree char *message = failure.message;
    if (!failure.is_statement)
        return fail(error, "%s", message);
    g_autofree char *advice = advise(message);
    int offset = g_str_equal(message, "incomplete input") ? (int)strlen(text) : failure.offset;
    if (offset < 0)
        return fail_usage(error, "SQL: %s; %s", message, advice);
    g_autofree char *position = describe_position(text, offset, first_line);
    return fail_usage(error, "SQL, %s: %s; %s", position, message, advice);
}

/* At a terminal a mistake ends only its own statement. */
static bool run_standard_input(Console *console, GError **error) {
    bool is_interactive = isatty(STDIN_FILENO);
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *line = NULL;
    size_t capacity = 0;
    for (unsigned n_lines = 1, first_line = 1;; n_lines++) {
        if (is_interactive)
            fputs(text->len ? "...> " : "sql> ", stderr);
        ssize_t length = getline(&line, &capacity, stdin);
        if (length < 0)
            return ferror(stdin) ? fail_errno(error, errno, "cannot read standard input")
                                 : run_text(console, text->str, first_line, error);
        if (strlen(line) < (size_t)length)
            return fail_usage(error, "standard input is not text; save the statements as UTF-8");
        if (!console->ops->is_complete(g_string_append(text, line)->str))
            continue;

        g_autoptr(GError) mistake = NULL;
        if (!run_text(console, text->str, first_line, is_interactive ? &mistake : error) && !is_interactive)
            return false;
        if (mistake)
            cli_say("%s", mistake->message);
        g_string_truncate(text, 0);
        first_line = is_interactive ? 1 : n_lines + 1;
    }
}

static bool answer(Capture *capture, const Query *query, const char *sql, AnswerFormat format,
                   GError **error) {
    Console console = { installation_load("sql_engine", error), .printer = answer_printer(format) };
    if (!console.ops)
        return false;
    g_autoptr(Database) database = database_new(capture, query);
    console.engine = console.ops->open(&database_ops, database);
    if (!console.engine)
        return fail(error, "out of memory, so SQLite cannot start");
    bool is_done = sql ? run_text(&console, sql, 1, error) : run_standard_input(&console, error);
    console.ops->close(console.engine);

    uint64_t n_lost = capture_summary(capture).n_lost;
    if (is_done && n_lost > 0)
        capture_warn(capture, "%s events were lost, so rows are missing; see threads.lost and spans.has_gap",
                     format_count(n_lost).text);
    return is_done && (console.printer.n_answers > 0 ||
                       fail_usage(error, "there is no statement to run; see 'tracedctl query --help'"));
}

/* Takes the SQL off the end of the operands. */
static const char *take_sql(char **operands) {
    guint n = g_strv_length(operands);
    return n > 0 && strpbrk(operands[n - 1], " \t\r\n") ? g_steal_pointer(&operands[n - 1]) : NULL;
}

static bool run(Invocation *invocation, GError **error) {
    Settings settings = { 0 };
    g_auto(Query) query = { 0 };
    const OptionGroup groups[] = {
        { options, &settings },
        { query_options, &query },
        { cli_json_option, &settings.json },
        { NULL },
    };
    char **operands = cli_parse(invocation, groups, error);
    if (!operands)
        return false;
    const char *sql = take_sql(operands);
    if (sql && access(sql, F_OK) == 0)
        return fail_usage(
            error, "'%s' is a file, but the last operand is SQL if it holds a space; add the SQL after it",
            sql);
    if (!sql && g_strv_contains((const char **)operands, "-"))
        return fail_usage(
            error, "standard input cannot hold both the source and the SQL; add the SQL as the last operand");

    g_auto(GStrv) sources = input_choose(operands, query.units, error);
    g_autoptr(Input) input = sources ? input_open_all(sources, error) : NULL;
    return input && answer(input, &query, sql, settings.json ? ANSWER_JSON : settings.format, error);
}

static void print_columns(void) {
    puts("\nTables:");
    for (const SqlTable *table = sql_tables; table < sql_tables + N_SQL_TABLES; table++) {
        int width = printf("  %-9s", table->name);
        for (unsigned i = 0; i < table->n_columns; i++) {
            if (width + strlen(table->columns[i].name) >= HELP_WIDTH)
                width = printf("\n%11s", "") - 1;
            width += printf(" %s", table->columns[i].name);
        }
        putchar('\n');
    }
}

const Verb verb_query = {
    .name = "query",
    .arguments = "[SOURCE...] [SQL] [OPTION...]",
    .summary = "Answer a question in SQL",
    .details =
        "The last operand is SQL if it holds white space. Without SQL, statements come from standard input.\n"
        "The dialect is SQLite's, with percentile(X, 0..100), median(X), has_ancestor(span_id, GLOB or ID)\n"
        "and is_within(), which also counts the span itself.",
    .examples =
        "tracedctl query 'SELECT name, count(*), percentile(duration_ns, 99) FROM spans GROUP BY name'\n"
        "tracedctl query web \"SELECT sum(self_ns) FROM spans WHERE has_ancestor(span_id, 'checkout')\"\n"
        "tracedctl query run.traced --format csv < questions.sql",
    .print_more_help = print_columns,
    .common_options = "format from to json",
    .max_operands = ANY_NUMBER,
    .limits = TAKES_READING_LIMITS,
    .run = run,
};
