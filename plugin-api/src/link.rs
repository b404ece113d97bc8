//! A pass's handle to the link. [`abi::Model`] and [`abi::Edits`] say at which stages each call works.

use std::fmt::Display;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::abi::{self, Array, Bytes, Descriptor, Fact, Value, Word};
use crate::{Image, Rows, Stage};

/// The host's tables.
pub(crate) struct Services {
    pub model: &'static abi::Model,
    pub edits: &'static abi::Edits,
    pub settings: &'static abi::Settings,
    pub facts: &'static abi::Facts,
    pub diagnostics: &'static abi::Diagnostics,
    pub sass: &'static abi::Sass,
    pub decisions: &'static abi::Decisions,
}

/// Reads the link, and queues edits that the host applies when the pass returns.
pub struct Link<'a> {
    pub(crate) context: *const abi::Context,
    pub(crate) services: &'static Services,
    pub(crate) run: PhantomData<&'a abi::Context>,
}

/// Calls a function in one of the host's tables.
macro_rules! host {
    ($link:ident.$table:ident.$function:ident($($argument:expr),*)) => {{
        let function = $link.services.$table.$function;
        // SAFETY: the context is that of the present run, and the host checks all other arguments.
        unsafe { function($link.context, $($argument),*) }
    }};
}

pub(crate) use host;

macro_rules! rows {
    ($($(#[$doc:meta])* $name:ident($($id:ident)?) -> $row:ty;)*) => {$(
        $(#[$doc])*
        pub fn $name(&self $(, $id: u32)?) -> Rows<'a, $row> {
            let array = host!(self.model.$name($($id)?));
            // SAFETY: the ABI gives this type to these rows, and they last for the run.
            unsafe { Rows::new(array) }
        }
    )*};
}

pub(crate) fn text(text: &str) -> Bytes<'_> {
    Bytes::new(text.as_bytes())
}

impl<'a> Link<'a> {
    fn context(&self) -> abi::Context {
        // SAFETY: the host keeps the context alive for the run.
        unsafe { *self.context }
    }

    /// The stage at which the pass is running.
    pub fn this_stage(&self) -> Stage {
        Stage::from_code(self.stage()).expect("a pass runs only at the stages that it names")
    }

    /// The same as a `STAGE_` code.
    pub fn stage(&self) -> u32 {
        self.context().stage
    }

    /// The function that a function-scope pass is to work on.
    pub fn function(&self) -> u32 {
        self.context().function
    }

