//! Every kind of message that warpld can give.

use super::{Descriptor, Severity};

macro_rules! catalogue {
    ($($name:ident = $severity:ident $code:literal;)*) => {
        $(pub static $name: Descriptor = Descriptor { code: $code, severity: Severity::$severity };)*
    };
}

catalogue! {
    // The command line
    BAD_OPTION = Fatal "bad-option";
    OPTION_REDEFINED = Warning "option-redefined";
    OPTION_INCOMPLETE = Warning "option-incomplete";
    UNSUPPORTED = Fatal "unsupported";
    NO_TOOLKIT = Fatal "no-toolkit";
    OVERLAY_FAILED = Fatal "overlay-failed";

    // Pipelines and plugins
    BAD_PIPELINE = Fatal "bad-pipeline";
    UNUSED_PLUGIN = Warning "unused-plugin";
    PASS_INFO = Info "pass-info";
    PASS_WARNING = Warning "pass-warning";
    PASS_ERROR = Error "pass-error";
    PASS_FAULT = Fatal "pass-fault";
    PLUGIN_CRASHED = Fatal "plugin-crashed";
    PASS_TIME = Info "pass-time";
    BROKEN_MODEL = Fatal "broken-model";
    SCAFFOLD_FAILED = Fatal "scaffold-failed";

    // Inputs
    UNREADABLE_INPUT = Fatal "unreadable-input";
    BAD_INPUT = Fatal "bad-input";
    WRONG_ARCH = Fatal "wrong-arch";
    NEWER_INPUT = Fatal "newer-input";
    UNCHECKED_RELEASE = Warning "unchecked-release";
    NEEDS_FINALIZER = Fatal "needs-finalizer";
    NO_CAPSULE = Warning "no-capsule";
    CAPSULE_REQUIRED = Error "capsule-required";
    NO_CODE_FOR_ARCH = Warning "no-code-for-arch";
    INPUT_LINKED = Info "input-linked";
    PARTIAL_LTO = Info "partial-lto";
    NO_LTO_INPUT = Warning "no-lto-input";
    LTO_NEEDED = Fatal "lto-needed";
    LTO_OPTION_SPREAD = Info "lto-option-spread";
    LTO_OPTION_MISMATCH = Fatal "lto-option-mismatch";
    COMPILER_INFO = Info "compiler-info";
    COMPILER_WARNING = Warning "compiler-warning";
    COMPILER_FAILED = Fatal "compiler-failed";

    // Symbols
    MULTIPLE_DEFINITION = Error "multiple-definition";
    DECLARATION_MISMATCH = Error "declaration-mismatch";
    MERGE_FAILED = Fatal "merge-failed";
    UNDEFINED_REFERENCE = Error "undefined-reference";
    ADDRESS_NEVER_CALLED = Warning "address-never-called";

    // Resources
    TOO_MANY_REGISTERS = Error "too-many-registers";
    TOO_MANY_EXTERNS = Error "too-many-externs";
    UNKNOWN_STACK_SIZE = Warning "unknown-stack-size";
    TOO_MUCH_SHARED = Error "too-much-shared";
    TOO_MUCH_CONSTANT = Error "too-much-constant";
    FIXED_OFFSETS = Warning "fixed-offsets";
    BAD_RELOCATION = Error "bad-relocation";
    RESOURCE_USAGE = Info "resource-usage";

    // Outputs
    UNWRITABLE_OUTPUT = Fatal "unwritable-output";
}
