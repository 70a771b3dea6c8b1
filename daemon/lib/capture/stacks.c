#include "daemon/lib/capture/stacks.h"

#include "daemon/lib/base/varint.h"

uint32_t stack_intern(Tables *tables, const Backtrace *frames) {
    CallStack row = PB__CALL_STACK__INIT;
    for (uint32_t i = 0; i < frames->depth; i++) {
        row.frame = frames->ids[i];
        row.cut = i == 0 && frames->is_cut;
        row.parent = tables_intern_stack(tables, &row);
    }
    return row.parent;
}

/* The limit on depth also ends the walk where the parents in a damaged file form a cycle. */
void stack_frames(const Tables *tables, uint32_t stack, Backtrace *ret) {
    uint32_t first = STACK_MAX_DEPTH;
    ret->is_cut = false;
    for (const CallStack *row; first > 0 && (row = tables_stack(tables, stack))->id; stack = row->parent) {
        ret->ids[--first] = row->frame;
        ret->is_cut = row->cut || row->parent != 0;
    }
    ret->depth = STACK_MAX_DEPTH - first;
    memmove(ret->ids, ret->ids + first, ret->depth * sizeof(*ret->ids));
}

void stack_sites(const Tables *tables, uint32_t stack, Backtrace *ret) {
    stack_frames(tables, stack, ret);
    for (uint32_t i = 0; i < ret->depth; i++)
        ret->ids[i] = tables_site(tables, tables_frame(tables, ret->ids[i])->function)->id;
}

void sample_sites(const Tables *tables, const Event *sample, Backtrace *ret) {
    if (sample->value.type < VALUE_STRING)
        return stack_sites(tables, sample_stack(sample), ret);

    /* Each varint has one byte without the top bit. */
    const uint8_t *at = (const uint8_t *)sample->value.bytes, *end = at + sample->value.size;
    uint32_t n_left = 0;
    for (const uint8_t *byte = at; byte < end; byte++)
        n_left += *byte < 0x80;

    ret->depth = 0;
    ret->is_cut = n_left > STACK_MAX_DEPTH;
    for (uint64_t site; varint_get(&at, end, &site); n_left--)
        if (n_left <= STACK_MAX_DEPTH)
            ret->ids[ret->depth++] = tables_site(tables, MIN(site, UINT32_MAX))->id;
}
