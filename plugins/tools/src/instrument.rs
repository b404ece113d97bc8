//! `instrument`: calls a tool's device functions at the events that its options name.

use warpld_plugin::abi::Setting;
use warpld_plugin::{Info, Link, Pass, Result, SettingType, Space, Stage};

use crate::events::Event;
use crate::filter::{self, Filter};
use crate::tool::{self, Tool};

const EVENTS: [(&str, Event); 13] = [
    ("hooks.kernel", Event::Kernel),
    ("hooks.entry", Event::Entry),
    ("hooks.exit", Event::Exit),
    ("hooks.thread-exit", Event::ThreadExit),
    ("hooks.block", Event::Block),
    ("hooks.global", Event::Access(Space::Global)),
    ("hooks.shared", Event::Access(Space::Shared)),
    ("hooks.local", Event::Access(Space::Local)),
    ("hooks.generic", Event::Access(Space::Generic)),
    ("hooks.atomic", Event::Atomic),
    ("hooks.barrier", Event::Barrier),
    ("hooks.library-call", Event::LibraryCall),
    ("hooks.mnemonic", Event::Mnemonic),
];

const fn hook(name: &'static str, help: &'static str) -> Setting<'static> {
    Setting::of(SettingType::String, name, help)
}

/// The pass for a tool that is one CUDA file and one pipeline file.
pub struct Instrument;

impl Pass for Instrument {
    const INFO: Info =
        tool::info("instrument", "Calls a tool's device functions at the events that its options name")
            .options(&[
                Setting::of(SettingType::String, "name", "What the names of the tool's tables start with")
                    .or("tool"),
                Setting::of(
                    SettingType::Paths,
                    "runtime",
                    "The PTX, objects or archives that define the hooks",
                ),
                Setting::of(SettingType::Path, "host", "A source file to compile into the host program"),
                filter::FUNCTIONS,
                filter::SKIP,
                hook("hooks.kernel", "The hook for the start of a kernel"),
                hook("hooks.entry", "The hook for the start of each function and kernel"),
                hook("hooks.exit", "The hook for each return and exit"),
                hook("hooks.thread-exit", "The hook for the end of a thread"),
                hook("hooks.block", "The hook for the start of each basic block"),
                hook("hooks.global", "The hook for accesses to global memory"),
                hook("hooks.shared", "The hook for accesses to shared memory"),
                hook("hooks.local", "The hook for accesses to local memory"),
                hook("hooks.generic", "The hook for accesses whose space only the address tells"),
                hook("hooks.atomic", "The hook for atomic accesses, in any space"),
                hook("hooks.barrier", "The hook for barriers of blocks and warps"),
                hook("hooks.library-call", "The hook for calls from the user's code into the toolkit's"),
                hook("hooks.mnemonic", "The hook for the instructions that the option mnemonics names"),
                Setting::of(
                    SettingType::String,
                    "mnemonics",
                    "Patterns with commas between, such as HMMA,LD*",
                ),
            ]);

    fn run(link: &Link<'_>) -> Result {
        let runtime = link
            .option("runtime")
            .as_paths()
            .ok_or("set the option 'runtime' to the file that defines the hooks")?;
        let named = |&(option, event): &(&str, Event)| Some((event, link.option(option).as_str()?));
        let tool = Tool {
            name: link.option("name").as_str().unwrap_or_default(),
            files: runtime.iter().map(|path| path.display().to_string()).collect(),
            hooks: EVENTS.iter().filter_map(named).collect(),
            mnemonics: filter::patterns(link, "mnemonics").unwrap_or_default(),
            filter: Filter::from_options(link),
        };
        tool.run(link)?;
        if link.this_stage() == Stage::Loaded {
            check(&tool)?;
            for path in runtime {
                if path.extension().is_some_and(|extension| extension == "cu") {
                    return Err(format!(
                        "compile the runtime first, with nvcc -rdc=true -ptx {}",
                        path.display()
                    )
                    .into());
                }
                link.add_input(path);
            }
            if let Some(path) = link.option("host").as_path() {
                let code = std::fs::read(path)
                    .map_err(|error| format!("could not read '{}': {error}", path.display()))?;
                link.add_host_code(&path.to_string_lossy(), &code);
            }
        }
        Ok(())
    }
}

fn check(tool: &Tool<'_>) -> Result {
    if tool.hooks.is_empty() {
        return Err("no hook is named; set an option such as hooks.global".into());
    }
    if tool.hooks.iter().any(|&(event, _)| event == Event::Mnemonic) == tool.mnemonics.is_empty() {
        return Err("the options 'mnemonics' and 'hooks.mnemonic' need each other".into());
    }
    if !tool.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(format!("the name '{}' must be made of letters, digits and '_'", tool.name).into());
    }
    Ok(())
}
