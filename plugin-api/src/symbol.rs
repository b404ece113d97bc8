//! Symbols, with types in place of the ABI's bare numbers.

use std::fmt;

use crate::abi::{self, Bytes};
use crate::link::host;
use crate::{Function, FunctionId, Link, Space, SymbolKind};

/// A symbol's id. It is the same at every stage, so it can be kept in a fact.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
pub struct SymbolId(pub u32);

/// One module's definition or declaration of a name. It is shown as that name.
#[derive(Clone, Copy)]
pub struct Symbol<'l> {
    pub(crate) link: &'l Link<'l>,
    pub(crate) id: u32,
    row: &'l abi::Symbol<'l>,
}

impl Link<'_> {
    /// `None` if there is no symbol with this id.
    pub fn symbol_with(&self, SymbolId(id): SymbolId) -> Option<Symbol<'_>> {
        Some(Symbol { link: self, id, row: self.symbols().get(id)? })
    }

    /// Those of all modules, in link order.
    pub fn all_symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        self.symbols().with_ids().map(|(id, row)| Symbol { link: self, id, row })
    }

    /// The definition of a global name, or else its first mention.
    pub fn symbol_named(&self, name: impl AsRef<[u8]>) -> Option<Symbol<'_>> {
        self.symbol_with(SymbolId(self.find_symbol(name)?))
    }

    /// A symbol that the host has named.
    pub(crate) fn known_symbol(&self, id: u32) -> Symbol<'_> {
        Symbol { link: self, id, row: self.symbols().get(id).expect("the host names symbols that exist") }
    }

    /// At the loaded stage: defines a global or constant variable. Zeros follow `contents`, up to `size`.
    pub fn add_variable(&self, name: &str, space: Space, size: u64, align: u64, contents: &[u8]) {
        self.add_data(name, space.code(), size, align, contents);
    }
}

impl<'l> Symbol<'l> {
    pub fn id(self) -> SymbolId {
        SymbolId(self.id)
    }

    /// All that the ABI says about it.
    pub fn row(self) -> &'l abi::Symbol<'l> {
        self.row
    }

    pub fn name(self) -> Bytes<'l> {
        self.row.name
    }

    /// The input that it comes from, as messages name it.
    pub fn file(self) -> Bytes<'l> {
        self.link.modules()[self.row.module].name
    }

    pub fn kind(self) -> SymbolKind {
        SymbolKind::of(self.row.kind)
    }

    pub fn space(self) -> Space {
        Space::of(self.row.space)
    }

    pub fn size(self) -> u64 {
        self.row.size
    }

    /// From the laid-out stage on, its offset in its output section or in shared memory.
    pub fn offset(self) -> Option<u64> {
        Some(self.row.offset).filter(|&offset| offset != abi::NO_OFFSET)
    }

    pub fn is_defined(self) -> bool {
        self.row.flags & abi::IS_DEFINED != 0
    }

    pub fn is_local(self) -> bool {
        self.row.flags & abi::IS_LOCAL != 0
    }

    pub fn is_weak(self) -> bool {
        self.row.flags & abi::IS_WEAK != 0
    }

    pub fn is_kernel(self) -> bool {
        self.row.flags & abi::IS_KERNEL != 0
    }

    pub fn is_managed(self) -> bool {
        self.row.flags & abi::IS_MANAGED != 0
    }

    pub fn is_address_taken(self) -> bool {
        self.row.flags & abi::IS_ADDRESS_TAKEN != 0
    }

    /// The function in whose code it lies.
    pub fn function(self) -> Option<Function<'l>> {
        self.link.function_with(FunctionId(self.row.function))
    }

    /// From the resolved stage on, the symbol that stands for its name.
    pub fn definition(self) -> Option<Self> {
        self.link.symbol_with(SymbolId(self.row.definition))
    }

    /// Up to the resolved stage: keeps it, and all that it reaches.
    pub fn add_root(self) {
        self.link.add_root(self.id);
    }

    /// At the resolved stage: sends its uses to `other`, except in the functions `exempt`.
    pub fn redirect_to(self, other: Self, exempt: &[Function<'_>]) {
        let exempt: Vec<_> = exempt.iter().map(|function| function.id().0).collect();
        self.link.redirect(self.id, other.id, &exempt);
    }

    /// At the resolved stage: sends its calls to `wrapper`, whose own calls still reach it.
    pub fn wrap_with(self, wrapper: Self) {
        self.link.wrap(self.id, wrapper.id);
    }

    /// Gives new contents to a global variable that [`Link::add_variable`] made with contents.
    pub fn set_data(self, contents: &[u8], pointers: &[abi::Pointer]) {
        self.link.set_data(self.id, contents, pointers);
    }

    /// Eight bytes at `offset` of such contents, which the driver fills with this variable's address.
    pub fn pointer_at(self, offset: u64) -> abi::Pointer {
        abi::Pointer { offset, symbol: self.id }
    }

    /// At the loaded stage: makes this definition the one that counts for its name.
    pub fn choose(self) {
        let link = self.link;
        host!(link.decisions.choose_definition(self.id));
    }

    /// At the resolved stage: keeps this function or variable, and all that it reaches.
    pub fn keep(self) {
        let link = self.link;
        host!(link.decisions.keep(self.id));
    }

    /// At the resolved stage: drops this function or variable. Nothing that stays may refer to it.
    pub fn discard(self) {
        let link = self.link;
        host!(link.decisions.discard(self.id));
    }

    /// At the resolved stage: drops this function or variable, and sends its uses to `stand_in`.
    pub fn fold_into(self, stand_in: Self) {
        let link = self.link;
        host!(link.decisions.fold(self.id, stand_in.id));
    }

    /// At the resources stage: gives this variable an offset within its area.
    pub fn place_at(self, offset: u64) {
        let link = self.link;
        host!(link.decisions.place(self.id, offset));
    }
}

impl PartialEq for Symbol<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Symbol<'_> {}

impl fmt::Display for Symbol<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(out)
    }
}
