//! Every kind of message that warpld can give. A released code keeps its name and meaning.

use super::{Descriptor, Severity};

macro_rules! catalogue {
    ($($name:ident = $severity:ident $code:literal, $explanation:literal $(, cure: $cure:literal)?;)*) => {
        $(pub static $name: Descriptor = Descriptor {
            code: $code,
            severity: Severity::$severity,
            explanation: $explanation,
            cure: concat!($($cure)?),
        };)*
        pub static ALL: &[&Descriptor] = &[$(&$name),*];
    };
}

catalogue! {
    // The command line
    BAD_OPTION = Fatal "bad-option",
        "An option is unknown, lacks its value, has a wrong one, or conflicts with another. `warpld --help` \
         lists them. Options also come from WARPLD_FLAGS and from options files.",
        cure: "change the option; warpld --help lists them all";
    OPTION_REDEFINED = Warning "option-redefined",
        "An option that takes one value was given two different ones, and the last is used. Build systems \
         often add their own -arch after yours.",
        cure: "give the option once";
    OPTION_INCOMPLETE = Warning "option-incomplete",
        "The option does less on this architecture than on older ones, in nvlink too.";
    UNSUPPORTED = Fatal "unsupported",
        "nvlink has this option or input format, and warpld does not. It is refused because ignoring it \
         could give a wrong cubin.",
        cure: "do without it, or let nvlink do this link with --nvlink=fallback";
    NO_TOOLKIT = Fatal "no-toolkit",
        "PTX and LTO IR are compiled by a CUDA toolkit's own programs, and an overlay needs a toolkit too. \
         Name one with --cuda, CUDA_HOME or CUDA_PATH, or put its nvcc on PATH.",
        cure: "name the toolkit's folder with --cuda or CUDA_HOME";
    OVERLAY_FAILED = Fatal "overlay-failed",
        "`warpld overlay` needs a toolkit with nvcc, and a folder that is new, empty or an earlier overlay.",
        cure: "name a folder that is new, empty or an overlay, and a whole toolkit with --cuda";
    OVERLAY_UNCHECKED = Warning "overlay-unchecked",
        "`warpld overlay` asks the overlay's nvcc which linker it would run, and nvcc did not answer. It needs \
         a host compiler even for that.",
        cure: "make the overlay again where nvcc works, or check a program with warpld identify";
    SCAFFOLD_FAILED = Fatal "scaffold-failed",
        "`warpld new-plugin` needs a folder that is new or empty, and whose name can be that of a pass.",
        cure: "name another folder";

    // NVIDIA's linker
    NVLINK_DIFFERS = Warning "nvlink-differs",
        "Under --nvlink=compare, nvlink and warpld did not do the same. The output is nvlink's. The manual lists \
         the deliberate differences, and any other is a bug in warpld.",
        cure: "unless the manual lists this difference, please report it with an archive from --repro";
    NVLINK_REGENERATED = Info "nvlink-regenerated",
        "From sm_100 nvlink makes the machine code anew from the Mercury capsule, and warpld keeps the \
         compiler's. Where that gives other instructions, --nvlink=compare checks all but the machine code.";
    NVLINK_FALLBACK = Warning "nvlink-fallback",
        "warpld refused the link as unsupported, and --nvlink=fallback has handed it to nvlink.";
    NVLINK_SAID = Info "nvlink-said",
        "What nvlink printed under --nvlink.";
    NVLINK_REFUSED = Error "nvlink-refused",
        "nvlink ran under --nvlink, and the link failed. The following lines are its own.",
        cure: "mend what nvlink names, or link without --nvlink";
    NVLINK_FAILED = Fatal "nvlink-failed",
        "--nvlink needs the nvlink of a real toolkit, and none could be run.",
        cure: "name a toolkit that has NVIDIA's nvlink with --cuda, or leave out --nvlink";

    // Pipelines and plugins
    BAD_PIPELINE = Fatal "bad-pipeline",
        "The pipeline file, a plugin or an option for passes is wrong. All are checked before any input is \
         read. `warpld passes` lists the passes with their stages and options.",
        cure: "change the pipeline; warpld passes lists the passes with their stages and options";
    HOST_CODE_LEFT_OUT = Warning "host-code-left-out",
        "A tool has code for the host program, which warpld hands over in the registration file of nvcc -dlink. \
         Without that code the tool's device part runs, and nothing reads its results.",
        cure: "link through nvcc in an overlay";
    UNUSED_PLUGIN = Warning "unused-plugin",
        "Loading a plugin only offers its passes. Add one with --pass, or list it under `passes` in the \
         pipeline file.";
    PASS_INFO = Info "pass-info",
        "A pass has something to tell, under no code of its own. The text starts with the pass's name.";
    PASS_WARNING = Warning "pass-warning",
        "A pass warns of something, under no code of its own. The text starts with the pass's name.";
    PASS_ERROR = Error "pass-error",
        "A pass has failed or has found an error. Its own documentation says what to change.",
        cure: "change what the pass objects to, or leave the pass out";
    NEEDS_LINK = Fatal "needs-link",
        "Finished code has the offsets of its shared and constant data built in, and its functions stay where they are. So a pass can \
         add to it and edit its instructions, but only a link can move, drop or choose among its parts.",
        cure: "compile with -rdc=true and run the pass in the link, or leave the pass out";
    NOT_REACHED = Warning "not-reached",
        "The pipeline has work to do, and some device code stays as the compiler made it. The message says how many \
         functions that is, and why.";
    PTX_REMAINS = Warning "ptx-remains",
        "Passes change machine code. A GPU for which the file has none compiles the embedded PTX, and so runs the \
         kernels without the passes.",
        cure: "remove the PTX with warpld rewrite --remove-ptx, or compile with -gencode arch=compute_XY,code=sm_XY";
    PASS_FAULT = Fatal "pass-fault",
        "A pass broke a rule of the plugin ABI, or asked for an edit that would make the cubin wrong. \
         Report it to the plugin's author.",
        cure: "leave the pass out, and tell its author";
    PLUGIN_CRASHED = Fatal "plugin-crashed",
        "The process got a fatal signal while a plugin's code was running. Report it to the plugin's \
         author, with an archive from --repro.",
        cure: "leave the plugin out, and send its author an archive from --repro";
    PASS_TIME = Info "pass-time",
        "The wall time of one step, for --time-passes.";

    // Inputs
    UNREADABLE_INPUT = Fatal "unreadable-input",
        "A file that the command line or a thin archive names could not be opened, or was written to during the link.",
        cure: "correct the path, or build that file before this link";
    BAD_INPUT = Fatal "bad-input",
        "A file is truncated, damaged, already linked, or holds something that warpld cannot link rightly. \
         Rebuild it; an interrupted build often leaves such files.",
        cure: "build the file again, or take it off the command line";
    HOST_LTO = Fatal "host-lto",
        "Under -flto the host compiler keeps an object's device code inside its own bytecode, where no device \
         linker can read it. The kernels would be lost.",
        cure: "compile it with -Xcompiler -fno-lto, or keep -flto and add -Xcompiler -ffat-lto-objects";
    MODULE_ID_CLASH = Error "module-id-clash",
        "Host code registers each file's device code under an id that nvcc makes of the file's name and its \
         first definition, or else of a random number. Two different files have one id.",
        cure: "give each a -frandom-seed of its own, or a source file with another name";
    LINKED_TWICE = Warning "linked-twice",
        "A shared library on the link line has device-linked an object that this link has too. The process \
         would have two copies of its device variables, and two registration functions of one name.",
        cure: "device-link the object in one of the two only";
    UNKNOWN_ATTRIBUTE = Warning "unknown-attribute",
        "A function has an attribute that no known release writes. It stays with the function, but if the \
         kernels that call the function should have it too, they now lack it.",
        cure: "use a newer warpld, or check the link with --nvlink=compare";
    WORKAROUND_NOT_APPLIED = Warning "workaround-not-applied",
        "The toolkit is newer than the one that compiled a function, and its nvlink would change the function's \
         code to avoid a fault of the hardware. warpld keeps the code as it is.",
        cure: "compile that file with the link's toolkit";
    VIRTUAL_ARCH_LOWERED = Warning "virtual-arch-lowered",
        "A linked cubin has one virtual architecture, the lowest of its inputs'. CUB and Thrust read it back \
         when the program runs, to choose among the variants that they were compiled with.";
    WRONG_ARCH = Fatal "wrong-arch",
        "A cubin holds code for one architecture, and that code does not run on the target. Compile it with \
         the link's -arch.",
        cure: "compile it with the link's -arch";
    NEWER_INPUT = Fatal "newer-input",
        "A file comes from a later CUDA release than --cuda-api-version allows, or holds something new that \
         warpld does not know. Use a newer warpld, or compile with an older toolkit.",
        cure: "compile it with an older toolkit, or use a newer warpld";
    UNCHECKED_RELEASE = Warning "unchecked-release",
        "A file comes from a CUDA release that this warpld has not been compared with. It holds nothing \
         unknown, so it is linked.";
    WHOLE_PROGRAM = Error "whole-program",
        "nvcc -ewp compiles a file as a whole program that may only call the device runtime. Its offsets in \
         shared and constant memory are built into its code, so no link can move them.",
        cure: "compile it with -rdc=true in place of -ewp";
    CODE_PORTED = Remark "code-ported",
        "Some code was compiled for an earlier GPU of the target's family. warpld gave it the waits and stalls \
         that the target needs, where nvlink would regenerate it from the capsule.";
    NEEDS_FINALIZER = Fatal "needs-finalizer",
        "The code is for an earlier GPU of the target's family, and has an instruction that warpld cannot make \
         right for the target. nvlink would regenerate it from the capsule.",
        cure: "compile it for the target, or let nvlink do this link with --nvlink=fallback";
    NO_CAPSULE = Warning "no-capsule",
        "From sm_100 a cubin can hold a Mercury capsule, which lets a driver regenerate the code for \
         related GPUs. This output cannot have one, so it runs on its own architecture only. \
         --binary-kind=sass asks for that.";
    CAPSULE_REQUIRED = Error "capsule-required",
        "--binary-kind=capmerc asks for a Mercury capsule, but an input has none, or a pass has changed the \
         code that it describes.",
        cure: "leave out --binary-kind=capmerc";
    NO_CODE_FOR_ARCH = Warning "no-code-for-arch",
        "A fatbin has no machine code or PTX that fits the target, so nothing of it is linked. Add the \
         target to that file's -gencode options.",
        cure: "add the target to that file's -gencode options";
    MEMBER_WITHOUT_CODE = Info "member-without-code",
        "Host code uses a member of an archive that has no device code for the target, so the member's kernels \
         cannot be launched on such a GPU. nvlink says nothing of this.",
        cure: "if the program launches its kernels on this GPU, add the target to its -gencode options";
    UNKNOWN_ARCH = Warning "unknown-arch",
        "warpld has tables of instructions for sm_75 to sm_121, and cannot print code for other targets.";
    UNCHECKED_FUNCTIONS = Warning "unchecked-functions",
        "The hazard checker met instructions that its timing model does not cover, or jumps whose targets are not \
         known. It has checked the rest of those functions, but no path through such an instruction.";
    INPUT_LINKED = Info "input-linked",
        "Names one input that has device code, for --verbose2.";
    NO_HOST_CODE = Info "no-host-code",
        "The registration file lists a cubin, fatbin or PTX file. No host code comes with such a file, so host \
         code cannot launch its kernels by name. nvlink says this from CUDA 13.4.";
    INPUT_SKIPPED = Note "input-skipped",
        "An input gave no device code. That is usual for host libraries, so it is otherwise mentioned only \
         when a symbol stays undefined.";
    PARTIAL_LTO = Info "partial-lto",
        "Under -dlto, an input has no LTO IR. Nothing is inlined across it, and all functions stay visible \
         to it. Compile it with -dlto.";
    NO_LTO_INPUT = Warning "no-lto-input",
        "-dlto was given to the link, but to none of the compilations.",
        cure: "compile with -dlto, or link without it";
    LTO_NEEDED = Fatal "lto-needed",
        "A file holds only LTO IR for the target. Link with -dlto, or compile it to machine code or PTX \
         too.",
        cure: "link with -dlto";
    LTO_OPTION_SPREAD = Info "lto-option-spread",
        "LTO compiles all inputs as one, so an option that only some were compiled with applies to all.";
    LTO_DROPS_CHECKS = Warning "lto-drops-checks",
        "ptxas adds stack canaries and sanitizer calls, and under -dlto it runs at link time, with the link's \
         options. It adds no canaries to a whole program.";
    LTO_OPTION_MISMATCH = Fatal "lto-option-mismatch",
        "LTO compiles all inputs as one, and they were compiled with options that contradict each other. \
         Give all the same.",
        cure: "compile all files with the same value";
    LTO_MISMATCH = Warning "lto-mismatch",
        "Files disagree about a function's prototype or a variable's size. Without -dlto that is an error. With \
         it the compiler says nothing, and may drop the code that uses the name.",
        cure: "declare it once, in a header that both files include, and compile them again";
    COMPILER_INFO = Info "compiler-info",
        "What ptxas or NVVM printed while it compiled PTX or LTO IR.";
    COMPILER_WARNING = Warning "compiler-warning",
        "ptxas or NVVM warned while it compiled PTX or LTO IR. The following lines are its own.";
    CACHE_UNWRITABLE = Warning "cache-unwritable",
        "The folder of --cache could not be made, written or kept within its size. The link is not affected, but \
         the next one will have to compile again.",
        cure: "name a folder that can be written and has room";
    COMPILER_FAILED = Fatal "compiler-failed",
        "A compiler that the link needs did not run, or refused its input. The following lines are its own.",
        cure: "mend what the compiler names, or give --cuda the toolkit that compiled the inputs";

    // Symbols
    MULTIPLE_DEFINITION = Error "multiple-definition",
        "Two files define one name. If the definition is in a header, make it inline or static, or move it \
         to one source file. Unlike a host link, a device link takes every member of an archive, so two \
         archives can clash too.",
        cure: "keep one definition, or make it inline or static";
    DECLARATION_MISMATCH = Error "declaration-mismatch",
        "Files disagree about a name's size, memory space, prototype, or whether it is __global__ or \
         __managed__. Declare it once in a header that all of them include, and rebuild stale objects.",
        cure: "declare it once, in a header that both files include, and compile them again";
    MERGE_FAILED = Fatal "merge-failed",
        "The inputs' symbols could not be merged, for the reasons given before this message.",
        cure: "mend the errors above";
    UNDEFINED_REFERENCE = Error "undefined-reference",
        "Device code uses a name that no input defines. The definition must be __device__ code that is not \
         static, be compiled with -rdc=true for the target, and be in an object or a static library on the \
         link line. A template must be instantiated in the file that defines it.",
        cure: "define it as device code in a file compiled with -rdc=true, and add that file to the link";
    ADDRESS_NEVER_CALLED = Warning "address-never-called",
        "A function stays in the output because its address is taken, but no call through a pointer has its \
         prototype. Shown with --extra-warnings.",
        cure: "remove the use of its address, or the function";

    // Resources
    TOO_MANY_REGISTERS = Error "too-many-registers",
        "A kernel's register cap, from __launch_bounds__, __maxnreg__ or -maxrregcount, also binds \
         everything that it calls, but functions in other files were compiled without knowing it. Compile \
         them with -maxrregcount, raise the cap, or link with -dlto.",
        cure: "compile the function with -maxrregcount, or raise the kernel's cap";
    REGISTERS_RAISED = Remark "registers-raised",
        "A kernel is launched with more registers than its own code needs, because of a function that it \
         can call. That may lower its occupancy.";
    UNKNOWN_STACK_SIZE = Warning "unknown-stack-size",
        "A kernel can reach a cycle of calls, so its stack has no bound that the linker can find. A call \
         through a pointer counts as going to every function of its prototype whose address is taken. If \
         the default stack is too small, set cudaLimitStackSize.",
        cure: "remove the recursion, or set cudaLimitStackSize to what the program needs";
    TOO_MUCH_SHARED = Error "too-much-shared",
        "A kernel's static shared memory is that of all functions that it can call, plus gaps where a \
         variable must have the same offset as in other kernels. Shrink the variables, or use extern \
         __shared__ memory, whose limit can be raised.",
        cure: "shrink the variables, or move some to extern __shared__ memory";
    MIXED_CTA_GROUPS = Error "mixed-cta-groups",
        "All tcgen05 instructions that a kernel can reach must have the same .cta_group.",
        cure: "give all of them the same .cta_group, or call them from different kernels";
    TOO_MUCH_CONSTANT = Error "too-much-constant",
        "All __constant__ variables of a link share one bank of 64 KiB, used or not, and so do the literals \
         and jump tables of a kernel and its callees. Move large tables to __device__ memory.",
        cure: "move the largest variables from __constant__ to __device__ memory";
    FIXED_OFFSETS = Warning "fixed-offsets",
        "nvlink -r writes offsets in constant and shared memory into the code, and this link may have moved \
         that data. Link the original objects, or make the partial link with warpld.";
    BAD_RELOCATION = Error "bad-relocation",
        "A reference cannot be filled in: the value does not fit the instruction, or its type does not suit \
         the symbol. nvlink would cut the value short without a word.",
        cure: "compile the file again, and report this with an archive from --repro if it stays";

    // Reports
    RESOURCE_USAGE = Info "resource-usage",
        "One line of the -v report. --resource-report gives more, as JSON.";
    WHY_LIVE = Info "why-live",
        "Why a function or variable is in the output or was removed, for --why-live.";
    UNKNOWN_SYMBOL = Warning "unknown-symbol",
        "No input has the name that --why-live asks about. Give it mangled, as the source spells it, \
         without its scope or parameters, in part, or with * for any text.",
        cure: "give a part of the name, or use * for any text";
    REPRO_INCOMPLETE = Warning "repro-incomplete",
        "A pass added an input that none of its options of type path names, so the archive from --repro \
         does not hold it.",
        cure: "send that file along with the archive";
    ERRORS_OMITTED = Info "errors-omitted",
        "Only the first errors of each code are shown. --error-limit sets how many.";

    // Listings, and edits from Python
    BAD_LISTING = Error "bad-listing",
        "A line of a listing is not an instruction of the cubin's architecture, or does not fit the function that it \
         is in. `warpld disasm --exact` prints the form that `warpld asm` reads.",
        cure: "change that line of the listing";
    BROKEN_DEPENDENCE = Error "broken-dependence",
        "A listing has moved an instruction past one that it depends on, or into another block. The code may then \
         compute something else, whatever its control fields are.",
        cure: "move it back, or pass --ignore-dependences to warpld asm if this is meant";
    REFUSED_EDIT = Error "refused-edit",
        "An edit from a listing or from Python breaks the rules that hold for the edits of all passes, or asks for \
         something that does not exist. The code stays as it was.",
        cure: "change the edit";

    // warpld run
    RUN_FAILED = Fatal "run-failed",
        "`warpld run` needs a program that can be started, that was linked with -cudart=shared, and that has \
         machine code for sm_75 or later.",
        cure: "name a program that was built with nvcc -cudart=shared";
    KERNEL_FAULT = Fatal "kernel-fault",
        "Under `warpld run`, a kernel has used a register before its control fields allow, gone beyond what its \
         cubin declares, made a bad access, trapped, or failed to end. A GPU may run such code without a word.",
        cure: "mend the kernel; if the fault goes away with nvlink or without a pass, please report it";
    NOT_EMULATED = Fatal "not-emulated",
        "The program needs an instruction or a part of the CUDA runtime that `warpld run` does not have. It is \
         stopped because going on could give a wrong result.",
        cure: "do without it, or run this program on a GPU";
    RUNTIME_UNUSED = Warning "runtime-unused",
        "No process under `warpld run` has called the shared CUDA runtime, so nothing was emulated. A program with \
         the static runtime, or one that uses the driver's API, goes to the real driver.",
        cure: "link the program with nvcc -cudart=shared";

    // The run itself
    UNWRITABLE_OUTPUT = Fatal "unwritable-output",
        "An output could not be written, or the program is beyond what a cubin can describe. An older file \
         of that name is left as it was.",
        cure: "name a file in a folder that exists, can be written and has room";
    OUT_OF_MEMORY = Fatal "out-of-memory",
        "The system refused warpld more memory. Raise the limit, or run fewer links at once.",
        cure: "raise the limit on memory, or run fewer links at once";
    INTERNAL_ERROR = Fatal "internal-error",
        "This is a bug in warpld. Please report it, with an archive from --repro.",
        cure: "please report this, with an archive from --repro";
}
