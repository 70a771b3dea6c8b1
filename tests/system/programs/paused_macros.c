/* Uses the macros during a pause. argv[1] and argv[2], if given, are commands that pause and resume. */
#include <stdlib.h>
#include <traced.h>

int main(int argc, char **argv) {
    {
        TRACED_SCOPE("before the resume");
        TRACED_COUNTER_ADD("open", 1);
        TRACED_ASYNC_BEGIN("fetch", 7);
        if (argc < 3)
            traced_pause();
        else if (system(argv[1]) != 0)
            return 1;
        TRACED_ASYNC_END("fetch", 7);
        TRACED_COUNTER_ADD("open", 2);
        TRACED_ASYNC_BEGIN("fetch", 7);
    }
    if (argc < 3)
        traced_resume();
    else if (system(argv[2]) != 0)
        return 1;
    TRACED_ASYNC_END("fetch", 7);
}
