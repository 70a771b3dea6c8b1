/*
 * The program has a block for each probe that reads memory, and ends with the case of a probe that reads
 * none. A block builds the raw data (see ProbePoint in proto/kernel.proto) in a buffer that it takes from a
 * map under the thread's id. The stack is too small for text, and a buffer for each CPU would not do, as a
 * uprobe's program can be preempted.
 *
 * r6 is the context, r7 the buffer, r8 the size of its contents, and r9 the point.
 */
#include "daemon/lib/probes/probe_bpf.h"

#include <errno.h>

#include "daemon/lib/base/io.h"
#include "daemon/lib/probes/bpf.h"

#define ATTACH_UPROBE_MULTI 48
#define BUFFER_SIZE 8192
#define SPARE_BUFFERS 64 /* So many threads may be preempted inside the program at once. */

/* These are places in the buffer. The kernel puts the raw data's size before the point, which aligns the
 * words. */
#define AT_POINT 4
#define AT_FAILURES 8
#define AT_VALUES 16

#define EMIT(code, ...)                                                                                      \
    g_array_append_vals(code, (const struct bpf_insn[]){ __VA_ARGS__ }, COUNT(__VA_ARGS__))
#define COUNT(...) (sizeof((const struct bpf_insn[]){ __VA_ARGS__ }) / sizeof(struct bpf_insn))

struct ProbeBpf {
    int outputs, zeros, buffers;
    uint32_t text_size;
    bool has_links;
};

/* This is bpf_attr's link_create, with its member uprobe_multi. */
typedef struct LinkRequest {
    uint32_t program, target, attach_type, flags;
    uint64_t path, offsets, semaphore_offsets, cookies;
    uint32_t n, probe_flags, pid, unused;
} LinkRequest;

// clang-format off
/* Sends the r5 bytes at r4. */
#define OUTPUT(bpf) MOVE(1, 6), MAP(2, (bpf)->outputs), SET_WIDE(3, BPF_F_CURRENT_CPU), CALL(perf_event_output)
/* This takes three instructions. */
#define NOTE_FAILURE(index) LOAD(1, 7, AT_FAILURES), APPLY(BPF_OR, 1, 1 << (index)), STORE(7, AT_FAILURES, 1)

static void emit_read(GArray *code, const ProbeBpf *bpf, const ProbeRead *read, unsigned index) {
    const Operand *operand = &read->operand;
    int16_t slot = (int16_t)(AT_VALUES + 8 * index);
    EMIT(code, SET_WIDE(3, operand->offset));
    if (operand->base != NO_REGISTER)
        EMIT(code, LOAD(1, 6, register_offset(operand->base)), ADD_REGISTER(3, 1));
    if (operand->index != NO_REGISTER)
        EMIT(code, LOAD(1, 6, register_offset(operand->index)), APPLY(BPF_LSH, 1, operand->shift), ADD_REGISTER(3, 1));
    if (operand->is_memory)
        EMIT(code, MOVE(1, 7), ADD(1, slot), SET(2, operand->n_bytes), CALL(probe_read_user),
             SKIP_IF(BPF_JEQ, 0, 0, 3), NOTE_FAILURE(index), LOAD(3, 7, slot));
    else
        EMIT(code, STORE(7, slot, 3));
    /* The slot gets the text's size. Where the text cannot be read, the slot keeps the pointer. */
    if (read->is_text)
        EMIT(code, MOVE(1, 7), ADD_REGISTER(1, 8), SET(2, bpf->text_size), CALL(probe_read_user_str),
             SKIP_IF(BPF_JSLE, 0, 0, 4), SKIP_IF(BPF_JSGT, 0, bpf->text_size, 3),
             STORE(7, slot, 0), ADD_REGISTER(8, 0), SKIP(3), NOTE_FAILURE(index));
}

/* A block that gets no buffer is left for the next, so that the hit is reported without its reads. */
static void emit_block(GArray *code, const ProbeBpf *bpf, const Probe *probe) {
    guint exits[3];
    exits[0] = EMIT(code, SKIP_IF(BPF_JNE, 9, probe->point, 0))->len;
    exits[1] = EMIT(code, SET(1, 0), STORE(10, -8, 1), MAP(1, bpf->zeros), STACK(2), CALL(map_lookup_elem),
                    SKIP_IF(BPF_JEQ, 0, 0, 0))->len;
    exits[2] = EMIT(code, MOVE(7, 0), CALL(get_current_pid_tgid), STORE(10, -8, 0),
                    MAP(1, bpf->buffers), STACK(2), MOVE(3, 7), SET(4, BPF_ANY), CALL(map_update_elem),
                    MAP(1, bpf->buffers), STACK(2), CALL(map_lookup_elem), SKIP_IF(BPF_JEQ, 0, 0, 0))->len;
    EMIT(code, MOVE(7, 0), STORE_HALF(7, AT_POINT, 9), SET(8, AT_VALUES + 8 * probe->n_reads));
    for (unsigned i = 0; i < probe->n_reads; i++)
        emit_read(code, bpf, &probe->reads[i], i);
    EMIT(code, MOVE(4, 7), ADD(4, AT_POINT), MOVE(5, 8), ADD(5, -AT_POINT), OUTPUT(bpf),
         MAP(1, bpf->buffers), STACK(2), CALL(map_delete_elem), RETURN(0));
    for (size_t i = 0; i < G_N_ELEMENTS(exits); i++)
        g_array_index(code, struct bpf_insn, exits[i] - 1).off = (int16_t)(code->len - exits[i]);
}

