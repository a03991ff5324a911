#include "runtimes/hotspot/hotspot.h"

#include "arch/decoder.h"
#include "base/clock.h"
#include "runtimes/hotspot/interpreter.h"
#include "runtimes/hotspot/step.h"

#include <stdio.h>

enum {
    KEPT_BYTES_MAX = 32 * MIB // of one VM's code and methods; beyond it they are read anew
};

// ---- Attaching

static struct hotspot *create(struct runtime_process *process)
{
    struct hotspot vm = {process, &process->memory};
    return process->state = xmemdup(&vm, sizeof vm);
}

static u64 find_symbol(void *process, const char *name)
{
    return runtime_symbol(process, name);
}

static void read_version(struct hotspot *vm)
{
    char *version = vm->process->version;
    size_t size = sizeof vm->process->version;
    u64 release = hotspot_fetch(&vm->layout, vm->memory, 0, HS_THE_RELEASE);
    size_t length = remote_read_some(vm->memory, release, version, size - 1);
    version[length] = '\0';
    version[strspn(version, "0123456789.")] = '\0';
    // Until then the VM had numbers of its own, of which the last was 25.
    if (!hotspot_has(&vm->layout, HS_THE_CODE_HEAPS))
        snprintf(version, size, "8 or older");
}

// A VM has started once it has an interpreter. Its tables may have been read before they were full.
static enum attach_result attach(struct runtime_process *process)
{
    struct hotspot *vm = process->state ?: create(process);
    struct hotspot_layout *layout = &vm->layout;
    if (!layout->of[HS_THE_INTERPRETER]) {
        if (!runtime_symbol(process, "gHotSpotVMStructs"))
            return ATTACH_UNSUPPORTED; // OpenJ9's library has the same name
        hotspot_layout_read(layout, vm->memory, find_symbol, process);
    }
    if (!hotspot_fetch(layout, vm->memory, 0, HS_THE_INTERPRETER))
        return ATTACH_LATER;
    if (!hotspot_layout_is_complete(layout))
        hotspot_layout_read(layout, vm->memory, find_symbol, process);
    read_version(vm);
    if (hotspot_layout_is_complete(layout) && hotspot_find_code(vm)) {
        hotspot_begin_sample(vm, clock_now());
        return ATTACHED;
    }
    return hotspot_check_gone(vm) ? ATTACH_LATER : ATTACH_UNSUPPORTED;
}

static void share_layout(struct runtime_process *child, const struct runtime_process *parent)
{
    create(child)->layout = ((const struct hotspot *)parent->state)->layout;
}

static void forget_code(struct hotspot *vm)
{
    hotspot_forget_blobs(vm);
    hotspot_forget_methods(vm);
    vm->kept_bytes = 0;
}

static void detach(struct runtime_process *process)
{
    struct hotspot *vm = take(process->state);
    forget_code(vm);
    vec_free(&vm->heaps);
    vec_free(&vm->transitions);
    decoders_deinit(&vm->decoders);
    free(vm);
}

// ---- Walking

static void begin(struct runtime_walk *walk)
{
    struct hotspot *vm = walk->process->state;
    if (unlikely(vm->kept_bytes > KEPT_BYTES_MAX))
        forget_code(vm);
    hotspot_begin_sample(vm, walk->was_found_waiting ? clock_now() : walk->sample->time);
    vm->has_java_frames = false;
}

static enum runtime_step step(struct runtime_walk *walk)
{
    struct hotspot *vm = walk->process->state;
    if (!hotspot_has_code_at(vm, walk->machine->pc))
        return STEP_NATIVE;
    vm->has_java_frames = true;
    return hotspot_step(vm, walk);
}

// By the start of the names that the VM gives its own threads.
static const char *role_of(const char *thread)
{
    static const char compiler[] = "[JIT compiler]", collector[] = "[garbage collector]";
    static const struct {
        const char *prefix, *role;
    } roles[] = {
        {"C1 Compiler", compiler},
        {"C2 Compiler", compiler},
        {"JVMCI", compiler},
        {"Sweeper thread", compiler},
        {"GC Thread#", collector},
        {"ParGC Thread#", collector},
        {"G1 ", collector},
        {"CMS ", collector},
        {"Shenandoah", collector},
        {"ZWorker", collector},
        {"ZDriver", collector},
        {"ZDirector", collector},
        {"ZUncommitter", collector},
        {"ZUnmapper", collector},
        {"ZStat", collector},
        {"XWorker", collector},
        {"XDriver", collector},
        {"XDirector", collector},
        {"RuntimeWorker#", collector},
        {"StringDedup", collector},
        {"VM Thread", "[VM operations]"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
        if (starts_with(thread, roles[i].prefix))
            return roles[i].role;
    return NULL;
}

// The role calls the outermost of the VM's own functions.
static void add_role(struct runtime_walk *walk)
{
    const struct hotspot *vm = walk->process->state;
    const char *role =
        vm->has_java_frames || !walk->thread_name ? NULL : role_of(walk->thread_name);
    for (size_t native = walk->natives.count; role && native--;)
        if (walk->natives.items[native].image == walk->process->image) {
            runtime_splice(
                walk, native,
                runtime_frame(walk->process, &(struct language_frame){LANGUAGE_JAVA, role}));
            return;
        }
}

static bool is_machinery(const char *file, bool is_runtime_file, const char *function)
{
    return is_runtime_file || streq(file, "libjli.so");
}

const struct runtime_reader hotspot_reader = {
    .name = "Java",
    .language = LANGUAGE_JAVA,
    .files = {"libjvm.so"},
    .lag_max = 20 * MILLISECOND,
    .attach = attach,
    .fork = share_layout,
    .detach = detach,
    .begin = begin,
    .step = step,
    .splice = add_role,
    .is_machinery = is_machinery,
};
