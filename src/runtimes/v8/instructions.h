// What we recognise of the instructions that V8 emits, on x86-64 and aarch64.
#pragma once

#include "runtimes/memory.h"
#include "unwind/machine.h"

// Whether this return address is the one at which the interpreter calls a bytecode's handler.
bool v8_returns_from_handler(const struct arch *arch, struct remote_memory *memory, u64 address);

// For compiled code that begins at `start`: -1 if it has a frame when it is about to execute `pc`.
// Otherwise, how many words it has pushed.
int v8_words_without_frame(const struct arch *arch, struct remote_memory *memory, u64 start,
                           u64 pc);

u64 v8_root_register(const struct machine *machine);

// Where handlers keep their BytecodeArray and the offset in it; 0 for what is not known.
void v8_interpreter_registers(const struct machine *machine, u64 *bytecode, u64 *offset);
