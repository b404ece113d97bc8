/* The plugin ABI of the warpld CUDA device linker. Generated from src/abi: do not edit. */

#ifndef WARPLD_H
#define WARPLD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

// Rises whenever the ABI grows. A host loads the plugins of its own and all earlier versions.
#define WARPLD_ABI_VERSION 3

// In place of an id: there is none, or it is not known yet.
#define WARPLD_NONE 4294967295

// In place of an offset: there is none, or it is not known yet.
#define WARPLD_NO_OFFSET 18446744073709551615ull

// The inputs are read.
#define WARPLD_STAGE_LOADED 0

// Each symbol has its definition.
#define WARPLD_STAGE_RESOLVED 1

// Dead code is known.
#define WARPLD_STAGE_PRUNED 2

// Instructions may be edited.
#define WARPLD_STAGE_CODE 3

// Each kernel's registers, barriers and stack are known.
#define WARPLD_STAGE_RESOURCES 4

// Everything has its offset.
#define WARPLD_STAGE_LAID_OUT 5

// Every relocated value is known to fit.
#define WARPLD_STAGE_RELOCATED 6

// The cubin is complete, but has not replaced the output file.
#define WARPLD_STAGE_FINAL 7

// The pass runs once.
#define WARPLD_SCOPE_LINK 0

// The pass runs once for each live function, on several threads. Only at the code stage.
#define WARPLD_SCOPE_FUNCTION 1

// A setting that has no value.
#define WARPLD_TYPE_UNSET 0

#define WARPLD_TYPE_BOOL 1

#define WARPLD_TYPE_INTEGER 2

#define WARPLD_TYPE_STRING 3

// A string that, in a pipeline file, is relative to that file.
#define WARPLD_TYPE_PATH 4

// Several paths: an array in a pipeline file, and joined by colons on the command line. A NUL ends each.
#define WARPLD_TYPE_PATHS 5

#define WARPLD_SEVERITY_INFO 0

#define WARPLD_SEVERITY_WARNING 1

// Fails the link once the pass returns.
#define WARPLD_SEVERITY_ERROR 2

// Shown only with `--notes`. This and the following are for a `Descriptor` only.
#define WARPLD_SEVERITY_NOTE 3

// A finding that depends on optimisation. Shown only with `--remarks`, and never promoted.
#define WARPLD_SEVERITY_REMARK 4

// `error*`: no output is written, but the pass's edits apply and all later steps run.
#define WARPLD_SEVERITY_DEFERRED_ERROR 5

// Ends the link once the pass returns, with the exit status of a fatal error.
#define WARPLD_SEVERITY_FATAL 6

#define WARPLD_LOG_ERROR 1

#define WARPLD_LOG_WARN 2

#define WARPLD_LOG_INFO 3

#define WARPLD_LOG_DEBUG 4

#define WARPLD_LOG_TRACE 5

#define WARPLD_SYMBOL_OTHER 0

#define WARPLD_SYMBOL_FUNCTION 1

#define WARPLD_SYMBOL_VARIABLE 2

// A texture, surface or sampler reference.
#define WARPLD_SYMBOL_IMAGE 3

#define WARPLD_SYMBOL_SECTION 4

#define WARPLD_SPACE_NONE 0

#define WARPLD_SPACE_GLOBAL 1

#define WARPLD_SPACE_SHARED 2

#define WARPLD_SPACE_CONSTANT 3

// This and the next are spaces of memory accesses, and not of variables.
#define WARPLD_SPACE_LOCAL 4

// The address tells whether it is global, shared or local.
#define WARPLD_SPACE_GENERIC 5

#define WARPLD_IS_DEFINED 1

#define WARPLD_IS_LOCAL 2

#define WARPLD_IS_WEAK 4

#define WARPLD_IS_KERNEL 8

#define WARPLD_IS_MANAGED 16

#define WARPLD_IS_ADDRESS_TAKEN 32

// Of a function, from the pruned stage on: it is in the output.
#define WARPLD_IS_LIVE 64

// Of a function: a pass has changed more than its control fields.
#define WARPLD_IS_EDITED 128

// Of a function: ptxas scheduled it for another chip of the family, so its control fields may be wrong for the target.
#define WARPLD_IS_FOR_ANOTHER_CHIP 256

// It comes from an input or a variable that a pass has added, such as a tool's runtime.
#define WARPLD_IS_ADDED 512

// It is part of a finished cubin, so it cannot be discarded, and only a global variable can be moved.
#define WARPLD_IS_FIXED 1024

// Of a function: the user has chosen others to rewrite, so edits to its code have no effect.
#define WARPLD_IS_LEFT_OUT 2048

// A flag of a pass: it has no meaning for a finished cubin, so the host does not run it on one.
#define WARPLD_PASS_NEEDS_LINK 1

// Of a symbol: a pass has discarded or folded it, so it is not in the output.
#define WARPLD_IS_DISCARDED 4096

// A flag of the link: its output is to be linked again.
#define WARPLD_LINK_IS_PARTIAL 1

// Unused code stays, as under `-g`.
#define WARPLD_LINK_KEEPS_ALL_CODE 2

// From sm_100 a cubin describes its program twice. This is the machine code, with its tables.
#define WARPLD_IMAGE_MACHINE_CODE 0

// What a driver makes the machine code anew from, for another GPU of the family.
#define WARPLD_IMAGE_MERCURY 1

#define WARPLD_SECTION_CODE 0

// A kernel's constant bank 0.
#define WARPLD_SECTION_PARAMETERS 1

// A function's literals and jump tables, in constant bank 2.
#define WARPLD_SECTION_POOL 2

#define WARPLD_SECTION_SHARED 3

#define WARPLD_SECTION_CONSTANT 4

#define WARPLD_SECTION_GLOBAL 5

// Debug information, or other bytes that are not loaded onto the GPU.
#define WARPLD_SECTION_UNLOADED 6

#define WARPLD_CALL_DIRECT 0

// A call through a pointer may go there.
#define WARPLD_CALL_INDIRECT 1

// No call: the function uses that address.
#define WARPLD_CALL_ADDRESS_USE 2

#define WARPLD_FORMAT_FLAG 1

#define WARPLD_FORMAT_BYTE 2

#define WARPLD_FORMAT_HALF 3

#define WARPLD_FORMAT_BYTES 4

// What is going to become of a symbol. It has no fate of its own, like a kernel's parameters or a section.
#define WARPLD_FATE_NONE 0

#define WARPLD_FATE_GOES 1

#define WARPLD_FATE_STAYS 2

// It stays because a pass has said so.
#define WARPLD_FATE_KEPT 3

// The stretches of memory in which variables have offsets. This is that of global variables with initial values.
#define WARPLD_AREA_DATA 0

// Global variables that start as zeros.
#define WARPLD_AREA_ZEROS 1

#define WARPLD_AREA_CONSTANT 2

// Two shared variables may overlap if no kernel reaches both.
#define WARPLD_AREA_SHARED 3

// These are the `EIATTR_` numbers.
#define WARPLD_ATTRIBUTE_IMAGE_SLOT 2

