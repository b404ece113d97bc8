//! Enums for the ABI's codes. [`abi`] says more about each.
//!
//! A later host may know more codes than this SDK. Such a code becomes the variant that is named after `or`.

use crate::abi;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident $(or $other:ident)? {
        $($(#[$variant_doc:meta])* $variant:ident = $code:ident,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            /// Its number in the ABI.
            pub const fn code(self) -> u32 {
                match self {
                    $(Self::$variant => abi::$code,)*
                }
            }

            /// `None` if this SDK does not know the number.
            pub const fn from_code(code: u32) -> Option<Self> {
                match code {
                    $(abi::$code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            $(pub(crate) fn of(code: u32) -> Self {
                Self::from_code(code).unwrap_or(Self::$other)
            })?
        }
    )*};
}

kinds! {
    /// One of the two descriptions of its program that a cubin has from sm_100.
    Image {
        MachineCode = IMAGE_MACHINE_CODE,
        Mercury = IMAGE_MERCURY,
    }
    /// How far the link has come.
    Stage {
        Loaded = STAGE_LOADED,
        Resolved = STAGE_RESOLVED,
        Pruned = STAGE_PRUNED,
        Code = STAGE_CODE,
        Resources = STAGE_RESOURCES,
        LaidOut = STAGE_LAID_OUT,
        Relocated = STAGE_RELOCATED,
        Final = STAGE_FINAL,
    }

    /// Of a kind of message.
    Severity {
        /// Shown only with `--notes`.
        Note = SEVERITY_NOTE,
        /// Shown only with `--remarks`.
        Remark = SEVERITY_REMARK,
        Info = SEVERITY_INFO,
        Warning = SEVERITY_WARNING,
        /// No output is written, but all later steps run.
        DeferredError = SEVERITY_DEFERRED_ERROR,
        /// Fails the link once the pass returns.
        Error = SEVERITY_ERROR,
        Fatal = SEVERITY_FATAL,
    }

    /// Of an option or a knob.
    SettingType {
        Bool = TYPE_BOOL,
        Integer = TYPE_INTEGER,
        String = TYPE_STRING,
        Path = TYPE_PATH,
        Paths = TYPE_PATHS,
    }

    /// What a symbol names.
    SymbolKind or Other {
        Function = SYMBOL_FUNCTION,
        Variable = SYMBOL_VARIABLE,
        /// A texture, surface or sampler reference.
        Image = SYMBOL_IMAGE,
        Section = SYMBOL_SECTION,
        Other = SYMBOL_OTHER,
    }

    /// The memory that a variable lies in, or that an instruction uses.
    Space or None {
        Global = SPACE_GLOBAL,
        Shared = SPACE_SHARED,
        Constant = SPACE_CONSTANT,
        Local = SPACE_LOCAL,
        /// The address tells whether it is global, shared or local.
        Generic = SPACE_GENERIC,
        None = SPACE_NONE,
    }

    /// An edge of the call graph.
    CallKind or Indirect {
        Direct = CALL_DIRECT,
        /// A call through a pointer may go there.
        Indirect = CALL_INDIRECT,
        /// No call: the function uses that address.
        AddressUse = CALL_ADDRESS_USE,
    }

    /// What `prune` is going to do with a symbol.
    Fate or None {
        Goes = FATE_GOES,
        Stays = FATE_STAYS,
        /// It stays because a pass has said so.
        Kept = FATE_KEPT,
        /// It has no fate of its own, like a kernel's parameters.
        None = FATE_NONE,
    }

    /// A stretch of memory in which variables have offsets.
    Area {
        /// Global variables with initial values.
        Data = AREA_DATA,
        /// Global variables that start as zeros.
        Zeros = AREA_ZEROS,
        Constant = AREA_CONSTANT,
        Shared = AREA_SHARED,
    }

    /// Where inserted code runs.
    Place {
        /// Once, when the function is called. The index must be 0.
        Entry = PLACE_ENTRY,
        /// Whenever the instruction is about to run. Branches to it land there.
        Before = PLACE_BEFORE,
        /// When execution goes on from the instruction to the next.
        After = PLACE_AFTER,
    }

    /// A kind of register.
    File {
        General = FILE_GENERAL,
        Uniform = FILE_UNIFORM,
        Predicate = FILE_PREDICATE,
        UniformPredicate = FILE_UNIFORM_PREDICATE,
        Barrier = FILE_BARRIER,
    }

    /// The unit that executes an instruction.
    Class or Other {
        Integer = CLASS_INTEGER,
        Multiply = CLASS_MULTIPLY,
        Half = CLASS_HALF,
        Double = CLASS_DOUBLE,
        Transcendental = CLASS_TRANSCENDENTAL,
        Tensor = CLASS_TENSOR,
        Uniform = CLASS_UNIFORM,
        Shared = CLASS_SHARED,
        Memory = CLASS_MEMORY,
        Constant = CLASS_CONSTANT,
        Texture = CLASS_TEXTURE,
        Asynchronous = CLASS_ASYNCHRONOUS,
        Special = CLASS_SPECIAL,
        Synchronisation = CLASS_SYNCHRONISATION,
        Branch = CLASS_BRANCH,
        Pseudo = CLASS_PSEUDO,
        Other = CLASS_OTHER,
    }

    /// Why two instructions must keep their order.
    DependenceKind or Unknown {
        Register = DEPENDENCE_REGISTER,
        Memory = DEPENDENCE_MEMORY,
        Barrier = DEPENDENCE_BARRIER,
        ControlFlow = DEPENDENCE_CONTROL_FLOW,
        Unknown = DEPENDENCE_UNKNOWN,
    }

    /// Where execution goes after an instruction.
    Flow or IndirectJump {
        Next = FLOW_NEXT,
        Jump = FLOW_JUMP,
        IndirectJump = FLOW_INDIRECT_JUMP,
        Call = FLOW_CALL,
        Return = FLOW_RETURN,
        Exit = FLOW_EXIT,
    }
}
