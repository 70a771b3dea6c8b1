/*
 * This folder decodes the kernel's perf records into events, and reads no ELF. This file reads the arguments
 * of a probe's hit.
 */
#include "daemon/lib/perf/hit_values.h"

#define CUT_MARK "..."

bool hit_values_read(HitValues *ret, const Pb__KernelPlan *plan, const Pb__PerfEvent *event,
                     const PerfRecord *record) {
    *ret = (HitValues){ plan };
    size_t n_raw_words = 0;
    uint32_t point = event->point;
    /* The raw data's first word has its size in bytes, and then the point. */
    if (event->carries_point && record->n_words > 0) {
        n_raw_words = ((record->words[0] & UINT32_MAX) + 4 + 7) / 8;
        point = record->words[0] >> 32;
        ret->reads = record->words + 1;
        ret->n_read_words = n_raw_words - 1;
    }
    /* The next word tells the registers' ABI. */
    if ((!event->has_point && !event->carries_point) || point >= plan->n_points ||
        n_raw_words + 1 >= record->n_words)
        return false;
    ret->point = plan->points[point];
    ret->registers = record->words + n_raw_words + 1;
    ret->n_registers = record->n_words - n_raw_words - 1;
    return plan->stack_slot < ret->n_registers;
}

static bool has_failed(const HitValues *hit, uint32_t index) {
    return hit->reads[0] >> index & 1;
}

static bool get_text(const HitValues *hit, uint32_t index, GString **scratch, Value *ret) {
    const uint64_t *sizes = hit->reads + 1;
    uint64_t offset = 8 * (1 + (uint64_t)hit->point->n_reads), end = 8 * hit->n_read_words;
    for (uint32_t i = 0; i < index; i++)
        offset += hit->point->text_reads >> i & 1 && !has_failed(hit, i) ? MIN(sizes[i], end) : 0;
    if (offset > end || sizes[index] == 0 || sizes[index] > end - offset)
        return false;
    *ret = (Value){ VALUE_STRING, sizes[index] - 1, .bytes = (const char *)hit->reads + offset };
    if (sizes[index] == hit->plan->text_size) {
        *scratch = g_string_append(g_string_new_len(ret->bytes, ret->size), CUT_MARK);
        *ret = (Value){ VALUE_STRING, (*scratch)->len, .bytes = (*scratch)->str };
    }
    return true;
}

static Value number_of(uint64_t word, const Pb__ProbeValue *format) {
    unsigned n_unused = 64 - 8 * CLAMP(format->n_bytes, 1, 8);
    uint64_t bits = word << n_unused;
    switch (format->type) {
    case PB__PROBE_VALUE__TYPE__SIGNED:
        return (Value){ .type = VALUE_INT, .integer = (int64_t)bits >> n_unused };
    case PB__PROBE_VALUE__TYPE__BOOL:
        return (Value){ .type = VALUE_BOOL, .natural = bits != 0 };
    case PB__PROBE_VALUE__TYPE__UNSIGNED:
        return (Value){ .type = VALUE_UINT, .natural = bits >> n_unused };
    default:
        return (Value){ .type = VALUE_POINTER, .natural = bits >> n_unused };
    }
}

bool hit_values_get(const HitValues *hit, const Pb__ProbeValue *format, GString **scratch, Value *ret) {
    uint64_t word = format->constant;
    if (format->has_read) {
        uint32_t n_reads = hit->point->n_reads;
        if (format->read >= n_reads || n_reads > 32 || n_reads >= hit->n_read_words)
            return false;
        /* A text that could not be read shows as its address. */
        bool is_text = format->type == PB__PROBE_VALUE__TYPE__TEXT;
        if (is_text && !has_failed(hit, format->read))
            return get_text(hit, format->read, scratch, ret);
        if (!is_text && has_failed(hit, format->read))
            return false;
        word = hit->reads[1 + format->read];
    } else if (!format->has_constant) {
        if (format->slot >= hit->n_registers)
            return false;
        word = hit->registers[format->slot];
    }
    *ret = number_of(word, format);
    return true;
}
