/* For the system tests: turns a script on standard input (see support/script.h) into a .traced file. */
#include <stdio.h>
#include <sys/sendfile.h>

#include "daemon/lib/base/io.h"
#include "tests/unit/support/script.h"

int main(int argc, char **argv) {
    Script *script = script_new();
    if (argc == 3) {
        Pb__About about = PB__ABOUT__INIT;
        PB_SET(&about, scope_cost_ns, g_ascii_strtod(argv[1], NULL));
        PB_SET(&about, clock_quantum_ns, g_ascii_strtod(argv[2], NULL));
        tables_put_about(script_tables(script), &about);
    }

    g_autofree char *line = NULL;
    for (size_t size = 0; getline(&line, &size, stdin) > 0;)
        script_add(script, "%s", line);

    g_auto(Descriptor) fd = script_finish_file(script);
    off_t offset = 0;
    ssize_t n_sent;
    while ((n_sent = sendfile(STDOUT_FILENO, fd, &offset, INT32_MAX)) > 0)
        ;
    return n_sent < 0;
}