#define WARPLD_ATTRIBUTE_CTAIDZ_USED 4

#define WARPLD_ATTRIBUTE_IMAGE_OFFSET 6

#define WARPLD_ATTRIBUTE_IMAGE_SIZE 7

#define WARPLD_ATTRIBUTE_TEXTURE_NORMALIZED 8

#define WARPLD_ATTRIBUTE_SAMPLER_INIT 9

#define WARPLD_ATTRIBUTE_PARAM_CBANK 10

#define WARPLD_ATTRIBUTE_EXTERNS 15

#define WARPLD_ATTRIBUTE_FRAME_SIZE 17

#define WARPLD_ATTRIBUTE_MIN_STACK_SIZE 18

#define WARPLD_ATTRIBUTE_SAMPLER_FORCE_UNNORMALIZED 19

#define WARPLD_ATTRIBUTE_BINDLESS_IMAGE_OFFSETS 20

#define WARPLD_ATTRIBUTE_BINDLESS_TEXTURE_BANK 21

#define WARPLD_ATTRIBUTE_BINDLESS_SURFACE_BANK 22

#define WARPLD_ATTRIBUTE_KPARAM_INFO 23

#define WARPLD_ATTRIBUTE_MAXREG_COUNT 27

#define WARPLD_ATTRIBUTE_EXIT_INSTR_OFFSETS 28

#define WARPLD_ATTRIBUTE_CRS_STACK_SIZE 30

#define WARPLD_ATTRIBUTE_EXPLICIT_CACHING 33

#define WARPLD_ATTRIBUTE_MAX_STACK_SIZE 35

#define WARPLD_ATTRIBUTE_LOAD_CACHE_REQUEST 38

#define WARPLD_ATTRIBUTE_COOP_GROUP_INSTR_OFFSETS 40

#define WARPLD_ATTRIBUTE_ATOM16_EMUL_INSTR_REG_MAP 46

#define WARPLD_ATTRIBUTE_REGCOUNT 47

#define WARPLD_ATTRIBUTE_INDIRECT_BRANCH_TARGETS 52

#define WARPLD_ATTRIBUTE_NUM_MBARRIERS 56

#define WARPLD_ATTRIBUTE_MBARRIER_INSTR_OFFSETS 57

#define WARPLD_ATTRIBUTE_SAM_REGION_STACK_SIZE 59

#define WARPLD_ATTRIBUTE_RESERVED_SMEM_USED 65

#define WARPLD_ATTRIBUTE_VRC_CTA_INIT_COUNT 74

#define WARPLD_ATTRIBUTE_NUM_BARRIERS 76

#define WARPLD_ATTRIBUTE_AT_ENTRY_FRAGMENTS 79

#define WARPLD_ATTRIBUTE_SPARSE_MMA_MASK 80

#define WARPLD_ATTRIBUTE_TCGEN05_1CTA_USED 81

#define WARPLD_ATTRIBUTE_TCGEN05_2CTA_USED 82

#define WARPLD_ATTRIBUTE_REG_RECONFIG 84

#define WARPLD_ATTRIBUTE_ANNOTATIONS 85

#define WARPLD_ATTRIBUTE_STACK_CANARY_TRAP_OFFSETS 87

#define WARPLD_ATTRIBUTE_SANITIZE 92

#define WARPLD_ATTRIBUTE_MERCURY_ISA_VERSION 95

#define WARPLD_ATTRIBUTE_CLUSTER_LAUNCH_CONTROL_USED 98

#define WARPLD_ATTRIBUTE_LANGUAGE 102

#define WARPLD_ATTRIBUTE_GRID_ATTRIBUTES 104

#define WARPLD_ATTRIBUTE_NVSAL_SW_WAR 107

#define WARPLD_ATTRIBUTE_INSTR_OFFSETS 108

#define WARPLD_ATTRIBUTE_PREEXIT_USED 109

// These are the `R_CUDA_` numbers. Digits in a name give the width of the field and its first bit.
#define WARPLD_RELOCATION_DATA32 1

#define WARPLD_RELOCATION_DATA64 2

#define WARPLD_RELOCATION_G32 3

#define WARPLD_RELOCATION_G64 4

#define WARPLD_RELOCATION_TEX_HEADER_INDEX 6

#define WARPLD_RELOCATION_SAMP_HEADER_INDEX 7

#define WARPLD_RELOCATION_SURF_HW_DESC 8

#define WARPLD_RELOCATION_SURF_HW_SW_DESC 9

#define WARPLD_RELOCATION_FUNC_DESC_32 34

#define WARPLD_RELOCATION_FUNC_DESC_64 35

#define WARPLD_RELOCATION_SURF_HEADER_INDEX 52

#define WARPLD_RELOCATION_ABS32_32 55

#define WARPLD_RELOCATION_ABS32_LO_32 56

#define WARPLD_RELOCATION_ABS32_HI_32 57

#define WARPLD_RELOCATION_ABS47_34 58

#define WARPLD_RELOCATION_ABS16_32 59

#define WARPLD_RELOCATION_ABS24_32 60

#define WARPLD_RELOCATION_FUNC_DESC32_32 61

#define WARPLD_RELOCATION_FUNC_DESC32_LO_32 62

#define WARPLD_RELOCATION_FUNC_DESC32_HI_32 63

#define WARPLD_RELOCATION_CONST_FIELD19_40 64

#define WARPLD_RELOCATION_BINDLESSOFF14_40 65

#define WARPLD_RELOCATION_CONST_FIELD21_38 66

#define WARPLD_RELOCATION_YIELD_OPCODE9_0 68

#define WARPLD_RELOCATION_YIELD_CLEAR_PRED4_87 69

#define WARPLD_RELOCATION_DATA32_LO 70

#define WARPLD_RELOCATION_DATA32_HI 71

#define WARPLD_RELOCATION_UNUSED_CLEAR32 72

#define WARPLD_RELOCATION_UNUSED_CLEAR64 73

#define WARPLD_RELOCATION_ABS24_40 74

#define WARPLD_RELOCATION_ABS55_16_34 75

// The first of eight types that each write one byte of an address, for packed data.
#define WARPLD_RELOCATION_DATA8_0 76

#define WARPLD_RELOCATION_G8_0 84

#define WARPLD_RELOCATION_FUNC_DESC_8_0 92

#define WARPLD_RELOCATION_ABS20_44 100

#define WARPLD_RELOCATION_SAMP_HEADER_INDEX_0 101

#define WARPLD_RELOCATION_UNIFIED 102

#define WARPLD_RELOCATION_UNIFIED_32 103

#define WARPLD_RELOCATION_UNIFIED_8_0 104

#define WARPLD_RELOCATION_UNIFIED32_LO_32 112

#define WARPLD_RELOCATION_UNIFIED32_HI_32 113

#define WARPLD_RELOCATION_ABS56_16_34 114

#define WARPLD_RELOCATION_CONST_FIELD22_37 115

