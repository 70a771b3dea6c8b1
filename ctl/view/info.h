/* What a capture holds and what it lost, as text or JSON. */
#pragma once

#include "daemon/lib/capture/capture.h"

/* Reads every chunk, and so finds any damage. */
bool print_info(Capture *capture, bool as_json, GError **error);
