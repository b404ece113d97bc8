//! String tables that are sized first and written later, since mangled names make them large.

use cubin::Image;
use cubin::elf::names;

use crate::model::{Program, Role};

/// A string in pieces, such as `.rela`, `.text.` and a function's name.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Name<'a> {
    pub outer: &'static str,
    pub prefix: &'static str,
    pub stem: &'a [u8],
}

impl<'a> Name<'a> {
    pub fn fixed(prefix: &'static str) -> Self {
        Self { prefix, ..Self::default() }
    }

    pub fn plain(stem: &'a [u8]) -> Self {
        Self { stem, ..Self::default() }
    }

    /// The name of the symbol of the output section with this role.
    pub fn of_section_symbol(program: &Program<'a>, role: Role<'a>, image: Image) -> Self {
        let prefix = match (role, image) {
            (Role::Code(_), _) => names::CODE,
            (Role::Parameters(_), Image::Sass) => names::PARAMETERS,
            (Role::Parameters(_), Image::Mercury) => names::MERCURY_IMAGE_SLOTS,
            (Role::Pool(_), Image::Sass) => names::POOL,
            (Role::Pool(_), Image::Mercury) => names::MERCURY_POOL,
            (Role::UserConstants, Image::Sass) => names::USER_CONSTANTS,
            (Role::UserConstants, Image::Mercury) => names::MERCURY_USER_CONSTANTS,
            (Role::KernelShared(_), _) => names::KERNEL_SHARED,
            (Role::OtherShared, _) => names::OTHER_SHARED,
            (Role::ReservedShared, _) => names::RESERVED_SHARED,
            (Role::GlobalInit, _) => names::GLOBAL_INIT,
            (Role::Global, _) => names::GLOBAL,
            (Role::Debug(name), _) => return Self::plain(name),
        };
        Self { prefix, ..Self::plain(role.owner().map_or(&[], |owner| program.function_symbol(owner).name)) }
    }

    /// The name of the section itself.
    pub fn of_section(program: &Program<'a>, role: Role<'a>, image: Image) -> Self {
        let name = Self::of_section_symbol(program, role, image);
        match (role, image) {
            (Role::Code(_), Image::Mercury) => Self { outer: names::CAPSULE, ..name },
            _ => name.within(image),
        }
    }

    /// The name that a section of this name has in `image`.
    pub fn within(self, image: Image) -> Self {
        if image == Image::Mercury { Self { outer: names::MERCURY, ..self } } else { self }
    }

    /// The bytes that it takes in a table, the final NUL included.
    pub fn size(&self) -> u64 {
        (self.outer.len() + self.prefix.len() + self.stem.len() + 1) as u64
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for piece in [self.outer.as_bytes(), self.prefix.as_bytes(), self.stem, &[0]].iter() {
            out.extend_from_slice(piece);
        }
    }
}

pub struct StringTable<'a> {
    pub names: Vec<Name<'a>>,
    pub size: u64,
}

impl<'a> StringTable<'a> {
    /// A table that holds the empty string at offset 0.
    pub fn new() -> Self {
        Self { names: vec![Name::default()], size: 1 }
    }

    /// Returns the name's offset, which is only meaningful while the table [fits](Self::fits).
    pub fn add(&mut self, name: Name<'a>) -> u32 {
        let offset = self.size as u32;
        self.size += name.size();
        self.names.push(name);
        offset
    }

    pub fn fits(&self) -> bool {
        self.size <= u32::MAX.into()
    }
}
