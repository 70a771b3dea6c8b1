/* Says "ready", then answers each line of its input with a mark and "done". */
#include <stdio.h>

#include <traced.h>

int main(void) {
    char line[64];
    setlinebuf(stdout);
    puts("ready");
    while (fgets(line, sizeof(line), stdin)) {
        TRACED_MARK("line");
        puts("done");
    }
    return 0;
}
