/* A loop that once oversleeps between two ticks, and once sleeps inside one. */
#include <unistd.h>

#include <traced.h>

int main(void) {
    for (int i = 0; i < 60; i++) {
        if (i == 20)
            usleep(200000);
        TRACED_TICK("frame", 50);
        TRACED_SCOPE("load");
        if (i == 40)
            usleep(200000);
    }
    return 0;
}