// The relocations for the halves of an address, in an instruction with a 32-bit immediate.
#define WARPLD_RELOCATION_LOW 56

#define WARPLD_RELOCATION_HIGH 57

#define WARPLD_FILE_GENERAL 0

#define WARPLD_FILE_UNIFORM 1

#define WARPLD_FILE_PREDICATE 2

#define WARPLD_FILE_UNIFORM_PREDICATE 3

// Convergence barriers.
#define WARPLD_FILE_BARRIER 4

// Of an unknown instruction, or of none of the kinds below.
#define WARPLD_CLASS_OTHER 0

// Integer and logic operations, comparisons and moves.
#define WARPLD_CLASS_INTEGER 1

// Multiplication and addition of 32-bit numbers.
#define WARPLD_CLASS_MULTIPLY 2

#define WARPLD_CLASS_HALF 3

#define WARPLD_CLASS_DOUBLE 4

// Special functions, conversions and bit counts.
#define WARPLD_CLASS_TRANSCENDENTAL 5

#define WARPLD_CLASS_TENSOR 6

#define WARPLD_CLASS_UNIFORM 7

// Shared memory, and exchanges within a warp.
#define WARPLD_CLASS_SHARED 8

// Global, local and generic memory.
#define WARPLD_CLASS_MEMORY 9

#define WARPLD_CLASS_CONSTANT 10

#define WARPLD_CLASS_TEXTURE 11

#define WARPLD_CLASS_ASYNCHRONOUS 12

// Special registers.
#define WARPLD_CLASS_SPECIAL 13

#define WARPLD_CLASS_SYNCHRONISATION 14

#define WARPLD_CLASS_BRANCH 15

// It stands for others, which the pass `expand` puts in its place.
#define WARPLD_CLASS_PSEUDO 16

// In place of a scoreboard: there is none. The hardware has those from 0 to 5.
#define WARPLD_NO_SCOREBOARD 7

// Without this the model does not cover the instruction, and only `TIMING_TAKES_WAITS` means anything.
#define WARPLD_TIMING_IS_COVERED 1

// It is one of tcgen05. The flags alone do not say enough about it: a scheduler must also follow `Order`.
#define WARPLD_TIMING_IS_UNCONFIRMED 2

// Which parts of the control field it may use.
#define WARPLD_TIMING_TAKES_WRITE_SCOREBOARD 4

#define WARPLD_TIMING_TAKES_READ_SCOREBOARD 8

#define WARPLD_TIMING_TAKES_WAITS 16

// Its stall must be 0.
#define WARPLD_TIMING_DRAINS 32

// It is a fence: what follows must wait for its write scoreboard, or else its read scoreboard.
#define WARPLD_TIMING_IS_AWAITED 64

// A scheduler should leave nothing in flight when it issues.
#define WARPLD_TIMING_IS_BOUNDARY 128

// It calls another function or returns to one, so anything in flight is a hazard.
#define WARPLD_TIMING_LEAVES 256

// It may be a load that acquires, so it must be done before the next instruction with `TIMING_ENDS_ACQUIRE`.
#define WARPLD_TIMING_MAY_ACQUIRE 512

#define WARPLD_TIMING_ENDS_ACQUIRE 1024

// It is a branch, a barrier or a fence. The distances from its issuing are kept for more than speed.
#define WARPLD_TIMING_SYNCHRONISES 2048

// Its guard is negated.
#define WARPLD_TIMING_GUARD_IS_NEGATED 4096

// After it, the earlier operations of its source queue have read their sources.
#define WARPLD_TIMING_ENDS_READS 8192

// It may depend on operations that share no register with it. Only those that `ORDER_PASS` allows stay in flight.
#define WARPLD_TIMING_ORDERS_OTHERS 16384

// It is a product of a warpgroup, which uses its general registers until its batch has been waited for.
#define WARPLD_TIMING_IS_BATCHED 32768

// It is the last product of its batch.
#define WARPLD_TIMING_ENDS_BATCH 65536

// It waits until at most `Timing::limit` batches remain.
#define WARPLD_TIMING_AWAITS_BATCHES 131072

// The ways to do without a wait for an earlier operation. In an `Order` each is shifted left by a `SIDE_` code.
// The later operation overwrites the register, in the same block.
#define WARPLD_ORDER_OVERWRITE 1

// A wait for the later operation, which is in the same block, stands for the earlier one.
#define WARPLD_ORDER_COVER 16

// The earlier operation stays in flight while the later one issues.
#define WARPLD_ORDER_PASS 256

// The later operation uses the register under the opposite guard, in the same block.
#define WARPLD_ORDER_EXCLUDE 4096

// What the earlier operation still does: it writes its results, or reads one kind of source.
#define WARPLD_SIDE_RESULT 0

#define WARPLD_SIDE_SOURCE 1

#define WARPLD_SIDE_UNIFORM 2

#define WARPLD_SIDE_PREDICATE 3

#define WARPLD_ACCESS_WRITES 1

// It happens at a time that only a scoreboard tells.
#define WARPLD_ACCESS_IS_LATE 2

// ptxas guards it only at times, so a scheduler should guard it, and a checker cannot insist.
#define WARPLD_ACCESS_IS_DOUBTFUL 4

// In place of a register in a `Timing`: there is none.
#define WARPLD_NO_REGISTER 65535

#define WARPLD_FLOW_NEXT 0

#define WARPLD_FLOW_JUMP 1

// An unknown instruction counts as this.
#define WARPLD_FLOW_INDIRECT_JUMP 2

#define WARPLD_FLOW_CALL 3

#define WARPLD_FLOW_RETURN 4

#define WARPLD_FLOW_EXIT 5

// Without this an instruction has no mnemonic, and reads and writes every register.
#define WARPLD_INSTRUCTION_IS_KNOWN 1

// The next instruction can run after it.
#define WARPLD_INSTRUCTION_FALLS_THROUGH 2

#define WARPLD_OPERAND_REGISTER 0

#define WARPLD_OPERAND_INTEGER 1

// A distance in bytes from the instruction.
#define WARPLD_OPERAND_TARGET 2

// The bits of a floating-point number.
#define WARPLD_OPERAND_FLOAT 3

// A word, such as `SR_TID.X`, or the `c` and `desc` before a bracket.
#define WARPLD_OPERAND_NAME 4

// It has `-`, `~` or `!`.
#define WARPLD_OPERAND_IS_NEGATED 1

#define WARPLD_OPERAND_IS_ABSOLUTE 2

// It is `RZ`, `URZ`, `PT` or `UPT`.
#define WARPLD_OPERAND_IS_CONSTANT 4

// It stands in square brackets.
#define WARPLD_OPERAND_IS_IN_ADDRESS 8

// It is the predicate before the mnemonic.
#define WARPLD_OPERAND_IS_GUARD 16

// Inserted code runs whenever the instruction is about to: branches to it land there.
#define WARPLD_PLACE_BEFORE 0

// It runs when execution goes on from the instruction to the next, and when a call returns.
#define WARPLD_PLACE_AFTER 1

