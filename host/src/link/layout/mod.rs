//! The `layout` phase: forms the output's code and data sections, and gives every input section and
//! variable its offset in them.

mod banks;
mod checks;
mod decision;
mod finished;
mod fixed;
mod order;
pub mod shared;
pub mod variables;

use cubin::elf::{Home, SymbolType};
use cubin::{Format, Image};
use foldhash::HashMap;
use index_vec::{IndexVec, define_index_type, index_vec};

pub use decision::{Area, Decision, Placement};

use super::resolve::Standing;
use crate::link::Pruned;
use crate::model::{FunctionId, Program, Role, SectionId, SymbolId, SymbolKind};

define_index_type! { pub struct OutputId = u32; }

/// Where everything goes.
pub struct Layout<'a> {
    pub sections: IndexVec<OutputId, OutputSection<'a>>,
    /// The sections of each function, by [`owned_slot`].
    by_owner: IndexVec<FunctionId, [Option<OutputId>; 4]>,
    by_role: HashMap<Role<'a>, OutputId>,
    /// The offset of each input section that is in the output. A callee's pool is copied into several
    /// kernels' banks, at the same offset in each.
    pub section_offsets: IndexVec<SectionId, Option<u64>>,
    /// The offsets of the twins of debug sections. Other twins lie where their sections do.
    twin_offsets: HashMap<SectionId, u64>,
    /// The offsets of the shared and common variables, and of the images' slots.
    allocated: HashMap<SymbolId, u64>,
    /// Where `extern __shared__` memory starts, for each function that uses it.
    pub dynamic_shared: HashMap<FunctionId, u64>,
    /// The images that have slots, in slot order.
    pub images: Vec<SymbolId>,
    /// Where the slots start in a parameter bank. The Mercury image has them in a section of their own.
    pub slots_start: u64,
    /// Where the variables in reserved shared memory start. The Mercury image leaves this to the driver.
    pub reserved_start: u64,
    /// The shared variables that have offsets, with the kernels that reach them.
    pub shared: Vec<shared::Placed>,
    /// For a debugger: the section under which each shared variable is listed.
    pub shared_homes: HashMap<SymbolId, Role<'a>>,
}

/// A section of code, data or debug information in the output.
pub struct OutputSection<'a> {
    pub role: Role<'a>,
    pub align: u64,
    pub size: u64,
    /// Its size in the Mercury image, if it is there.
    pub twin_size: Option<u64>,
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

fn owned_slot(role: Role<'_>) -> Option<(FunctionId, usize)> {
    match role {
        Role::Code(owner) => Some((owner, 0)),
        Role::Parameters(owner) => Some((owner, 1)),
        Role::Pool(owner) => Some((owner, 2)),
        Role::KernelShared(owner) => Some((owner, 3)),
        _ => None,
    }
}

impl<'a> Layout<'a> {
    fn empty(program: &Program<'_>) -> Self {
        Self {
            sections: IndexVec::new(),
            by_owner: IndexVec::new(),
            by_role: HashMap::default(),
            section_offsets: index_vec![None; program.sections.len()],
            twin_offsets: HashMap::default(),
            allocated: HashMap::default(),
            dynamic_shared: HashMap::default(),
            images: Vec::new(),
            slots_start: 0,
            reserved_start: 0,
            shared: Vec::new(),
            shared_homes: HashMap::default(),
        }
    }

    pub fn find(&self, role: Role<'a>) -> Option<OutputId> {
        match owned_slot(role) {
            Some((owner, slot)) => self.by_owner.get(owner)?[slot],
            None => self.by_role.get(&role).copied(),
        }
    }

    /// The size of the section with this role, if there is one.
    pub fn size(&self, role: Role<'a>) -> Option<u64> {
        Some(self.sections[self.find(role)?].size)
    }

    /// Whether a kernel's parameter bank ends with slots for textures and surfaces.
    pub fn has_slots(&self, kernel: FunctionId) -> bool {
        self.find(Role::Parameters(kernel)).is_some_and(|bank| self.sections[bank].has_slots)
    }

    /// How many of the slots are for images of this kind.
    pub fn image_count(&self, program: &Program<'_>, kind: SymbolType) -> usize {
        self.images.iter().filter(|&&id| program.symbols[id].kind == SymbolKind::Image(kind)).count()
    }

