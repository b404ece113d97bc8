//! The functions that instrumented code calls.

use warpld_plugin::abi::{self, Descriptor};

pub const PREFIX: &str = "__cuda_sanitizer_memcheck_";
pub const BAD_HOOK: Descriptor<'static> = Descriptor::new(
    "bad-hook",
    abi::SEVERITY_ERROR,
    "A hook's replacement must be a device function with the hook's prototype. Neither it nor anything that it calls may be instrumented, since its own accesses would call it again.",
);
pub const IDLE_HOOK: Descriptor<'static> = Descriptor::new(
    "idle-hook",
    abi::SEVERITY_WARNING,
    "A replacement was given for a hook that no input calls. Compile with --sanitize=memcheck, or from CUDA 13.4 with -fdevice-sanitize=memcheck.",
);

pub struct Hook {
    /// What follows [`PREFIX`].
    pub name: &'static str,
    /// From the oldest to the newest.
    prototypes: &'static [Prototype],
}

struct Prototype {
    /// The first toolkit that has it, such as 134 for CUDA 13.4.
    since: u32,
    /// A letter for the result, and one for each parameter.
    letters: &'static str,
}

/// For a prototype that a hook has had from the start.
const ALWAYS: u32 = 0;

pub const HOOKS: [Hook; 8] = [
    Hook { name: "fabric_endpoint_has_counted_ops", prototypes: &[Prototype { since: 135, letters: "#vi" }] },
    Hook { name: "free", prototypes: &[Prototype { since: ALWAYS, letters: "#vll" }] },
    Hook {
        name: "generic",
        prototypes: &[
            Prototype { since: ALWAYS, letters: "#vlllliiii" },
            Prototype { since: 134, letters: "#vlllliii" },
        ],
    },
    Hook { name: "global", prototypes: &[Prototype { since: ALWAYS, letters: "#vllllii" }] },
    Hook { name: "local", prototypes: &[Prototype { since: ALWAYS, letters: "#vlliiii" }] },
    Hook { name: "malloc", prototypes: &[Prototype { since: ALWAYS, letters: "#lll" }] },
    Hook { name: "readmetadata", prototypes: &[Prototype { since: ALWAYS, letters: "#lll" }] },
    Hook { name: "shared", prototypes: &[Prototype { since: ALWAYS, letters: "#vlliiiii" }] },
];

impl Hook {
    pub fn symbol_name(&self) -> String {
        format!("{PREFIX}{}", self.name)
    }

    /// The prototype that a replacement must have, if `toolkit` is that of the instrumented inputs.
    pub fn prototype(&self, toolkit: Option<u32>, offered: &[u8]) -> &'static str {
        let (oldest, newest) = (&self.prototypes[0], &self.prototypes[self.prototypes.len() - 1]);
        let fitting = match toolkit {
            Some(toolkit) => self.prototypes.iter().rfind(|known| known.since <= toolkit).unwrap_or(oldest),
            // With nothing instrumented, the prototype of any toolkit will do.
            None => {
                self.prototypes.iter().find(|known| known.letters.as_bytes() == offered).unwrap_or(newest)
            }
        };
        fitting.letters
    }
}

/// As in `void (64 bits, 32 bits)`.
pub fn describe(prototype: &str) -> String {
    let mut words = prototype.trim_start_matches('#').chars().map(|letter| match letter {
        'v' => "void".into(),
        'i' => "32 bits".into(),
        'l' => "64 bits".into(),
        other => other.to_string(),
    });
    let result = words.next().unwrap_or_default();
    let parameters: Vec<String> = words.collect();
    format!("{result} ({})", parameters.join(", "))
}