// It runs once when the function is called. The index must be 0.
#define WARPLD_PLACE_ENTRY 2

// An atomic access has all three.
#define WARPLD_MEMORY_READS 1

#define WARPLD_MEMORY_WRITES 2

#define WARPLD_MEMORY_IS_ATOMIC 4

// Further operands can make it smaller, or leave it out.
#define WARPLD_MEMORY_MAY_BE_LESS 8

// `ARGUMENT_ADDRESS` can pass its address. That of a constant or of a tensor cannot be passed.
#define WARPLD_MEMORY_HAS_ADDRESS 16

// A 32-bit constant, such as a number for the site.
#define WARPLD_ARGUMENT_WORD 0

// A 64-bit constant.
#define WARPLD_ARGUMENT_LONG 1

// The register `value` of `file`. A predicate gives 0 or 1.
#define WARPLD_ARGUMENT_REGISTER 2

// That register and the next, as 64 bits.
#define WARPLD_ARGUMENT_PAIR 3

// 1 if the instruction runs, and 0 if its guard is false.
#define WARPLD_ARGUMENT_GUARD 4

// The address of the instruction's memory access `value`, as 64 bits. A shared or local one is that of its own space.
#define WARPLD_ARGUMENT_ADDRESS 5

// One instruction writes a register that the other reads or writes.
#define WARPLD_DEPENDENCE_REGISTER 0

// They may touch the same memory, or one is atomic or volatile.
#define WARPLD_DEPENDENCE_MEMORY 1

// One is a barrier, a fence or a wait.
#define WARPLD_DEPENDENCE_BARRIER 2

// One is a branch or has to do with convergence, or they are in different blocks.
#define WARPLD_DEPENDENCE_CONTROL_FLOW 3

// The host does not know all effects of one of them, or all that describes the function.
#define WARPLD_DEPENDENCE_UNKNOWN 4

// Borrowed bytes, with no NUL at the end. What the host hands out is valid until the pass returns.
typedef struct WarpldBytes {
  const uint8_t *data;
  size_t size;
} WarpldBytes;

// Returns the host's table for a service, or null if it has none of that name and version.
typedef const void *(*WarpldGetInterface)(struct WarpldBytes name, uint32_t version);

// `count` rows, `stride` bytes apart. Rows grow, so never step by the size of the struct.
typedef struct WarpldArray {
  const void *data;
  size_t count;
  size_t stride;
} WarpldArray;

// What a plugin's one exported function returns. It must stay valid while the plugin is loaded.
typedef struct WarpldPlugin {
  // The size of this struct.
  uint32_t size;
  // The `ABI_VERSION` that the plugin was built with.
  uint32_t abi_version;
  // Of `Pass`.
  struct WarpldArray passes;
  // The Rust SDK's description of these structs. Null in other languages.
  const void *layout;
} WarpldPlugin;

// One run of a pass. Every service takes the very pointer that the pass was given. This struct
// does not grow: new facts about a run come from the services.
typedef struct WarpldContext {
  uint32_t stage;
  // The function that a function-scope pass is to work on.
  uint32_t function;
} WarpldContext;

// Describes a pass. Fields that it does not need are zero.
typedef struct WarpldPass {
  // Letters, digits, `-` and `_`.
  struct WarpldBytes name;
  struct WarpldBytes summary;
  // Returns 0 on success. It must not unwind.
  int32_t (*run)(const struct WarpldContext *context);
  // Where it runs unless the pipeline puts it elsewhere.
  uint32_t stage;
  // Bit N allows stage N as well.
  uint32_t other_stages;
  uint32_t scope;
  // Of `Setting`.
  struct WarpldArray options;
  // Of `Setting`. Knobs are shared by all passes that name them.
  struct WarpldArray knobs;
  // Of `Fact`: those that an earlier pass must provide.
  struct WarpldArray required;
  struct WarpldArray provided;
  // Of `Fact`: those that no longer hold after this pass.
  struct WarpldArray invalidated;
  // Of `Descriptor`: the kinds of message that it can emit.
  struct WarpldArray descriptors;
  // Of `Fact`: those that it reads if an earlier pass has provided them.
  struct WarpldArray consulted;
  // Of `Fact`: it provides these too, but a function's value is dropped when an edit changes more than its
  // control fields.
  struct WarpldArray assumed;
  // Bit N makes it run again at stage N, before the other passes there, if that is later than its place.
  uint32_t repeats;
  // `PASS_` flags.
  uint32_t flags;
} WarpldPass;

// Describes an option or a knob.
typedef struct WarpldSetting {
  struct WarpldBytes name;
  struct WarpldBytes help;
  // A `TYPE_` code.
  uint32_t kind;
  // As it would be typed on the command line. If empty, the setting may be unset.
  struct WarpldBytes fallback;
} WarpldSetting;

// One relocatable cubin.
typedef struct WarpldModule {
  // As messages name it: `a.o` or `libx.a:a.o`.
  struct WarpldBytes name;
  // The number of its PTX target.
  uint32_t virtual_arch;
  // 130 for CUDA 13.0.
  uint32_t toolkit;
  // Its functions have the ids from `first_function` on.
  uint32_t first_function;
  uint32_t function_count;
} WarpldModule;

// One module's definition or declaration of a name.
typedef struct WarpldSymbol {
  struct WarpldBytes name;
  // Of a function, where known: its result and parameters, such as `#ili`.
  struct WarpldBytes prototype;
  uint32_t module;
  // A `SYMBOL_` code.
  uint32_t kind;
  // A `SPACE_` code.
  uint32_t space;
  // `IS_` bits.
  uint32_t flags;
  uint32_t section;
  uint32_t function;
  // From the resolved stage on, the symbol that stands for this name.
  uint32_t definition;
  // Its offset in its section. For a shared or common variable, its alignment.
  uint64_t value;
  uint64_t size;
  // From the laid-out stage on, its offset in its output section or in shared memory.
  uint64_t offset;
} WarpldSymbol;

// An input section.
typedef struct WarpldSection {
  // Only an unloaded section has one.
  struct WarpldBytes name;
  // Before relocation. Empty if the section is zero-filled.
  struct WarpldBytes contents;
  uint32_t module;
  // A `SECTION_` code.
  uint32_t kind;
  // The function that it belongs to.
  uint32_t function;
  uint64_t size;
  uint64_t align;
  // From the laid-out stage on, its offset in its output section.
  uint64_t offset;
} WarpldSection;

// One definition of a function or kernel.
typedef struct WarpldFunction {
  struct WarpldBytes name;
  uint32_t symbol;
  // The section of its code.
  uint32_t section;
  // `IS_` bits.
  uint32_t flags;
  // Its own needs, without those of its callees.
  uint32_t registers;
  uint32_t frame_size;
  // The part of `frame_size` that passes have reserved. It lies below the stack pointer, and the next reservation
  // starts below it.
  uint32_t reserved_stack;
} WarpldFunction;

