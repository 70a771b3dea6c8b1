/*
 * An x86-64 function starts with "push %rbp; mov %rsp,%rbp", pushes more registers and makes room for its
 * variables. That gives the least distance between the two pointers, which is exact unless the function uses
 * alloca() or passes arguments on the stack. From there upwards, the frame pointer is the first slot that is
 * followed by a return address whose call could have led to this function. Starting above the variables keeps
 * stale addresses out of the search.
 */
#include "daemon/lib/symbols/frame_pointer.h"

#include "daemon/lib/base/io.h"

#define PROLOGUE_SIZE 64
#define MAX_CALL_SIZE 7

static bool read_code(const ObjectFile *file, uint64_t address, uint8_t *ret, size_t size) {
    return file->fd >= 0 && read_fully_at(file->fd, ret, size, address + file->offset_change);
}

static int32_t read_int32(const uint8_t *bytes) {
    int32_t number;
    memcpy(&number, bytes, sizeof(number));
    return number;
}

/* Counts the pushes by the rule, and looks for the first "sub $N,%rsp". */
static uint64_t least_frame_size(ObjectFile *file, uint64_t entry, uint64_t address) {
    const UnwindRule *rule = object_file_rule(file, address);
    uint64_t pushed = rule->n_saved > 2 ? 8 * (rule->n_saved - 2) : 0;
    uint8_t code[PROLOGUE_SIZE + 4];
    if (!read_code(file, entry, code, sizeof(code)))
        return pushed;
    for (size_t i = 0; i + 3 < MIN(PROLOGUE_SIZE, address - entry); i++) {
        if (memcmp(code + i, "\x48\x83\xec", 3) == 0 && code[i + 3] < 0x80)
            return pushed + code[i + 3];
        if (memcmp(code + i, "\x48\x81\xec", 3) == 0 && read_int32(code + i + 3) > 0)
            return pushed + read_int32(code + i + 3);
    }
    return pushed;
}

static bool is_plt_entry(const ObjectFile *file, uint64_t address) {
    uint8_t code[8];
    return read_code(file, address, code, sizeof(code)) && memmem(code, sizeof(code), "\xff\x25", 2);
}

/* A tail call hides the true callee, so any call will do at the exact distance. */
static bool may_have_called(const RawFrame *caller, const ObjectFile *file, uint64_t entry, bool is_exact) {
    if (caller->kind != RAW_NATIVE)
        return is_exact;
    uint64_t return_address = caller->address + 1;
    uint8_t code[MAX_CALL_SIZE];
    if (!read_code(caller->owner, return_address - sizeof(code), code, sizeof(code)))
        return false;
    if (code[2] == 0xe8) {
        uint64_t target = return_address + read_int32(code + 3);
        return is_exact || (caller->owner == file && target == entry) || is_plt_entry(caller->owner, target);
    }
    for (size_t i = 0; i + 1 < sizeof(code); i++)
        if (code[i] == 0xff && (code[i + 1] & 0x38) == 0x10) /* This is an indirect call. */
            return true;
    return false;
}

void frame_pointer_recover(AddressSpace *space, const RawFrame *frame, const StackCopy *stack,
                           Registers *registers) {
    ObjectFile *file = frame->owner;
    const CodeRange *function = code_ranges_find(file->functions, frame->address);
    GElf_Ehdr header;
    if (!function || !gelf_getehdr(file->elf, &header) || header.e_machine != EM_X86_64)
        return;
    uint64_t least = frame->sp + least_frame_size(file, function->start, frame->address);
    for (uint64_t slot = least, pc; stack_copy_read(stack, slot + 8, &pc); slot += 8) {
        RawFrame caller;
        if (address_space_find(space, pc - 1, &caller) &&
            may_have_called(&caller, file, function->start, slot == least)) {
            registers_set(registers, REGISTER_FP, slot);
            return;
        }
    }
}