    /// Where an input section starts in its output section, if it is in the output.
    pub fn start(&self, id: SectionId, image: Image) -> Option<u64> {
        let of_twin = if image == Image::Mercury { self.twin_offsets.get(&id) } else { None };
        of_twin.copied().or(self.section_offsets[id])
    }

    /// A resolved symbol's offset in its output section, or its slot's offset if it is an image.
    /// `None` if it has no place in the output.
    pub fn offset(&self, program: &Program<'_>, id: SymbolId, image: Image) -> Option<u64> {
        let symbol = &program.symbols[id];
        match (symbol.home, image) {
            (Home::Section(section), _) if !program.sections[section].role.is_shared() => {
                let value = if image == Image::Sass { symbol.value } else { program.extent(id, image).0 };
                Some(self.start(section, image)?.wrapping_add(value))
            }
            (_, Image::Sass) if matches!(symbol.kind, SymbolKind::Image(_)) => {
                Some(self.slots_start + self.allocated.get(&id)?)
            }
            (_, Image::Sass) if program.role_of(id) == Some(Role::ReservedShared) => {
                Some(self.reserved_start + self.allocated.get(&id)?)
            }
            _ => self.allocated.get(&id).copied(),
        }
    }

    /// A shared variable's address as a debugger needs it, which counts the reserved bytes.
    pub fn debug_address(&self, Format { arch, has_capsule, .. }: Format, id: SymbolId) -> u64 {
        let is_alone = !has_capsule
            && self.shared_homes.get(&id) == Some(&Role::OtherShared)
            && self.size(Role::OtherShared) == Some(arch.reserved_shared());
        self.allocated.get(&id).copied().unwrap_or(0) + if is_alone { 0 } else { arch.reserved_shared() }
    }

    /// The section with this role, which is made if it is not there yet.
    fn section(&mut self, role: Role<'a>) -> &mut OutputSection<'a> {
        let new = || {
            self.sections.push(OutputSection {
                role,
                align: 1,
                size: 0,
                twin_size: None,
                parts: Vec::new(),
                has_slots: false,
            })
        };
        let id = match owned_slot(role) {
            Some((owner, slot)) => {
                self.by_owner.resize(self.by_owner.len().max(owner.index() + 1), [None; 4]);
                *self.by_owner[owner][slot].get_or_insert_with(new)
            }
            None => *self.by_role.entry(role).or_insert_with(new),
        };
        &mut self.sections[id]
    }

    /// Puts an input section at the end of the output section with this role.
    fn append(&mut self, program: &Program<'a>, role: Role<'a>, id: SectionId) {
        let input = &program.sections[id];
        let output = self.section(role);
        output.parts.push(id);
        self.section_offsets[id] = Some(output.reserve(input.size, input.align));
    }
}

/// If a pass has moved or discarded variables, [`variables::rearrange`] must have run.
pub fn run<'a>(link: &Pruned<'_, 'a>, decision: &Decision) -> Layout<'a> {
    if let Some(finished) = &link.finished {
        return finished::run(link, finished);
    }
    let program = &link.program;
    let mut layout = Layout::empty(program);
    layout.by_owner.reserve(program.functions.len());
    layout.sections.reserve(link.live.functions.len() + 3 * link.live.kernels.len() + program.modules.len());
    let functions = decision.function_order(link.live);
    if link.format.is_relocatable {
        place_data(link, &mut layout);
        place_unmerged(link, functions, &mut layout);
    } else {
        let place_others = || {
            place_data(link, &mut layout);
            place_commons(link, &mut layout);
            for &function in functions {
                layout.append(program, Role::Code(function), program.functions[function].code);
                if program.is_kernel(function) {
                    banks::place_own(link, &mut layout, function);
                }
            }
            banks::place_pools(link, &mut layout);
            banks::place_image_slots(link, &mut layout);
        };
        let ((), demand) = link.join(place_others, || shared::Demand::new(link));
        layout.shared = shared::place(link, demand, decision, &mut layout);
        shared::place_reserved(link, &mut layout);
        fixed::place_shared(link, &mut layout);
    }
    fixed::check(link, &layout);
    if link.format.has_capsule {
        place_twins(link, &mut layout);
    }
    checks::check_banks(link, &layout);
    checks::check_shared(link, &layout);
    checks::warn_of_fixed_offsets(link, &layout);
    layout
}

/// Joins the sections that belong to no function, in link order. The bytes of a losing variable stay,
/// but a section that holds nothing else may go.
fn place_data<'a>(link: &Pruned<'_, 'a>, layout: &mut Layout<'a>) {
    let program = &link.program;
    let mut has_variable: IndexVec<SectionId, bool> = index_vec![false; program.sections.len()];
    for (id, symbol) in program.symbols.iter_enumerated() {
        if let (SymbolKind::Variable, Home::Section(section)) = (symbol.kind, symbol.home) {
            let standing = link.resolution.standing(id);
            let is_global = program.sections[section].role == Role::Global;
            has_variable[section] |=
                !(standing == Standing::LostToWeak || is_global && standing.lost_at_once());
        }
    }
    let cuts_lost_constants = link.live.filters_kernels && link.format.conventions().cuts_lost_constants;
    let mut constants_end = 0;
    for (id, section) in program.sections.iter_enumerated() {
        match section.role {
            _ if section.is_vacated => {}
            Role::Global if !has_variable[id] => {}
            // When nvlink filters kernels it cuts these out, but leaves later symbols at their old
            // offsets. A hole keeps those offsets right.
            Role::UserConstants if !has_variable[id] && cuts_lost_constants => {
                layout.section(section.role).reserve(section.size, section.align);
            }
            Role::UserConstants => {
                layout.append(program, section.role, id);
                constants_end = layout.section(section.role).size;
            }
            Role::Global | Role::GlobalInit | Role::Debug(_) => layout.append(program, section.role, id),
            _ => {}
        }
    }
    if let Some(constants) = layout.find(Role::UserConstants) {
        layout.sections[constants].size = constants_end;
    }
}