typedef struct WarpldRelocation {
  uint64_t offset;
  // Zero if the field itself holds the addend.
  int64_t addend;
  // A `RELOCATION_` number.
  uint32_t kind;
  uint32_t symbol;
  // 1 if `addend` counts, and 0 if the field holds the addend.
  uint32_t has_addend;
} WarpldRelocation;

// A record of a function's `.nv.info` section.
typedef struct WarpldAttribute {
  // An `ATTRIBUTE_` number.
  uint32_t attribute;
  // A `FORMAT_` code.
  uint32_t format;
  // The value, in the byte and half formats.
  uint32_t number;
  // The value, in the bytes format.
  struct WarpldBytes payload;
} WarpldAttribute;

// An edge of the call graph.
typedef struct WarpldCall {
  // A `CALL_` code.
  uint32_t kind;
  // From the resolved stage on, the definition.
  uint32_t symbol;
} WarpldCall;

// What a live kernel needs, with all that it can call.
typedef struct WarpldKernel {
  uint32_t function;
  uint32_t registers;
  uint32_t barriers;
  // `NONE` if recursion makes it unknown.
  uint32_t stack;
  // From the laid-out stage on, its static shared memory without the system's reserved bytes.
  uint64_t shared;
} WarpldKernel;

// A shared variable that gets an offset.
typedef struct WarpldSharedVariable {
  uint32_t symbol;
  uint64_t size;
  uint64_t align;
  // Where it goes unless this or a later pass moves it.
  uint64_t offset;
} WarpldSharedVariable;

// A section of code, data or debug information in the output.
typedef struct WarpldOutputSection {
  struct WarpldBytes name;
  // A `SECTION_` code.
  uint32_t kind;
  uint32_t function;
  uint64_t size;
  uint64_t align;
} WarpldOutputSection;

// The service "model", version 1. An id is a row's place in its array, and is the same at every
// stage. Asking with a bad id, or too early, gives nothing and fails the pass.
typedef struct WarpldModel {
  uint32_t size;
  // The target, such as `sm_90a`.
  struct WarpldBytes (*arch)(const struct WarpldContext *context);
  // Of `Module`.
  struct WarpldArray (*modules)(const struct WarpldContext *context);
  // Of `Symbol`.
  struct WarpldArray (*symbols)(const struct WarpldContext *context);
  // Of `Section`.
  struct WarpldArray (*sections)(const struct WarpldContext *context);
  // Of `Function`.
  struct WarpldArray (*functions)(const struct WarpldContext *context);
  // The definition of a global name, else its first mention, else `NONE`.
  uint32_t (*find_symbol)(const struct WarpldContext *context, struct WarpldBytes name);
  // Of `Relocation`.
  struct WarpldArray (*relocations)(const struct WarpldContext *context, uint32_t section);
  // Of `Attribute`.
  struct WarpldArray (*attributes)(const struct WarpldContext *context, uint32_t function);
  // Of `Call`. Indirect calls are listed from the resolved stage on.
  struct WarpldArray (*calls)(const struct WarpldContext *context, uint32_t function);
  // Of `Word`.
  struct WarpldArray (*words)(const struct WarpldContext *context, uint32_t function);
  // Of `Kernel`, from the resources stage on.
  struct WarpldArray (*kernels)(const struct WarpldContext *context);
  // Of `SharedVariable`, from the resources stage on.
  struct WarpldArray (*shared_variables)(const struct WarpldContext *context);
  // Of `uint32_t`: the places in `kernels` of those that reach a row of `shared_variables`.
  struct WarpldArray (*shared_users)(const struct WarpldContext *context, uint32_t row);
  // Of `OutputSection`, from the laid-out stage on.
  struct WarpldArray (*output_sections)(const struct WarpldContext *context);
  // The cubin, at the final stage.
  struct WarpldBytes (*image)(const struct WarpldContext *context);
  // `LINK_` bits.
  uint32_t (*flags)(const struct WarpldContext *context);
  // From the resolved stage on. Of `uint32_t`: the variables and functions, other than kernels, that host code or the
  // driver may look up by name.
  struct WarpldArray (*looked_up)(const struct WarpldContext *context);
  // Why those are all global and constant variables, or nothing if the link knows which ones host code names.
  struct WarpldBytes (*why_all_looked_up)(const struct WarpldContext *context);
  // A section's contents in an `IMAGE_`. Empty if the output is not going to have it there.
  struct WarpldBytes (*contents_in)(const struct WarpldContext *context, uint32_t section, uint32_t image);
  // Of `Relocation`: those of these contents.
  struct WarpldArray (*relocations_in)(const struct WarpldContext *context, uint32_t section, uint32_t image);
} WarpldModel;

// One instruction. Bit 0 is the lowest of `low`.
typedef struct WarpldWord {
  uint64_t low;
  uint64_t high;
} WarpldWord;