int probe_bpf_load(const ProbeBpf *bpf, const Probe *probes, size_t n) {
    g_autoptr(GArray) code = g_array_new(false, false, sizeof(struct bpf_insn));
    if (bpf->has_links)
        EMIT(code, MOVE(6, 1), CALL(get_attach_cookie), MOVE(9, 0));
    else
        EMIT(code, MOVE(6, 1), SET(9, probes->point));
    for (size_t i = 0; i < n; i++)
        if (probes[i].n_reads > 0)
            emit_block(code, bpf, &probes[i]);
    EMIT(code, STORE(10, -8, 9), STACK(4), SET(5, sizeof(uint32_t)), OUTPUT(bpf), RETURN(0));
    return bpf_load_program(BPF_PROG_TYPE_KPROBE, bpf->has_links ? ATTACH_UPROBE_MULTI : 0, "traced_probe",
                            (const struct bpf_insn *)code->data, code->len);
}
// clang-format on

int probe_bpf_link(int program, const char *path, const Probe *probes, size_t n, pid_t pid) {
    g_autofree uint64_t *offsets = g_new(uint64_t, n), *semaphores = g_new(uint64_t, n),
                        *points = g_new(uint64_t, n);
    LinkRequest request = { program,
                            0,
                            ATTACH_UPROBE_MULTI,
                            0,
                            (uintptr_t)path,
                            (uintptr_t)offsets,
                            (uintptr_t)semaphores,
                            (uintptr_t)points,
                            .pid = pid };
    for (size_t i = 0; i < n; i++) {
        offsets[request.n] = probes[i].offset;
        semaphores[request.n] = probes[i].semaphore_offset;
        points[request.n] = probes[i].point;
        request.n += !probes[i].is_unfit;
    }
    return bpf_call(BPF_LINK_CREATE, &request, sizeof(request));
}

/* A folder cannot be probed, so this only shows how far the kernel gets. */
static int refusal_of_folder(int program, pid_t pid) {
    return probe_bpf_link(program, "/", &(Probe){ 0 }, 1, pid) < 0 ? errno : 0;
}

ProbeBpf *probe_bpf_new(uint32_t text_size) {
    uint32_t n_cpus = sysconf(_SC_NPROCESSORS_CONF);
    /* Without that flag the outputs would be emptied when tracedctl exits. */
    ProbeBpf *bpf = g_new(ProbeBpf, 1);
    *bpf = (ProbeBpf){
        bpf_create_map(BPF_MAP_TYPE_PERF_EVENT_ARRAY, sizeof(uint32_t), n_cpus, BPF_F_PRESERVE_ELEMS),
        bpf_create_map(BPF_MAP_TYPE_ARRAY, BUFFER_SIZE, 1, 0),
        bpf_create_map(BPF_MAP_TYPE_HASH, BUFFER_SIZE, n_cpus + SPARE_BUFFERS, 0), text_size, true
    };
    if (bpf->outputs < 0 || bpf->zeros < 0 || bpf->buffers < 0) {
        probe_bpf_free(bpf);
        return NULL;
    }
    /* The first kernels with these links bound them to one thread. The fix came with the check of the pid. */
    g_auto(Descriptor) program = probe_bpf_load(bpf, NULL, 0);
    bpf->has_links =
        program >= 0 && refusal_of_folder(program, 0) == EBADF && refusal_of_folder(program, -1) == EINVAL;
    return bpf;
}

void probe_bpf_free(ProbeBpf *bpf) {
    if (!bpf)
        return;
    const int maps[] = { bpf->outputs, bpf->zeros, bpf->buffers };
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++)
        if (maps[i] >= 0)
            close(maps[i]);
    g_free(bpf);
}

bool probe_bpf_has_links(const ProbeBpf *bpf) {
    return bpf && bpf->has_links;
}

int probe_bpf_outputs(const ProbeBpf *bpf) {
    return bpf->outputs;
}

bool probe_bpf_set_output(const ProbeBpf *bpf, uint32_t cpu, int event_fd) {
    return bpf_set_element(bpf->outputs, cpu, &event_fd) == 0;
}