/// In a partial link each function keeps its own sections, and shared variables get no offsets.
fn place_unmerged<'a>(link: &Pruned<'_, 'a>, functions: &[FunctionId], layout: &mut Layout<'a>) {
    let program = &link.program;
    for &winner in functions {
        let function = &program.functions[winner];
        // All copies of a kernel describe one parameter bank.
        for bank in link.resolution.copies(winner).filter_map(|copy| program.functions[copy].parameters) {
            layout.section_offsets[bank] = Some(0);
        }
        for id in
            [Some(function.code), function.parameters, function.pool, function.shared].into_iter().flatten()
        {
            layout.append(program, program.sections[id].role, id);
        }
    }
    for (id, section) in program.sections.iter_enumerated() {
        if matches!(section.role, Role::OtherShared | Role::ReservedShared) {
            layout.append(program, section.role, id);
        }
    }
}

/// Common variables follow the other zero-filled data, in reverse order of definition.
fn place_commons(link: &Pruned<'_, '_>, layout: &mut Layout<'_>) {
    for &id in link.resolution.definitions.iter().rev() {
        let symbol = &link.program.symbols[id];
        if symbol.home == Home::Common {
            let offset = layout.section(Role::Global).reserve(symbol.size, symbol.value);
            layout.allocated.insert(id, offset);
        }
    }
}

/// Sizes the sections of the Mercury image.
fn place_twins(link: &Pruned<'_, '_>, layout: &mut Layout<'_>) {
    for section in &mut layout.sections {
        section.twin_size = match section.role {
            Role::Code(_) | Role::Debug(_) => {
                let mut end = None;
                for &part in &section.parts {
                    let input = &link.program.sections[part];
                    let Some(twin) = &input.twin else { continue };
                    let start = end.unwrap_or(0_u64).next_multiple_of(input.align);
                    if section.role.owner().is_none() {
                        layout.twin_offsets.insert(part, start);
                    }
                    end = Some(start + twin.contents.len() as u64);
                }
                end
            }
            Role::Parameters(_) => section.has_slots.then(|| section.size - layout.slots_start),
            Role::ReservedShared => Some(section.size - layout.reserved_start),
            Role::Pool(_) | Role::UserConstants | Role::GlobalInit => Some(section.size),
            Role::KernelShared(_) | Role::OtherShared | Role::Global => None,
        };
    }
}
