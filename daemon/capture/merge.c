#include "daemon/capture/capture.h"

Capture *capture_merge(Capture **captures, size_t n_captures, GError **error) {
    if (n_captures == 1)
        return captures[0];
    for (size_t i = 0; i < n_captures; i++)
        capture_free(captures[i]);
    fail(error, "several sources cannot be merged yet");
    return NULL;
}
