#include "ctl/cli/cli.h"

#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "ctl/cli/progress.h"

int cli_failure_status = EXIT_FAILURE;

void cli_say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *printable = text_printable(text);
    progress_end();
    fprintf(stderr, "tracedctl: %s\n", printable);
}

void cli_say_all(const char *prefix, char *const *lines, size_t n_lines) {
    for (size_t i = 0; i < n_lines; i++)
        cli_say("%s%s", prefix, lines[i]);
}

int cli_take_signals(int other) {
    const int numbers[] = { SIGINT, SIGTERM, SIGHUP, other ?: SIGINT };
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&signals, numbers[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}
