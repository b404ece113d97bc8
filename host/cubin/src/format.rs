//! Every way in which cubins differ from one toolkit release to the next.

use std::fmt;

use crate::Arch;
use crate::info::Attribute;

/// A CUDA release as notes write it: 130 is 13.0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct Release(pub u32);

impl Release {
    /// The release whose conventions apply when nothing names one.
    pub const REFERENCE: Self = Self(130);
    /// The oldest release that warpld has been compared with.
    pub const OLDEST_KNOWN: Self = Self(129);
    /// The newest release whose output this crate was checked against.
    pub const NEWEST_KNOWN: Self = Self(135);
    /// The last attribute that [`Release::NEWEST_KNOWN`] writes.
    pub const LAST_ATTRIBUTE: Attribute = Attribute::PREEXIT_USED;

    /// Reads the start of a version such as `13.0.88`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|letter: char| !letter.is_ascii_digit()).map(str::parse::<u16>);
        let (major, minor) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
        Some(Self(u32::from(major) * 10 + u32::from(minor.min(9))))
    }

    /// 13 for 13.4.
    pub fn major(self) -> u32 {
        self.0 / 10
    }

    /// How this release's tools write cubins.
    pub fn conventions(self) -> &'static Conventions {
        CONVENTIONS.iter().rfind(|conventions| conventions.since <= self).unwrap_or(&CONVENTIONS[0])
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{}", self.major(), self.0 % 10)
    }
}

/// The habits of a run of releases.
#[derive(Debug)]
pub struct Conventions {
    since: Release,
    /// Whether every cubin has `.note.nv.cuinfo`. If not, Mercury targets have `.note.nv.cuver` and
    /// the others use ELF ABI 7, which has no notes.
    pub has_cuda_note: bool,
    /// Whether a symbol table's `sh_info` counts the local symbols that follow the global ones.
    pub counts_trailing_locals: bool,
    /// Whether `.nv.compat` describes the finalizer, in place of some older features.
    pub describes_finalizer: bool,
    /// Whether the Mercury image has a call graph and prototypes of its own.
    pub has_mercury_call_tables: bool,
    /// Whether prototypes come before the symbols' names in the string table.
    pub prototypes_come_first: bool,
    /// Whether a shared variable that only one kernel reaches is local to it, for a debugger.
    pub localises_shared: bool,
    /// Whether such a variable then stands among the local symbols.
    pub sorts_localised_shared: bool,
    /// Whether `extern __shared__` memory gets the alignment that it is declared with.
    pub aligns_dynamic_shared: bool,
    /// Whether a kernel has the `TCGEN05` flags of the functions that it calls.
    pub inherits_cta_groups: bool,
    /// Whether the finalizer pads branch targets, and marks the functions with `NVSAL_SW_WAR`.
    pub pads_reconvergence: bool,
    /// Whether a fatbin's `sm_90a` code serves a link for `sm_90`, and likewise for other numbers.
    pub picks_specific_code: bool,
    /// Whether the linker says which of the inputs that it registers have no host code.
    pub mentions_bare_inputs: bool,
    /// Whether weak copies are weighed by the register counts in their section headers. From sm_90 these
    /// are zero, so the first copy wins.
    pub weighs_header_registers: bool,
    /// Whether the finalizer gives a function's size to the first of its names, even if that is an alias.
    pub sizes_first_alias: bool,
    /// Whether a kernel filter also cuts out the sections that hold only losing copies of constants.
    pub cuts_lost_constants: bool,
    /// Whether the Mercury image's references to line programs hold the machine code's offsets.
    pub presets_line_offsets: bool,
    /// Whether the result of partial LTO comes first in the link, and makes all kernels stay.
    pub links_lto_as_plain_cubin: bool,
}

const CUDA_12: Conventions = Conventions {
    since: Release(120),
    has_cuda_note: false,
    counts_trailing_locals: false,
    describes_finalizer: false,
    has_mercury_call_tables: false,
    prototypes_come_first: true,
    localises_shared: false,
    aligns_dynamic_shared: false,
    inherits_cta_groups: false,
    pads_reconvergence: false,
    picks_specific_code: true,
    mentions_bare_inputs: false,
    weighs_header_registers: true,
    sizes_first_alias: true,
    cuts_lost_constants: true,
    sorts_localised_shared: false,
    presets_line_offsets: false,
    links_lto_as_plain_cubin: false,
};
const CUDA_13_0: Conventions = Conventions {
    since: Release(130),
    has_cuda_note: true,
    counts_trailing_locals: true,
    inherits_cta_groups: true,
    weighs_header_registers: false,
    ..CUDA_12
};
const CUDA_13_4: Conventions = Conventions {
    since: Release(134),
    describes_finalizer: true,
    has_mercury_call_tables: true,
    localises_shared: true,
    aligns_dynamic_shared: true,
    pads_reconvergence: true,
    picks_specific_code: false,
    mentions_bare_inputs: true,
    ..CUDA_13_0
};
const CUDA_13_5: Conventions = Conventions {
    since: Release(135),
    prototypes_come_first: false,
    sizes_first_alias: false,
    cuts_lost_constants: false,
    sorts_localised_shared: true,
    presets_line_offsets: true,
    links_lto_as_plain_cubin: true,
    ..CUDA_13_4
};
static CONVENTIONS: [Conventions; 4] = [CUDA_12, CUDA_13_0, CUDA_13_4, CUDA_13_5];

/// All that decides the form of a cubin.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// The GPU that the code is for.
    pub arch: Arch,
    /// The release whose conventions it follows.
    pub release: Release,
    /// Whether it holds a Mercury image beside the machine code.
    pub has_capsule: bool,
    /// Whether it is to be linked again.
    pub is_relocatable: bool,
}

impl Format {
    /// The release's conventions.
    pub fn conventions(self) -> &'static Conventions {
        self.release.conventions()
    }

    /// Whether this is ELF ABI 7: no notes, no `.nv.compat`, and barrier counts in section flags.
    pub fn is_legacy(self) -> bool {
        !self.conventions().has_cuda_note && !self.arch.is_mercury()
    }

    /// Whether there is a `.nv.compat` section.
    pub fn has_compat(self) -> bool {
        self.arch.number >= 90 && !self.is_legacy()
    }

    /// Whether there is a `.nv.rel.action` section.
    pub fn has_relocation_actions(self) -> bool {
        !self.has_capsule && !self.is_relocatable
    }

    /// The images that the cubin holds.
    pub fn images(self) -> &'static [Image] {
        if self.has_capsule { &[Image::Sass, Image::Mercury] } else { &[Image::Sass] }
    }
}

/// One of the two descriptions of a program that a cubin can hold. They share symbol numbers and the
/// layout of data, but code offsets differ.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Image {
    /// The machine code, with its tables.
    Sass,
    /// What a driver regenerates the machine code from, for another GPU of the family.
    Mercury,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_follows_the_last_conventions_before_it() {
        assert_eq!(Release::parse("13.2, V13.2.51"), Some(Release(132)));
        assert_eq!(Release::parse("thirteen"), None);
        let since = [118, 129, 132, 134, 140].map(|number| Release(number).conventions().since.0);
        assert_eq!(since, [120, 120, 130, 134, 135]);
    }
}