// The service "edits", version 1. The host copies each edit. When the pass returns, it checks the
// whole batch and applies it, or fails the link. Until then the model does not change.
typedef struct WarpldEdits {
  uint32_t size;
  // At the loaded stage: links one more file. It is not registered with the host program.
  void (*add_input)(const struct WarpldContext *context, struct WarpldBytes path);
  // At the loaded stage: defines a global or constant variable. Zeros follow `contents`.
  void (*add_data)(const struct WarpldContext *context,
                   struct WarpldBytes name,
                   uint32_t space,
                   uint64_t size,
                   uint64_t align,
                   struct WarpldBytes contents);
  // Up to the resources stage: adds a section that is not loaded, or extends one.
  void (*add_section)(const struct WarpldContext *context,
                      struct WarpldBytes name,
                      struct WarpldBytes contents);
  // Up to the resolved stage: keeps a function and all that it reaches.
  void (*add_root)(const struct WarpldContext *context, uint32_t symbol);
  // At the resolved stage: sends the uses of `from` to `to`, except in `from` itself and in the
  // functions `exempt`, an array of `uint32_t`. A wrapper exempts itself to call the original.
  void (*redirect)(const struct WarpldContext *context, uint32_t from, uint32_t to, struct WarpldArray exempt);
  // Up to the code stage: sets a function's attribute, which must be one that names no symbol.
  void (*set_attribute)(const struct WarpldContext *context,
                        uint32_t function,
                        uint32_t attribute,
                        uint32_t format,
                        uint32_t number,
                        struct WarpldBytes payload);
  // From the pruned to the resources stage: puts these live functions first in the output.
  void (*order_functions)(const struct WarpldContext *context, struct WarpldArray functions);
  // At the resources stage: moves a shared variable. No two that one kernel reaches may overlap.
  void (*set_shared_offset)(const struct WarpldContext *context, uint32_t symbol, uint64_t offset);
  // At the code stage: replaces an instruction, under the rules of `insert`. Of a relocated one, only the control
  // bits may change.
  void (*replace_word)(const struct WarpldContext *context,
                       uint32_t function,
                       uint32_t index,
                       struct WarpldWord word);
  // At the code stage: inserts an array of `NewInstruction` at a `PLACE_` of an instruction. All indices in a
  // pass are those from before it.
  void (*insert)(const struct WarpldContext *context,
                 uint32_t function,
                 uint32_t index,
                 uint32_t place,
                 struct WarpldArray instructions);
  // At the code stage: removes an instruction. Its neighbours or a `NOP` take over its stall and its waits.
  void (*remove)(const struct WarpldContext *context, uint32_t function, uint32_t index);
  // At the code stage: gives a function new control fields, as an array of `Control` with one for each instruction.
  void (*set_controls)(const struct WarpldContext *context, uint32_t function, struct WarpldArray controls);
  // At the code stage: lets a function use so many more bytes of stack, below its frame.
  void (*reserve_stack)(const struct WarpldContext *context, uint32_t function, uint32_t size);
  // From the resolved to the resources stage: gives new contents, of any size, to a global variable that `add_data`
  // made with contents. `pointers` is an array of `Pointer`.
  void (*set_data)(const struct WarpldContext *context,
                   uint32_t symbol,
                   struct WarpldBytes contents,
                   struct WarpldArray pointers);
  // At the code stage: calls the device function `hook` at a `PLACE_` of an instruction, with an array of
  // `CallArgument`. All active threads call it, whatever the instruction's guard. The host saves and restores what
  // is needed. The hook must be live and have no result, and the pass must invalidate the fact `schedule`.
  void (*insert_call)(const struct WarpldContext *context,
                      uint32_t function,
                      uint32_t index,
                      uint32_t place,
                      uint32_t hook,
                      struct WarpldArray arguments);
  // Like `add_input`, for a file that the pass holds. PTX needs a name that ends in `.ptx`, and is compiled to use at
  // most `registers`, unless that is 0.
  void (*add_input_bytes)(const struct WarpldContext *context,
                          struct WarpldBytes name,
                          struct WarpldBytes contents,
                          uint32_t registers);
  // From the resolved to the laid-out stage: changes bytes of a variable that `add_data` made with contents.
  void (*write_data)(const struct WarpldContext *context,
                     uint32_t symbol,
                     uint64_t offset,
                     struct WarpldBytes bytes);
  // Up to the laid-out stage: has nvcc compile this C++ into the host program, after `warpld_tool.h`.
  void (*add_host_code)(const struct WarpldContext *context, struct WarpldBytes name, struct WarpldBytes text);
  // From the pruned to the laid-out stage: lets that code reach a global variable by its name.
  void (*export_variable)(const struct WarpldContext *context, uint32_t symbol);
  // At the code stage: gives a function's instructions a new order, as an array of `uint32_t` with the old index of
  // each. No two may change places against a `Dependence`. The pass must invalidate or provide the fact `schedule`,
  // and cannot also insert or remove instructions in that function.
  void (*reorder)(const struct WarpldContext *context, uint32_t function, struct WarpldArray order);
  // From the pruned to the resources stage: gives an unloaded section new contents in an `IMAGE_`, and an array of
  // `Relocation` against symbols of its module. If it is then empty in both images, it is left out. The pass has to
  // keep true whatever refers to offsets in it.
  void (*set_section)(const struct WarpldContext *context,
                      uint32_t section,
                      uint32_t image,
                      struct WarpldBytes contents,
                      struct WarpldArray relocations);
} WarpldEdits;

// The value of a setting: `integer` for a bool or an integer, `text` for a string or a path.
typedef struct WarpldValue {
  // A `TYPE_` code.
  uint32_t kind;
  int64_t integer;
  struct WarpldBytes text;
} WarpldValue;

// The service "settings", version 1. A pass may ask only for those that it declares.
typedef struct WarpldSettings {
  uint32_t size;
  struct WarpldValue (*option)(const struct WarpldContext *context, struct WarpldBytes name);
  struct WarpldValue (*knob)(const struct WarpldContext *context, struct WarpldBytes name);
} WarpldSettings;

// Names data that passes hand on. Two passes mean the same fact only if both fields agree.
typedef struct WarpldFact {
  struct WarpldBytes name;
  uint32_t version;
} WarpldFact;

// The service "facts", version 1: bytes that the host keeps for later passes. A fact has a value
// for each function, and one for the whole link under the function `NONE`.
typedef struct WarpldFacts {
  uint32_t size;
  // Of a required or consulted fact. Empty if no value was set.
  struct WarpldBytes (*get)(const struct WarpldContext *context, struct WarpldFact fact, uint32_t function);
  // Of a provided or assumed fact. Passes after this one see the value.
  void (*set)(const struct WarpldContext *context,
              struct WarpldFact fact,
              uint32_t function,
              struct WarpldBytes value);
} WarpldFacts;

// The service "diagnostics", version 1.
typedef struct WarpldDiagnostics {
  uint32_t size;
  // Tells the user something, after the pass's name. Further lines of `text` become notes.
  void (*report)(const struct WarpldContext *context, uint32_t severity, struct WarpldBytes text);
  // The highest `LOG_` level that anyone is listening to, or 0.
  uint32_t (*log_level)(void);
  // Sends an event to the host's log.
  void (*log)(uint32_t level, struct WarpldBytes text);
  // Like `report`, under one of the pass's codes. Unless `function` is `NONE`, the host adds where the
  // byte at `offset` of its code comes from in the source.
  void (*emit)(const struct WarpldContext *context,
               struct WarpldBytes code,
               struct WarpldBytes text,
               uint32_t function,
               uint64_t offset);
  // 1 if the user would see messages of this code, and 0 if looking for them can be skipped.
  uint32_t (*is_shown)(const struct WarpldContext *context, struct WarpldBytes code);
  // Where the byte at `offset` of a function's code comes from, as `file:line`. Empty without line tables.
  struct WarpldBytes (*locate)(const struct WarpldContext *context, uint32_t function, uint64_t offset);
  // A symbol's name as messages show it.
  struct WarpldBytes (*demangle)(const struct WarpldContext *context, struct WarpldBytes name);
  // Of `SourceFrame`: the line of the byte at `offset` of a function's code, and then that of each call through which
  // it was inlined. Empty without line tables.
  struct WarpldArray (*frames)(const struct WarpldContext *context, uint32_t function, uint64_t offset);
} WarpldDiagnostics;

// Describes a kind of message. Users name it `PASS.CODE`.
typedef struct WarpldDescriptor {
  // Letters, digits, `-` and `_`.
  struct WarpldBytes code;
  // A `SEVERITY_` code.
  uint32_t severity;
  // What `warpld explain` prints.
  struct WarpldBytes explanation;
} WarpldDescriptor;

// The bits that schedule an instruction.
typedef struct WarpldControl {
  // The cycles before the next instruction issues, up to 15.
  uint8_t stall;
  // 1 if the scheduler should stay with this warp. Only with a stall of 1 to 11.
  uint8_t stays;
  // The scoreboards that are released when the results are written and the sources read, or `NO_SCOREBOARD`.
  uint8_t write;
  uint8_t read;
  // One bit for each scoreboard that must be zero first.
  uint8_t wait;
  // One bit for each operand that is kept in the reuse cache. Only with `stays`.
  uint8_t reuse;
} WarpldControl;

