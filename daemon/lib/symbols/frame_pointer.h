/*
 * /proc tells a blocked thread's stack pointer and program counter, but not its frame pointer, and reading
 * that would stop the thread. Where no inner frame has saved the register either, this works out its value.
 */
#pragma once

#include "daemon/lib/symbols/address_space.h"

/* Sets the frame pointer in `registers`, if it can be found. `frame` is native, and its rule needs the
 * register. */
void frame_pointer_recover(AddressSpace *space, const RawFrame *frame, const StackCopy *stack,
                           Registers *registers);