    /// The target, such as `sm_90a`.
    pub fn arch(&self) -> Bytes<'a> {
        host!(self.model.arch())
    }

    rows! {
        modules() -> abi::Module<'a>;
        symbols() -> abi::Symbol<'a>;
        sections() -> abi::Section<'a>;
        functions() -> abi::Function<'a>;
        relocations(section) -> abi::Relocation;
        attributes(function) -> abi::Attribute<'a>;
        calls(function) -> abi::Call;
        words(function) -> Word;
        kernels() -> abi::Kernel;
        shared_variables() -> abi::SharedVariable;
        /// The places in [`Link::kernels`] of those that reach a row of [`Link::shared_variables`].
        shared_users(row) -> u32;
        output_sections() -> abi::OutputSection<'a>;
        /// The variables and functions, other than kernels, that host code or the driver may look up by name.
        looked_up() -> u32;
    }

    /// The definition of a global name, or else its first mention.
    pub fn find_symbol(&self, name: impl AsRef<[u8]>) -> Option<u32> {
        let name = Bytes::new(name.as_ref());
        Some(host!(self.model.find_symbol(name))).filter(|&symbol| symbol != abi::NONE)
    }

    /// The finished cubin.
    pub fn image(&self) -> &'a [u8] {
        host!(self.model.image()).get()
    }

    /// Whether the output is to be linked again.
    pub fn is_partial(&self) -> bool {
        host!(self.model.flags()) & abi::LINK_IS_PARTIAL != 0
    }

    /// Whether unused code stays, as under `-g`.
    pub fn keeps_all_code(&self) -> bool {
        host!(self.model.flags()) & abi::LINK_KEEPS_ALL_CODE != 0
    }

    /// Empty if the output is not going to have the section in that image.
    pub fn contents_in(&self, section: u32, image: Image) -> &'a [u8] {
        host!(self.model.contents_in(section, image.code())).get()
    }

    pub fn relocations_in(&self, section: u32, image: Image) -> Rows<'a, abi::Relocation> {
        let array = host!(self.model.relocations_in(section, image.code()));
        // SAFETY: the ABI gives this type to these rows, and they last for the run.
        unsafe { Rows::new(array) }
    }

    /// Replaces an unloaded section in one image. If it is then empty in both, it is left out.
    pub fn set_section(&self, section: u32, image: Image, contents: &[u8], relocations: &[abi::Relocation]) {
        host!(self.edits.set_section(section, image.code(), Bytes::new(contents), Array::new(relocations)));
    }

    pub fn add_input(&self, path: impl AsRef<Path>) {
        let path = Bytes::new(path.as_ref().as_os_str().as_bytes());
        host!(self.edits.add_input(path));
    }

    /// Defines a variable in a `SPACE_`. Zeros follow `contents`, up to `size`.
    pub fn add_data(&self, name: &str, space: u32, size: u64, align: u64, contents: &[u8]) {
        host!(self.edits.add_data(text(name), space, size, align, Bytes::new(contents)));
    }

    /// Gives new contents to a global variable that [`Link::add_data`] made with contents.
    pub fn set_data(&self, symbol: u32, contents: &[u8], pointers: &[abi::Pointer]) {
        host!(self.edits.set_data(symbol, Bytes::new(contents), Array::new(pointers)));
    }

    pub fn add_section(&self, name: &str, contents: &[u8]) {
        host!(self.edits.add_section(text(name), Bytes::new(contents)));
    }

    pub fn add_root(&self, symbol: u32) {
        host!(self.edits.add_root(symbol));
    }

    /// Sends the uses of the symbol `from` to `to`, except in the functions `exempt`.
    pub fn redirect(&self, from: u32, to: u32, exempt: &[u32]) {
        host!(self.edits.redirect(from, to, Array::new(exempt)));
    }

    /// Sends the calls of `original` to `wrapper`, whose own calls still reach the original.
    pub fn wrap(&self, original: u32, wrapper: u32) {
        let function = self.symbols().get(wrapper).and_then(|symbol| self.symbols().get(symbol.definition));
        self.redirect(original, wrapper, function.map(|symbol| symbol.function).as_slice());
    }

    pub fn set_attribute(&self, function: u32, record: abi::Attribute<'_>) {
        host!(self.edits.set_attribute(
            function,
            record.attribute,
            record.format,
            record.number,
            record.payload
        ));
    }

    pub fn order_functions(&self, functions: &[u32]) {
        host!(self.edits.order_functions(Array::new(functions)));
    }

    pub fn set_shared_offset(&self, symbol: u32, offset: u64) {
        host!(self.edits.set_shared_offset(symbol, offset));
    }

    pub fn replace_word(&self, function: u32, index: u32, word: Word) {
        host!(self.edits.replace_word(function, index, word));
    }

    pub fn option(&self, name: &str) -> Value<'a> {
        host!(self.settings.option(text(name)))
    }

    pub fn knob(&self, name: &str) -> Value<'a> {
        host!(self.settings.knob(text(name)))
    }

    /// A required or consulted fact's value for a function, or for the link under [`abi::NONE`].
    pub fn fact(&self, fact: Fact<'_>, function: u32) -> &'a [u8] {
        host!(self.facts.get(fact, function)).get()
    }

    pub fn set_fact(&self, fact: Fact<'_>, function: u32, value: &[u8]) {
        host!(self.facts.set(fact, function, Bytes::new(value)));
    }

    /// A required or consulted fact's value for the whole link.
    pub fn link_fact(&self, fact: Fact<'_>) -> &'a [u8] {
        self.fact(fact, abi::NONE)
    }

    pub fn set_link_fact(&self, fact: Fact<'_>, value: &[u8]) {
        self.set_fact(fact, abi::NONE, value);
    }

    /// A message of a kind that the pass declares. Its further lines become notes.
    pub fn emit(&self, kind: Descriptor<'_>, message: impl Display) {
        self.emit_at(kind, abi::NONE, 0, message);
    }

    /// The same, about the byte at `offset` of a function's code. The host adds the source line.
    pub fn emit_at(&self, kind: Descriptor<'_>, function: u32, offset: u64, message: impl Display) {
        let message = message.to_string();
        host!(self.diagnostics.emit(kind.code, text(&message), function, offset));
    }

    /// Whether the user would see messages of this kind.
    pub fn is_shown(&self, kind: Descriptor<'_>) -> bool {
        host!(self.diagnostics.is_shown(kind.code)) != 0
    }

    /// Where the byte at `offset` of a function's code comes from, as `file:line`.
    pub fn locate(&self, function: u32, offset: u64) -> Option<String> {
        Some(host!(self.diagnostics.locate(function, offset)).to_string()).filter(|place| !place.is_empty())
    }

    /// A symbol's name as messages show it.
    pub fn demangle(&self, name: Bytes<'_>) -> String {
        host!(self.diagnostics.demangle(name)).to_string()
    }

    fn report(&self, severity: u32, message: impl Display) {
        let message = message.to_string();
        host!(self.diagnostics.report(severity, text(&message)));
    }

    pub fn info(&self, message: impl Display) {
        self.report(abi::SEVERITY_INFO, message);
    }

    pub fn warning(&self, message: impl Display) {
        self.report(abi::SEVERITY_WARNING, message);
    }

    /// Fails the link once the pass returns, so that it can report more errors first.
    pub fn error(&self, message: impl Display) {
        self.report(abi::SEVERITY_ERROR, message);
    }
}

/// Each gives `None` if the setting is unset or has another type.
impl<'a> Value<'a> {
    pub fn as_bool(self) -> Option<bool> {
        (self.kind == abi::TYPE_BOOL).then_some(self.integer != 0)
    }

    pub fn as_integer(self) -> Option<i64> {
        (self.kind == abi::TYPE_INTEGER).then_some(self.integer)
    }

    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.text.get()).ok().filter(|_| self.kind == abi::TYPE_STRING)
    }

    pub fn as_paths(self) -> Option<Vec<&'a Path>> {
        let paths = self.text.get().split(|&byte| byte == 0).filter(|path| !path.is_empty());
        (self.kind == abi::TYPE_PATHS)
            .then(|| paths.map(|path| Path::new(std::ffi::OsStr::from_bytes(path))).collect())
    }

    pub fn as_path(self) -> Option<&'a Path> {
        (self.kind == abi::TYPE_PATH).then(|| Path::new(std::ffi::OsStr::from_bytes(self.text.get())))
    }
}
