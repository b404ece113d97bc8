//! The `layout` phase: forms the output's code and data sections, and gives every input section and
//! variable its offset in them.

mod banks;
mod order;
mod shared;

use cubin::arch::BANK_SIZE;
use cubin::elf::Home;
use foldhash::HashMap;
use index_vec::{IndexVec, define_index_type, index_vec};

use super::Link;
use crate::diagnostics::{Outcome, catalogue};
use crate::model::{FunctionId, Program, Role, SectionId, SymbolId};

define_index_type! { pub struct OutputId = u32; }

/// Where everything goes.
#[derive(Default)]
pub struct Layout<'a> {
    pub sections: IndexVec<OutputId, OutputSection<'a>>,
    by_role: HashMap<Role<'a>, OutputId>,
    /// The offset of each input section that is in the output. A callee's pool is copied into several
    /// kernels' banks, at the same offset in each.
    pub section_offsets: IndexVec<SectionId, Option<u64>>,
    /// The offsets of the shared and common variables, and of the images' slots.
    allocated: HashMap<SymbolId, u64>,
    /// Where `extern __shared__` memory starts, for each function that uses it.
    pub dynamic_shared: HashMap<FunctionId, u64>,
    /// The images that have slots, in slot order.
    pub images: Vec<SymbolId>,
    /// For a debugger: the kernel under whose section each shared variable is listed.
    pub shared_homes: HashMap<SymbolId, FunctionId>,
}

/// A section of code, data or debug information in the output.
pub struct OutputSection<'a> {
    pub role: Role<'a>,
    pub align: u64,
    pub size: u64,
    /// Its input sections, by rising offset. Gaps are zero.
    pub parts: Vec<SectionId>,
    /// Whether it ends with a slot for each of [`Layout::images`].
    pub has_slots: bool,
}

impl OutputSection<'_> {
    /// Takes `size` bytes at the end, and returns their offset.
    fn reserve(&mut self, size: u64, align: u64) -> u64 {
        let offset = self.size.next_multiple_of(align);
        (self.size, self.align) = (offset + size, self.align.max(align));
        offset
    }
}

impl<'a> Layout<'a> {
    pub fn find(&self, role: Role<'a>) -> Option<OutputId> {
        self.by_role.get(&role).copied()
    }

    /// The size of the section with this role, if there is one.
    pub fn size(&self, role: Role<'a>) -> Option<u64> {
        Some(self.sections[self.find(role)?].size)
    }

    /// A resolved symbol's offset in its output section, or its slot's offset if it is an image.
    /// `None` if it has no place in the output.
    pub fn offset(&self, program: &Program<'_>, id: SymbolId) -> Option<u64> {
        let symbol = &program.symbols[id];
        match symbol.home {
            Home::Section(section) if !program.sections[section].role.is_shared() => {
                Some(self.section_offsets[section]? + symbol.value)
            }
            _ => self.allocated.get(&id).copied(),
        }
    }

    /// The section with this role, which is made if it is not there yet.
    fn section(&mut self, role: Role<'a>) -> &mut OutputSection<'a> {
        let new = || {
            self.sections.push(OutputSection { role, align: 1, size: 0, parts: Vec::new(), has_slots: false })
        };
        let id = *self.by_role.entry(role).or_insert_with(new);
        &mut self.sections[id]
    }

    /// Puts an input section at the end of the output section of its role.
    fn append(&mut self, program: &Program<'a>, id: SectionId) {
        let input = &program.sections[id];
        let output = self.section(input.role);
        output.parts.push(id);
        self.section_offsets[id] = Some(output.reserve(input.size, input.align));
    }
}

pub fn run(link: &mut Link<'_>) -> Outcome {
    let program = &link.program;
    let mut layout =
        Layout { section_offsets: index_vec![None; program.sections.len()], ..Layout::default() };
    layout.by_role.reserve(link.live.functions.len() + 2 * link.live.kernels.len());
    for (id, section) in program.sections.iter_enumerated() {
        if section.role.owner().is_none() && !section.role.is_shared() {
            layout.append(program, id);
        }
    }
    place_commons(link, &mut layout);
    for &id in &link.live.functions {
        let function = &program.functions[id];
        let own_pool = function.pool.filter(|_| program.is_kernel(id));
        [Some(function.code), function.parameters, own_pool]
            .into_iter()
            .flatten()
            .for_each(|section| layout.append(program, section));
    }
    banks::place_pools(link, &mut layout);
    banks::place_image_slots(link, &mut layout);
    shared::place(link, &mut layout);
    check_limits(link, &layout);
    link.layout = layout;
    Ok(())
}

/// Common variables follow the other zero-filled data, in reverse order of first mention.
fn place_commons(link: &Link<'_>, layout: &mut Layout<'_>) {
    for &id in link.resolution.symbols.iter().rev() {
        let symbol = &link.program.symbols[id];
        if symbol.home == Home::Common {
            let offset = layout.section(Role::Global).reserve(symbol.size, symbol.value);
            layout.allocated.insert(id, offset);
        }
    }
}

fn check_limits(link: &Link<'_>, layout: &Layout<'_>) {
    let arch = link.options.arch;
    let name = |kernel| link.program.function_symbol(kernel).text();
    for section in &layout.sections {
        let size = section.size;
        let problem = match section.role {
            Role::UserConstants if size > BANK_SIZE => catalogue::TOO_MUCH_CONSTANT
                .with(format!("File uses too much global constant data ({size:#x} bytes, {BANK_SIZE:#x} max)")),
            Role::Pool(kernel) | Role::Parameters(kernel) if size > BANK_SIZE => catalogue::TOO_MUCH_CONSTANT.with(format!(
                "Entry function '{}' uses too much data for compiler-generated constants ({size:#x} bytes, {BANK_SIZE:#x} max)",
                name(kernel)
            )),
            Role::KernelShared(kernel) if size > arch.shared_limit() + arch.reserved_shared() => {
                catalogue::TOO_MUCH_SHARED.with(format!(
                    "Entry function '{}' uses too much shared data ({:#x} bytes, {:#x} max)",
                    name(kernel),
                    size - arch.reserved_shared(),
                    arch.shared_limit()
                ))
            }
            _ => continue,
        };
        link.diagnostics.emit(problem);
    }
}
