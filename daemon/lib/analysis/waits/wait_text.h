/* The words for waits that all outputs share. */
#pragma once

#include "daemon/lib/spans/span.h"

/* Returns a name such as "lock" or "major_fault". Programs may rely on these names. */
const char *wait_reason_name(WaitReason reason);

typedef struct ObjectText {
    char text[256];
} ObjectText;

/* Returns a wait's object or a waker's name as valid UTF-8, which is empty if the capture does not say. */
ObjectText wait_object_text(const Value *object);
