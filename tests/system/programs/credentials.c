/* Records a few made-up credentials.
 * With "wait" it does so for each line of its input, as the puppet would. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <traced.h>

static void request(void) {
    TRACED_SCOPE("request");
    TRACED_ARG("authorization", "Bearer made-up-1");
    TRACED_ARG("url", "postgres://shop:made-up-2@db/shop");
    TRACED_ARG("customer", "plain-value");
    TRACED_SCOPE("GET /cart?token=made-up-3");
}

int main(int argc, char **argv) {
    if (argc > 1 && strcmp(argv[1], "calls") == 0)
        return setenv("DB_PASSWORD", "made-up-5", 1) != 0 || !getenv("DB_PASSWORD");
    if (argc < 2 || strcmp(argv[1], "wait") != 0) {
        request();
        return 0;
    }
    for (char line[64]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        if (strcmp(line, "request\n") == 0)
            request();
        if (strcmp(line, "trigger\n") == 0)
            traced_trigger("refused https://bob:made-up-6@example.org");
        puts(traced_status());
    }
    return 0;
}
