/* tracedctl: finds the verb, runs it, and turns its error into one line and an exit status. */
#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>

#include "ctl/verb/verbs.h"

#define LIST_VERB(name) &verb_##name,
static const Verb *const verbs[] = { FOR_EACH_VERB(LIST_VERB) };

static void print_help(FILE *to) {
    fprintf(
        to,
        "Usage: tracedctl VERB [OPTION...]\n\nRecords what programs do, and says where the time went.\n\n");
    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        fprintf(to, "  %-10s %s\n", verbs[i]->name, verbs[i]->summary);
    fprintf(
        to,
        "\nExamples:\n"
        "  tracedctl record -- ./program && tracedctl report\n"
        "  tracedctl attach nginx --duration 5s -o nginx.pftrace\n"
        "\n'tracedctl VERB --help' has each verb's options and examples; --version prints the version.\n");
}

static int run(int argc, char **argv, GError **error) {
    if (argc == 0) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (g_str_equal(argv[0], "help") && argc > 1) {
        argv[0] = argv[1];
        argv[1] = "--help";
    }
    if (g_strv_contains((const char *[]){ "--help", "-h", "help", NULL }, argv[0])) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }
    if (g_str_equal(argv[0], "--version")) {
        puts("tracedctl " TRACED_VERSION);
        return EXIT_SUCCESS;
    }

    for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
        if (g_str_equal(verbs[i]->name, argv[0]))
            return verbs[i]->run(argc, argv, error);
    fail_usage(error, "unknown verb '%s'; 'tracedctl --help' lists them", argv[0]);
    return EXIT_USAGE;
}

/* A handler rather than SIG_IGN, which the programs that we start would inherit. */
static void let_the_write_fail(G_GNUC_UNUSED int number) {
}

static void survive(int number) {
    if (signal(number, let_the_write_fail) == SIG_IGN)
        signal(number, SIG_IGN);
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "");
    survive(SIGPIPE);
    survive(SIGXFSZ);

    g_autoptr(GError) error = NULL;
    int status = run(argc - 1, argv + 1, &error);
    if (!error && (fflush(stdout) != 0 || ferror(stdout)))
        fail_errno(&error, errno, "cannot write to standard output");
    if (!error)
        return status;

    cli_say("%s", error->message);
    return g_error_matches(error, TRACED_ERROR, ERROR_USAGE) ? EXIT_USAGE : EXIT_FAILURE;
}
