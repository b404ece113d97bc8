//! The order of an image's code and data, and the tables that go with them. These are made in parallel.

use cubin::Image;
use cubin::elf::SectionType;

use super::attributes::Attributes;
use super::numbering::{SymbolNumbers, is_last};
use super::relocations;
use crate::link::Linked;
use crate::link::layout::OutputId;
use crate::model::Role;

/// What one image has beside its code and data.
pub struct Companions {
    pub image: Image,
    /// Its code and data, in file order.
    pub order: Vec<OutputId>,
    pub of_program: Vec<Vec<u8>>,
    /// For each of `order`: its attributes, and the sizes of its [`RELOCATION_KINDS`].
    pub of_sections: Vec<(Option<Vec<u8>>, [u64; 3])>,
}

pub const RELOCATION_KINDS: [SectionType; 3] =
    [SectionType::REL, SectionType::RELA, SectionType::RESOLVED_RELA];

impl Companions {
    pub fn new(link: &Linked<'_, '_>, numbers: &SymbolNumbers, image: Image) -> Self {
        let sections = &link.layout.sections;
        let is_there = |&id: &OutputId| image == Image::Sass || sections[id].twin_size.is_some();
        let mut order: Vec<_> = sections.indices().filter(is_there).collect();
        order.sort_by_cached_key(|&id| rank(link, id));
        let attributes = Attributes::new(link, numbers, image);
        let of_sections = link.workers.map(&order, 512, |&target| {
            let size = |kind| {
                relocations::Table { target, image, kind }.runs(link, numbers).map(|(_, size)| size).sum()
            };
            let records = match sections[target].role {
                Role::Code(function) => attributes.of_function(function),
                _ => None,
            };
            (records, RELOCATION_KINDS.map(size))
        });
        Self { image, order, of_program: attributes.of_program(), of_sections }
    }
}

/// Sections are grouped by this rank, so that each segment is one run of them.
fn rank(link: &Linked<'_, '_>, id: OutputId) -> u8 {
    match link.layout.sections[id].role {
        Role::Debug(_) => 0,
        _ if is_last(link, id) => 5,
        Role::Parameters(_) | Role::Pool(_) | Role::UserConstants => 1,
        Role::Code(_) => 2,
        Role::GlobalInit => 3,
        Role::KernelShared(_) | Role::OtherShared | Role::ReservedShared | Role::Global => 4,
    }
}