// One bit for each register. Those that are constant, such as `RZ`, are never among them.
typedef struct WarpldRegisters {
  uint64_t general[4];
  uint64_t uniform[4];
  uint8_t predicates;
  uint8_t uniform_predicates;
  uint16_t barriers;
} WarpldRegisters;

// The service "sass", version 1: the target's instructions.
typedef struct WarpldSass {
  uint32_t size;
  // From an array of `Word` to one of `Instruction`.
  struct WarpldArray (*decode)(const struct WarpldContext *context, struct WarpldArray words);
  // The text of a word that is instruction `index`. If `is_exact` is 1, its control field and any bits that the
  // text does not show follow, so that `assemble` gives the word back; empty if no text can.
  struct WarpldBytes (*print)(const struct WarpldContext *context,
                              struct WarpldWord word,
                              uint32_t index,
                              uint32_t is_exact);
  // Sets `word` from nvdisasm's text, which may go on as in `; {stall=2 write=0 wait=1,3}`. Returns what is wrong
  // with the text, or nothing.
  struct WarpldBytes (*assemble)(const struct WarpldContext *context,
                                 struct WarpldBytes text,
                                 uint32_t index,
                                 struct WarpldWord *word);
  // Changes the number of one of a word's operands. Returns 0 and leaves the word if it cannot have that value.
  uint32_t (*set_operand)(const struct WarpldContext *context,
                          struct WarpldWord *word,
                          uint32_t operand,
                          int64_t value);
  // The word with another control field.
  struct WarpldWord (*with_control)(struct WarpldWord word, struct WarpldControl control);
  // Of `Block`, in the code's order. A call of a subroutine within the function leads to it, and its returns lead back.
  struct WarpldArray (*blocks)(const struct WarpldContext *context, uint32_t function);
  // Of `Registers`: for each instruction, those whose values may still be needed when it starts. At a call of
  // another function and at a return to one, `outside` are needed.
  struct WarpldArray (*liveness)(const struct WarpldContext *context,
                                 uint32_t function,
                                 struct WarpldRegisters outside);
  // Why instructions cannot be inserted into a function or removed from it, or nothing if they can.
  struct WarpldBytes (*why_immovable)(const struct WarpldContext *context, uint32_t function);
  // Of `Control`, one for each instruction.
  struct WarpldArray (*controls)(const struct WarpldContext *context, uint32_t function);
  // Of `Timing`, one for each instruction.
  struct WarpldArray (*timings)(const struct WarpldContext *context, uint32_t function);
  // Of `Access`.
  struct WarpldArray (*accesses)(const struct WarpldContext *context, uint32_t function);
  // Of `Latency`: a square table, with a row for each earlier kind and a column for each later one. It has
  // figures for two accesses to one register of which one writes, and for the issuing of any two instructions.
  struct WarpldArray (*latencies)(const struct WarpldContext *context);
  // Of `Order`: a square table, with a row for each earlier operation and a column for each later one.
  struct WarpldArray (*orders)(const struct WarpldContext *context);
  // Of `MemoryAccess`, in the order of the operands. A copy has two.
  struct WarpldArray (*memory_accesses)(const struct WarpldContext *context, struct WarpldWord word);
  // Of `uint32_t`: for each instruction, the index that it had as compiled, or `NONE` if it has been inserted.
  struct WarpldArray (*origins)(const struct WarpldContext *context, uint32_t function);
  // The registers that a call may leave changed. It keeps all others.
  struct WarpldRegisters (*changed_by_calls)(void);
  // What another function may read at a call or a return. This is the usual `outside` for `liveness`.
  struct WarpldRegisters (*needed_by_calls)(void);
  // At the code stage. Of `Registers`: for each instruction, the general registers and predicates that code inserted
  // just before it may overwrite. Where there are too few, `SPILL` and `RESTORE` make room.
  struct WarpldArray (*free_registers)(const struct WarpldContext *context, uint32_t function);
  // At the code stage: uniform registers that no live function uses and that every call keeps. A value that each
  // kernel puts there stays for as long as it runs.
  struct WarpldRegisters (*spare_registers)(const struct WarpldContext *context);
  // At the code stage. Of `Dependence`: what keeps instruction `index` from moving so that it has the index `to`,
  // the nearest first. Empty if it may move there. The list ends at the first instruction of another block.
  struct WarpldArray (*dependences)(const struct WarpldContext *context,
                                    uint32_t function,
                                    uint32_t index,
                                    uint32_t to);
} WarpldSass;

// A decoded word.
typedef struct WarpldInstruction {
  struct WarpldWord word;
  struct WarpldBytes mnemonic;
  // Such as `.E.64`. Aliases such as the `.MOV` of `IMAD.MOV` are left out.
  struct WarpldBytes modifiers;
  // Of `Operand`, with those that the text does not show. A guard comes last.
  struct WarpldArray operands;
  struct WarpldRegisters reads;
  // Those that it may write.
  struct WarpldRegisters writes;
  // `INSTRUCTION_` bits.
  uint32_t flags;
  // A `CLASS_` code.
  uint32_t unit;
  // A `FLOW_` code.
  uint32_t flow;
  // The index of the word that its target operand refers to, if that is among those decoded.
  uint32_t target;
  struct WarpldControl control;
} WarpldInstruction;

// One number or name in an instruction. `c[0x3][R2+0x8]` is four.
typedef struct WarpldOperand {
  // An `OPERAND_` code.
  uint32_t kind;
  // `OPERAND_IS_` bits.
  uint32_t flags;
  // The number, or that of the first register.
  int64_t value;
  // The name, or what follows the number, such as `.H0_H0`.
  struct WarpldBytes text;
  // Of a register: its `FILE_` code, and how many are read and written.
  uint32_t file;
  uint32_t reads;
  uint32_t writes;
  // The bit of the word that keeps it in the reuse cache, or `NONE`.
  uint32_t reuse_bit;
} WarpldOperand;

// Instructions that run one after another.
typedef struct WarpldBlock {
  uint32_t first;
  uint32_t count;
  // Of `uint32_t`: places in the function's blocks.
  struct WarpldArray successors;
  struct WarpldArray predecessors;
} WarpldBlock;

// An instruction to insert. Fields that it does not need are zero.
typedef struct WarpldNewInstruction {
  struct WarpldWord word;
  // 1 if it branches to the function's instruction `target`. Any other branch must stay within the
  // inserted code, or go to its end.
  uint32_t has_target;
  uint32_t target;
  // A relocation type, such as `RELOCATION_LOW`, that fills in the address of the variable `symbol`.
  uint32_t relocation;
  uint32_t symbol;
  int64_t addend;
} WarpldNewInstruction;

// Cycles from the issuing of one instruction to that of a later one.
typedef struct WarpldLatency {
  // So many are enough.
  uint8_t safe;
  // Fewer are known to be too few.
  uint8_t needed;
} WarpldLatency;

