//! The host's tables of functions.

use abi_stable::StableAbi;

use super::{Array, Bytes, Context, Control, Fact, Registers, Value, Word};

/// The service "sass", version 1: the target's instructions.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Sass {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// From an array of `Word` to one of `Instruction`.
    pub decode: unsafe extern "C" fn(context: *const Context, words: Array) -> Array,
    /// The text of a word that is instruction `index`. If `is_exact` is 1, its control field and any bits that the
    /// text does not show follow, so that `assemble` gives the word back; empty if no text can.
    pub print: unsafe extern "C" fn(
        context: *const Context,
        word: Word,
        index: u32,
        is_exact: u32,
    ) -> Bytes<'static>,
    /// Sets `word` from nvdisasm's text, which may go on as in `; {stall=2 write=0 wait=1,3}`. Returns what is wrong
    /// with the text, or nothing.
    pub assemble: unsafe extern "C" fn(
        context: *const Context,
        text: Bytes<'_>,
        index: u32,
        word: *mut Word,
    ) -> Bytes<'static>,
    /// Changes the number of one of a word's operands. Returns 0 and leaves the word if it cannot have that value.
    pub set_operand:
        unsafe extern "C" fn(context: *const Context, word: *mut Word, operand: u32, value: i64) -> u32,
    /// The word with another control field.
    pub with_control: unsafe extern "C" fn(word: Word, control: Control) -> Word,
    /// Of `Block`, in the code's order. A call of a subroutine within the function leads to it, and its returns lead back.
    pub blocks: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Registers`: for each instruction, those whose values may still be needed when it starts. At a call of
    /// another function and at a return to one, `outside` are needed.
    pub liveness: unsafe extern "C" fn(context: *const Context, function: u32, outside: Registers) -> Array,
    /// Why instructions cannot be inserted into a function or removed from it, or nothing if they can.
    pub why_immovable: unsafe extern "C" fn(context: *const Context, function: u32) -> Bytes<'static>,
    /// Of `Control`, one for each instruction.
    pub controls: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Timing`, one for each instruction.
    pub timings: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Access`.
    pub accesses: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Latency`: a square table, with a row for each earlier kind and a column for each later one. It has
    /// figures for two accesses to one register of which one writes, and for the issuing of any two instructions.
    pub latencies: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Order`: a square table, with a row for each earlier operation and a column for each later one.
    pub orders: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `MemoryAccess`, in the order of the operands. A copy has two.
    pub memory_accesses: unsafe extern "C" fn(context: *const Context, word: Word) -> Array,
    /// Of `uint32_t`: for each instruction, the index that it had as compiled, or `NONE` if it has been inserted.
    pub origins: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// The registers that a call may leave changed. It keeps all others.
    pub changed_by_calls: unsafe extern "C" fn() -> Registers,
    /// What another function may read at a call or a return. This is the usual `outside` for `liveness`.
    pub needed_by_calls: unsafe extern "C" fn() -> Registers,
    /// At the code stage. Of `Registers`: for each instruction, the general registers and predicates that code inserted
    /// just before it may overwrite. Where there are too few, `SPILL` and `RESTORE` make room.
    pub free_registers: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// At the code stage: uniform registers that no live function uses and that every call keeps. A value that each
    /// kernel puts there stays for as long as it runs.
    pub spare_registers: unsafe extern "C" fn(context: *const Context) -> Registers,
    /// At the code stage. Of `Dependence`: what keeps instruction `index` from moving so that it has the index `to`,
    /// the nearest first. Empty if it may move there. The list ends at the first instruction of another block.
    pub dependences:
        unsafe extern "C" fn(context: *const Context, function: u32, index: u32, to: u32) -> Array,
}

/// The service "model", version 1. An id is a row's place in its array, and is the same at every
/// stage. Asking with a bad id, or too early, gives nothing and fails the pass.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Model {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// The target, such as `sm_90a`.
    pub arch: unsafe extern "C" fn(context: *const Context) -> Bytes<'static>,
    /// Of `Module`.
    pub modules: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Symbol`.
    pub symbols: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Section`.
    pub sections: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `Function`.
    pub functions: unsafe extern "C" fn(context: *const Context) -> Array,
    /// The definition of a global name, else its first mention, else `NONE`.
    pub find_symbol: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> u32,
    /// Of `Relocation`.
    pub relocations: unsafe extern "C" fn(context: *const Context, section: u32) -> Array,
    /// Of `Attribute`.
    pub attributes: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Call`. Indirect calls are listed from the resolved stage on.
    pub calls: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Word`.
    pub words: unsafe extern "C" fn(context: *const Context, function: u32) -> Array,
    /// Of `Kernel`, from the resources stage on.
    pub kernels: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `SharedVariable`, from the resources stage on.
    pub shared_variables: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Of `uint32_t`: the places in `kernels` of those that reach a row of `shared_variables`.
    pub shared_users: unsafe extern "C" fn(context: *const Context, row: u32) -> Array,
    /// Of `OutputSection`, from the laid-out stage on.
    pub output_sections: unsafe extern "C" fn(context: *const Context) -> Array,
    /// The cubin, at the final stage.
    pub image: unsafe extern "C" fn(context: *const Context) -> Bytes<'static>,
    /// `LINK_` bits.
    pub flags: unsafe extern "C" fn(context: *const Context) -> u32,
    /// From the resolved stage on. Of `uint32_t`: the variables and functions, other than kernels, that host code or the
    /// driver may look up by name.
    pub looked_up: unsafe extern "C" fn(context: *const Context) -> Array,
    /// Why those are all global and constant variables, or nothing if the link knows which ones host code names.
    pub why_all_looked_up: unsafe extern "C" fn(context: *const Context) -> Bytes<'static>,
    /// A section's contents in an `IMAGE_`. Empty if the output is not going to have it there.
    pub contents_in:
        unsafe extern "C" fn(context: *const Context, section: u32, image: u32) -> Bytes<'static>,
    /// Of `Relocation`: those of these contents.
    pub relocations_in: unsafe extern "C" fn(context: *const Context, section: u32, image: u32) -> Array,
}

/// The service "edits", version 1. The host copies each edit. When the pass returns, it checks the
/// whole batch and applies it, or fails the link. Until then the model does not change.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Edits {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// At the loaded stage: links one more file. It is not registered with the host program.
    pub add_input: unsafe extern "C" fn(context: *const Context, path: Bytes<'_>),
    /// At the loaded stage: defines a global or constant variable. Zeros follow `contents`.
    pub add_data: unsafe extern "C" fn(
        context: *const Context,
        name: Bytes<'_>,
        space: u32,
        size: u64,
        align: u64,
        contents: Bytes<'_>,
    ),
    /// Up to the resources stage: adds a section that is not loaded, or extends one.
    pub add_section: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>, contents: Bytes<'_>),
    /// Up to the resolved stage: keeps a function and all that it reaches.
    pub add_root: unsafe extern "C" fn(context: *const Context, symbol: u32),
    /// At the resolved stage: sends the uses of `from` to `to`, except in `from` itself and in the
    /// functions `exempt`, an array of `uint32_t`. A wrapper exempts itself to call the original.
    pub redirect: unsafe extern "C" fn(context: *const Context, from: u32, to: u32, exempt: Array),
    /// Up to the code stage: sets a function's attribute, which must be one that names no symbol.
    pub set_attribute: unsafe extern "C" fn(
        context: *const Context,
        function: u32,
        attribute: u32,
        format: u32,
        number: u32,
        payload: Bytes<'_>,
    ),
    /// From the pruned to the resources stage: puts these live functions first in the output.
    pub order_functions: unsafe extern "C" fn(context: *const Context, functions: Array),
    /// At the resources stage: moves a shared variable. No two that one kernel reaches may overlap.
    pub set_shared_offset: unsafe extern "C" fn(context: *const Context, symbol: u32, offset: u64),
    /// At the code stage: replaces an instruction, under the rules of `insert`. Of a relocated one, only the control
    /// bits may change.
    pub replace_word: unsafe extern "C" fn(context: *const Context, function: u32, index: u32, word: Word),
    /// At the code stage: inserts an array of `NewInstruction` at a `PLACE_` of an instruction. All indices in a
    /// pass are those from before it.
    pub insert: unsafe extern "C" fn(
        context: *const Context,
        function: u32,
        index: u32,
        place: u32,
        instructions: Array,
    ),
    /// At the code stage: removes an instruction. Its neighbours or a `NOP` take over its stall and its waits.
    pub remove: unsafe extern "C" fn(context: *const Context, function: u32, index: u32),
    /// At the code stage: gives a function new control fields, as an array of `Control` with one for each instruction.
    pub set_controls: unsafe extern "C" fn(context: *const Context, function: u32, controls: Array),
    /// At the code stage: lets a function use so many more bytes of stack, below its frame.
    pub reserve_stack: unsafe extern "C" fn(context: *const Context, function: u32, size: u32),
    /// From the resolved to the resources stage: gives new contents, of any size, to a global variable that `add_data`
    /// made with contents. `pointers` is an array of `Pointer`.
    pub set_data:
        unsafe extern "C" fn(context: *const Context, symbol: u32, contents: Bytes<'_>, pointers: Array),
    /// At the code stage: calls the device function `hook` at a `PLACE_` of an instruction, with an array of
    /// `CallArgument`. All active threads call it, whatever the instruction's guard. The host saves and restores what
    /// is needed. The hook must be live and have no result, and the pass must invalidate the fact `schedule`.
    pub insert_call: unsafe extern "C" fn(
        context: *const Context,
        function: u32,
        index: u32,
        place: u32,
        hook: u32,
        arguments: Array,
    ),
    /// Like `add_input`, for a file that the pass holds. PTX needs a name that ends in `.ptx`, and is compiled to use at
    /// most `registers`, unless that is 0.
    pub add_input_bytes:
        unsafe extern "C" fn(context: *const Context, name: Bytes<'_>, contents: Bytes<'_>, registers: u32),
    /// From the resolved to the laid-out stage: changes bytes of a variable that `add_data` made with contents.
    pub write_data: unsafe extern "C" fn(context: *const Context, symbol: u32, offset: u64, bytes: Bytes<'_>),
    /// Up to the laid-out stage: has nvcc compile this C++ into the host program, after `warpld_tool.h`.
    pub add_host_code: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>, text: Bytes<'_>),
    /// From the pruned to the laid-out stage: lets that code reach a global variable by its name.
    pub export_variable: unsafe extern "C" fn(context: *const Context, symbol: u32),
    /// At the code stage: gives a function's instructions a new order, as an array of `uint32_t` with the old index of
    /// each. No two may change places against a `Dependence`. The pass must invalidate or provide the fact `schedule`,
    /// and cannot also insert or remove instructions in that function.
    pub reorder: unsafe extern "C" fn(context: *const Context, function: u32, order: Array),
    /// From the pruned to the resources stage: gives an unloaded section new contents in an `IMAGE_`, and an array of
    /// `Relocation` against symbols of its module. If it is then empty in both images, it is left out. The pass has to
    /// keep true whatever refers to offsets in it.
    pub set_section: unsafe extern "C" fn(
        context: *const Context,
        section: u32,
        image: u32,
        contents: Bytes<'_>,
        relocations: Array,
    ),
}

/// The service "decisions", version 1: what `resolve`, `prune` and `layout` are about to do.
///
/// A pass at the stage before one of these phases can read the decision and amend it. A pass that replaces the phase
/// makes all of it. The host checks the result when the pass returns, as it does with edits.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Decisions {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// At the loaded stage. Of `uint32_t`: for each symbol, the one that is going to stand for its name. `NONE` where
    /// strong definitions clash.
    pub definitions: unsafe extern "C" fn(context: *const Context) -> Array,
    /// At the loaded stage: makes this definition the one that counts for its name.
    pub choose_definition: unsafe extern "C" fn(context: *const Context, symbol: u32),
    /// At the resolved stage. Of `uint32_t`: a `FATE_` code for each symbol.
    pub fates: unsafe extern "C" fn(context: *const Context) -> Array,
    /// At the resolved stage: keeps a function or variable, and all that it reaches.
    pub keep: unsafe extern "C" fn(context: *const Context, symbol: u32),
    /// At the resolved stage: drops a function or variable, and the functions that only it reaches. Nothing that stays
    /// may refer to it.
    pub discard: unsafe extern "C" fn(context: *const Context, symbol: u32),
    /// At the resolved stage: drops a function or variable, and sends its uses to `stand_in`.
    pub fold: unsafe extern "C" fn(context: *const Context, symbol: u32, stand_in: u32),
    /// From the pruned stage on. Of `uint32_t`: the live functions in the order of the output, which
    /// `Edits::order_functions` changes.
    pub function_order: unsafe extern "C" fn(context: *const Context) -> Array,
    /// At the resources stage. Of `Placement`: every variable that gets an offset.
    pub placements: unsafe extern "C" fn(context: *const Context) -> Array,
    /// At the resources stage: gives a variable an offset within its area.
    pub place: unsafe extern "C" fn(context: *const Context, symbol: u32, offset: u64),
    /// Why no variable of an `AREA_` can be moved or discarded, or nothing if they can.
    pub why_inseparable: unsafe extern "C" fn(context: *const Context, area: u32) -> Bytes<'static>,
}

/// The service "settings", version 1. A pass may ask only for those that it declares.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Settings {
    #[sabi(last_prefix_field)]
    pub size: u32,
    pub option: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> Value<'static>,
    pub knob: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> Value<'static>,
}

/// The service "facts", version 1: bytes that the host keeps for later passes. A fact has a value
/// for each function, and one for the whole link under the function `NONE`.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Facts {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// Of a required or consulted fact. Empty if no value was set.
    pub get: unsafe extern "C" fn(context: *const Context, fact: Fact<'_>, function: u32) -> Bytes<'static>,
    /// Of a provided or assumed fact. Passes after this one see the value.
    pub set: unsafe extern "C" fn(context: *const Context, fact: Fact<'_>, function: u32, value: Bytes<'_>),
}

/// The service "diagnostics", version 1.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Diagnostics {
    #[sabi(last_prefix_field)]
    pub size: u32,
    /// Tells the user something, after the pass's name. Further lines of `text` become notes.
    pub report: unsafe extern "C" fn(context: *const Context, severity: u32, text: Bytes<'_>),
    /// The highest `LOG_` level that anyone is listening to, or 0.
    pub log_level: unsafe extern "C" fn() -> u32,
    /// Sends an event to the host's log.
    pub log: unsafe extern "C" fn(level: u32, text: Bytes<'_>),
    /// Like `report`, under one of the pass's codes. Unless `function` is `NONE`, the host adds where the
    /// byte at `offset` of its code comes from in the source.
    pub emit: unsafe extern "C" fn(
        context: *const Context,
        code: Bytes<'_>,
        text: Bytes<'_>,
        function: u32,
        offset: u64,
    ),
    /// 1 if the user would see messages of this code, and 0 if looking for them can be skipped.
    pub is_shown: unsafe extern "C" fn(context: *const Context, code: Bytes<'_>) -> u32,
    /// Where the byte at `offset` of a function's code comes from, as `file:line`. Empty without line tables.
    pub locate: unsafe extern "C" fn(context: *const Context, function: u32, offset: u64) -> Bytes<'static>,
    /// A symbol's name as messages show it.
    pub demangle: unsafe extern "C" fn(context: *const Context, name: Bytes<'_>) -> Bytes<'static>,
    /// Of `SourceFrame`: the line of the byte at `offset` of a function's code, and then that of each call through which
    /// it was inlined. Empty without line tables.
    pub frames: unsafe extern "C" fn(context: *const Context, function: u32, offset: u64) -> Array,
}
