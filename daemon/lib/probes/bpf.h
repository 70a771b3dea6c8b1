/*
 * The bpf system call, and a notation for the few short programs that we load. Debian 12's libbpf and kernel
 * headers are older than the links that probes use, and the programs depend on the target, so no compiler is
 * involved.
 */
#pragma once

#include <linux/bpf.h>
#include <stddef.h>
#include <stdint.h>

// clang-format off
#define SET(to, number) { BPF_ALU64 | BPF_MOV, to, .imm = (int32_t)(number) }
#define SET_WIDE(to, number) { BPF_LD | BPF_DW, to, .imm = (int32_t)(number) }, { .imm = (int32_t)((uint64_t)(number) >> 32) }
#define MOVE(to, from) { BPF_ALU64 | BPF_MOV | BPF_X, to, from }
#define APPLY(operation, to, number) { BPF_ALU64 | (operation), to, .imm = (int32_t)(number) }
#define ADD(to, number) APPLY(BPF_ADD, to, number)
#define ADD_REGISTER(to, from) { BPF_ALU64 | BPF_ADD | BPF_X, to, from }
#define LOAD(to, base, offset) { BPF_LDX | BPF_MEM | BPF_DW, to, base, offset }
#define STORE(base, offset, from) { BPF_STX | BPF_MEM | BPF_DW, base, from, offset }
#define STORE_HALF(base, offset, from) { BPF_STX | BPF_MEM | BPF_W, base, from, offset }
#define MAP(to, fd) { BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, .imm = (fd) }, { 0 }
#define CALL(helper) { BPF_JMP | BPF_CALL, .imm = BPF_FUNC_##helper }
#define SKIP(n_skipped) { BPF_JMP | BPF_JA, .off = (n_skipped) }
#define SKIP_IF(test, left, number, n_skipped) { BPF_JMP | (test), left, .off = (int16_t)(n_skipped), .imm = (int32_t)(number) }
#define RETURN(number) SET(0, number), { BPF_JMP | BPF_EXIT }
/* Points a register at the one word of stack that the programs use. */
#define STACK(to) MOVE(to, 10), ADD(to, -8)
// clang-format on

/* Each returns -1 and sets errno on a failure. The last three return descriptors. */
int bpf_set_element(int map, uint32_t key, const void *value); /* A NULL value deletes the element. */
int bpf_call(enum bpf_cmd command, const void *request, size_t size);
int bpf_create_map(enum bpf_map_type type, uint32_t value_size, uint32_t n, uint32_t flags);
int bpf_load_program(enum bpf_prog_type type, uint32_t attach_type, const char *name,
                     const struct bpf_insn *code, size_t n);
/* Returns the id by which the kernel knows a program, or 0. */
uint32_t bpf_program_id(int program);