// How an instruction is to be scheduled. It does not depend on the control field.
typedef struct WarpldTiming {
  // `TIMING_` bits.
  uint32_t flags;
  // Its rows among the function's `Access`es.
  uint32_t first_access;
  uint16_t access_count;
  // The place of its issuing in the table of latencies.
  uint16_t kind;
  // The predicate that guards it, numbered as in an `Access`.
  uint16_t guard;
  // A rough time for its late results.
  uint16_t cycles;
  // Its own least stall.
  struct WarpldLatency stall;
  // Operations with the same number, unless that is 0, appear to write their results in order. `Order` says
  // for which pairs there is evidence.
  uint8_t result_queue;
  // Likewise for reading their sources.
  uint8_t source_queue;
  // The scoreboard on which a `DEPBAR` counts it, or `NO_SCOREBOARD`.
  uint8_t named_scoreboard;
  // A `DEPBAR` waits until at most `limit` operations remain on this scoreboard.
  uint8_t limited_scoreboard;
  uint8_t limit;
  // Its place in the table of orders.
  uint32_t operation;
  // A `DEPBAR` also waits for these scoreboards, which have a bit each.
  uint8_t listed_scoreboards;
} WarpldTiming;

// Which waits for an earlier operation a later one can do without, as `ORDER_` bits.
typedef struct WarpldOrder {
  // ptxas relies on these, so a scheduler may.
  uint16_t proven;
  // ptxas may rely on these, so a checker has to accept them.
  uint16_t possible;
} WarpldOrder;

// An instruction's use of one register. Convergence barriers need no care, and are left out.
typedef struct WarpldAccess {
  // 256 times its `FILE_` code, plus its number.
  uint16_t reg;
  // Its place in the table of latencies.
  uint16_t kind;
  // `ACCESS_` bits.
  uint8_t flags;
  // The bit of `Control::reuse` that keeps it in the cache, or 0.
  uint8_t reuse;
  // The cycles after which its result is ready for any common use.
  uint8_t settles;
} WarpldAccess;

// Eight bytes of data that the driver fills with the address of a global variable.
typedef struct WarpldPointer {
  uint64_t offset;
  uint32_t symbol;
} WarpldPointer;

// Where a variable goes.
typedef struct WarpldPlacement {
  uint32_t symbol;
  // An `AREA_` code.
  uint32_t area;
  uint64_t size;
  uint64_t align;
  // Within its area, unless this or a later pass moves it.
  uint64_t offset;
} WarpldPlacement;

// The service "decisions", version 1: what `resolve`, `prune` and `layout` are about to do.
//
// A pass at the stage before one of these phases can read the decision and amend it. A pass that replaces the phase
// makes all of it. The host checks the result when the pass returns, as it does with edits.
typedef struct WarpldDecisions {
  uint32_t size;
  // At the loaded stage. Of `uint32_t`: for each symbol, the one that is going to stand for its name. `NONE` where
  // strong definitions clash.
  struct WarpldArray (*definitions)(const struct WarpldContext *context);
  // At the loaded stage: makes this definition the one that counts for its name.
  void (*choose_definition)(const struct WarpldContext *context, uint32_t symbol);
  // At the resolved stage. Of `uint32_t`: a `FATE_` code for each symbol.
  struct WarpldArray (*fates)(const struct WarpldContext *context);
  // At the resolved stage: keeps a function or variable, and all that it reaches.
  void (*keep)(const struct WarpldContext *context, uint32_t symbol);
  // At the resolved stage: drops a function or variable, and the functions that only it reaches. Nothing that stays
  // may refer to it.
  void (*discard)(const struct WarpldContext *context, uint32_t symbol);
  // At the resolved stage: drops a function or variable, and sends its uses to `stand_in`.
  void (*fold)(const struct WarpldContext *context, uint32_t symbol, uint32_t stand_in);
  // From the pruned stage on. Of `uint32_t`: the live functions in the order of the output, which
  // `Edits::order_functions` changes.
  struct WarpldArray (*function_order)(const struct WarpldContext *context);
  // At the resources stage. Of `Placement`: every variable that gets an offset.
  struct WarpldArray (*placements)(const struct WarpldContext *context);
  // At the resources stage: gives a variable an offset within its area.
  void (*place)(const struct WarpldContext *context, uint32_t symbol, uint64_t offset);
  // Why no variable of an `AREA_` can be moved or discarded, or nothing if they can.
  struct WarpldBytes (*why_inseparable)(const struct WarpldContext *context, uint32_t area);
} WarpldDecisions;

// One read or write of memory.
typedef struct WarpldMemoryAccess {
  // A `SPACE_` code.
  uint32_t space;
  // `MEMORY_` bits.
  uint32_t flags;
  // The bytes for each thread, or 0 if a register or a tensor's descriptor gives that.
  uint32_t size;
  // Only the first so many lanes of the warp give an address. It is 32 except for matrices.
  uint32_t lanes;
} WarpldMemoryAccess;

// What an inserted call passes.
typedef struct WarpldCallArgument {
  // An `ARGUMENT_` code.
  uint32_t kind;
  // Of a register, its `FILE_` code.
  uint32_t file;
  uint64_t value;
} WarpldCallArgument;

// A line that an instruction comes from.
typedef struct WarpldSourceFrame {
  struct WarpldBytes file;
  // The symbol's name of the inlined function that the line is in. Empty for the function whose code this is.
  struct WarpldBytes inlined;
  uint32_t line;
  // 1 if the file is one of the CUDA toolkit's headers.
  uint32_t is_in_toolkit;
} WarpldSourceFrame;

// Why an instruction may not pass another.
typedef struct WarpldDependence {
  // A `DEPENDENCE_` code.
  uint32_t kind;
  // The index of the other one.
  uint32_t instruction;
  // Of `DEPENDENCE_REGISTER`: the `FILE_` code and the number of one such register.
  uint32_t file;
  uint32_t number;
  // One sentence that names both instructions.
  struct WarpldBytes text;
} WarpldDependence;

#endif  /* WARPLD_H */

#ifndef WARPLD_HELPERS
#define WARPLD_HELPERS

// Initialisers for a WarpldBytes from a string literal, a WarpldArray from a C array, and the plugin.
#define WARPLD_TEXT(literal) {(const uint8_t *)(literal), sizeof(literal) - 1}
#define WARPLD_ARRAY(rows) {(rows), sizeof(rows) / sizeof((rows)[0]), sizeof((rows)[0])}
#define WARPLD_PLUGIN(passes) {sizeof(WarpldPlugin), WARPLD_ABI_VERSION, WARPLD_ARRAY(passes), NULL}
// A pointer to row `index` of a WarpldArray.
#define WARPLD_ROW(Type, array, index) ((const Type *)((const char *)(array).data + (size_t)(index) * (array).stride))

static inline WarpldBytes warpld_text(const char *text) {
  WarpldBytes bytes = {(const uint8_t *)text, strlen(text)};
  return bytes;
}

// The one function that a plugin exports.
#ifdef __cplusplus
extern "C"
#endif
__attribute__((visibility("default"))) const WarpldPlugin *warpld_plugin_entry(WarpldGetInterface get_interface);

#endif
