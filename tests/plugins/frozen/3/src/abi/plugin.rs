//! The basic types, and how a plugin describes its passes.

use std::ffi::c_void;
use std::marker::PhantomData;

use abi_stable::StableAbi;

/// Borrowed bytes, with no NUL at the end. What the host hands out is valid until the pass returns.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Bytes<'a> {
    pub(crate) data: *const u8,
    pub(crate) size: usize,
    pub(crate) lifetime: PhantomData<&'a u8>,
}

/// `count` rows, `stride` bytes apart. Rows grow, so never step by the size of the struct.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Array {
    pub data: *const c_void,
    pub count: usize,
    pub stride: usize,
}

/// One instruction. Bit 0 is the lowest of `low`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq, Debug, StableAbi)]
pub struct Word {
    pub low: u64,
    pub high: u64,
}

/// Names data that passes hand on. Two passes mean the same fact only if both fields agree.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Fact<'a> {
    pub name: Bytes<'a>,
    pub version: u32,
}

/// The value of a setting: `integer` for a bool or an integer, `text` for a string or a path.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Value<'a> {
    /// A `TYPE_` code.
    pub kind: u32,
    pub integer: i64,
    pub text: Bytes<'a>,
}

/// Returns the host's table for a service, or null if it has none of that name and version.
pub type GetInterface = unsafe extern "C" fn(name: Bytes<'_>, version: u32) -> *const c_void;

/// What a plugin's one exported function returns. It must stay valid while the plugin is loaded.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Plugin {
    /// The size of this struct.
    pub size: u32,
    /// The `ABI_VERSION` that the plugin was built with.
    #[sabi(last_prefix_field)]
    pub abi_version: u32,
    /// Of `Pass`.
    pub passes: Array,
    /// The Rust SDK's description of these structs. Null in other languages.
    pub layout: *const c_void,
}

/// Describes a pass. Fields that it does not need are zero.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Pass<'a> {
    /// Letters, digits, `-` and `_`.
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    pub summary: Bytes<'a>,
    /// Returns 0 on success. It must not unwind.
    pub run: Option<unsafe extern "C" fn(context: *const Context) -> i32>,
    /// Where it runs unless the pipeline puts it elsewhere.
    pub stage: u32,
    /// Bit N allows stage N as well.
    pub other_stages: u32,
    pub scope: u32,
    /// Of `Setting`.
    pub options: Array,
    /// Of `Setting`. Knobs are shared by all passes that name them.
    pub knobs: Array,
    /// Of `Fact`: those that an earlier pass must provide.
    pub required: Array,
    pub provided: Array,
    /// Of `Fact`: those that no longer hold after this pass.
    pub invalidated: Array,
    /// Of `Descriptor`: the kinds of message that it can emit.
    pub descriptors: Array,
    /// Of `Fact`: those that it reads if an earlier pass has provided them.
    pub consulted: Array,
    /// Of `Fact`: it provides these too, but a function's value is dropped when an edit changes more than its
    /// control fields.
    pub assumed: Array,
    /// Bit N makes it run again at stage N, before the other passes there, if that is later than its place.
    pub repeats: u32,
    /// `PASS_` flags.
    pub flags: u32,
}

/// Describes a kind of message. Users name it `PASS.CODE`.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Descriptor<'a> {
    /// Letters, digits, `-` and `_`.
    #[sabi(last_prefix_field)]
    pub code: Bytes<'a>,
    /// A `SEVERITY_` code.
    pub severity: u32,
    /// What `warpld explain` prints.
    pub explanation: Bytes<'a>,
}

/// Describes an option or a knob.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
#[sabi(kind(Prefix))]
pub struct Setting<'a> {
    #[sabi(last_prefix_field)]
    pub name: Bytes<'a>,
    pub help: Bytes<'a>,
    /// A `TYPE_` code.
    pub kind: u32,
    /// As it would be typed on the command line. If empty, the setting may be unset.
    pub fallback: Bytes<'a>,
}

/// One run of a pass. Every service takes the very pointer that the pass was given. This struct
/// does not grow: new facts about a run come from the services.
#[repr(C)]
#[derive(Clone, Copy, StableAbi)]
pub struct Context {
    pub stage: u32,
    /// The function that a function-scope pass is to work on.
    pub function: u32,
}
