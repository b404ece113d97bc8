//! The passes on offer: the built-in ones, and those of the plugin files that the user named.

#![expect(unsafe_code, reason = "this is the ABI boundary")]

use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

use abi_stable::abi_stability::abi_checking::check_layout_compatibility;
use abi_stable::type_layout::TypeLayout;
use warpld_plugin::abi::{self, Array};
use warpld_plugin::export;

use super::services::get_interface;
use super::{Entry, Fact, Pass, Setting, Type, codes, descriptors, is_plain_name};
use crate::base::diagnostics::{Descriptor, catalogue, cause, last_words};
use crate::link::Stage;

const ENTRY: &str = "warpld_plugin_entry";
const BUILT_IN: &[abi::Pass<'static>] = &[
    export::describe::<warpld_sanitizer::Sanitizer>(),
    export::describe::<warpld_mercury::Decode>(),
    export::describe::<warpld_converter::Dce>(),
    export::describe::<warpld_converter::CopyProp>(),
    export::describe::<warpld_converter::Swap>(),
    export::describe::<warpld_mercury::PostFix>(),
    export::describe::<warpld_mercury::Expand>(),
    export::describe::<warpld_mercury::Scoreboard>(),
    export::describe::<warpld_mercury::Wars>(),
    export::describe::<warpld_mercury::Opex>(),
    export::describe::<warpld_mercury::Conservative>(),
    export::describe::<warpld_mercury::Complete>(),
    export::describe::<warpld_mercury::Encode>(),
    export::describe::<warpld_verify::Verify>(),
    export::describe::<warpld_shared_pack::SharedPack>(),
    export::describe::<warpld_small::GcData>(),
    export::describe::<warpld_small::Icf>(),
    export::describe::<warpld_small::StripDeadDebug>(),
    export::describe::<warpld_tools::Instrument>(),
    export::describe::<warpld_tools::Coverage>(),
    export::describe::<warpld_tools::Racecheck>(),
    export::describe::<warpld_tools::Memcheck>(),
];

/// These were not built in at the first release. A plugin from then may have given its own pass such a name.
const NEWER: &[abi::Pass<'static>] = &[
    export::describe::<warpld_mercury::Complete>(),
    export::describe::<warpld_small::GcData>(),
    export::describe::<warpld_small::Icf>(),
    export::describe::<warpld_small::StripDeadDebug>(),
    export::describe::<warpld_tools::Instrument>(),
    export::describe::<warpld_tools::Coverage>(),
    export::describe::<warpld_tools::Racecheck>(),
    export::describe::<warpld_tools::Memcheck>(),
];

pub struct Registry {
    pub passes: Vec<Pass>,
    files: Vec<PathBuf>,
}

impl Registry {
    pub fn built_in() -> Self {
        // SAFETY: the SDK made this description, for this very host.
        let passes = unsafe { read_passes(export::enter(get_interface, BUILT_IN), None) };
        Self { passes: passes.expect("the built-in passes describe themselves rightly"), files: Vec::new() }
    }

    /// Whether the built-in pass of this name leaves the name to a plugin's pass without being asked.
    pub fn gives_way(name: &str) -> bool {
        NEWER.iter().any(|pass| pass.name.get() == name.as_bytes())
    }

    pub fn find(&self, name: &str) -> Option<&Pass> {
        self.passes.iter().find(|pass| pass.name == name)
    }

    /// The host's kinds of message, then those of the passes.
    pub fn descriptors(&self) -> impl Iterator<Item = &'static Descriptor> {
        catalogue::ALL.iter().chain(self.passes.iter().flat_map(|pass| &pass.descriptors)).copied()
    }

    /// Opens a plugin and returns its passes, or none if it is open already. It is never closed,
    /// since its threads and hooks may outlive any pass.
    pub fn open(&mut self, path: &Path) -> Result<Vec<Pass>, String> {
        // The system's search path is not to be tried, so the path must be absolute.
        let file = path.canonicalize().map_err(|error| cause(&error))?;
        if self.files.contains(&file) {
            return Ok(Vec::new());
        }
        self.files.push(file.clone());
        let _blame = last_words::blame(
            &format!("plugin '{}' crashed while it was being loaded", path.display()),
            &format!("plugin '{}'", path.display()),
        );
        let detail = |error: libloading::Error| {
            std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string)
        };
        // SAFETY: a plugin is trusted code that follows the ABI; the user chose to run it.
        unsafe {
            let flags = libloading::os::unix::RTLD_NOW | libloading::os::unix::RTLD_LOCAL;
            let library =
                Box::leak(Box::new(libloading::os::unix::Library::open(Some(&file), flags).map_err(detail)?));
            let entry = library.get::<unsafe extern "C" fn(abi::GetInterface) -> *const abi::Plugin>(ENTRY);
            let entry =
                entry.map_err(|_| format!("it does not export {ENTRY}, so it is not a warpld plugin"))?;
            read_passes(entry(get_interface), Some(path))
        }
    }
}

/// Copies the rows of a plugin's array. Fields that its rows are too short for are zero.
///
/// # Safety
///
/// The array must be valid, its rows must be some version of `T`, and all zeros must be a `T`.
pub(super) unsafe fn rows<T>(array: Array) -> Vec<T> {
    let count = if array.data.is_null() { 0 } else { array.count };
    let copy = |index: usize| {
        let mut row = MaybeUninit::<T>::zeroed();
        // SAFETY: the copy stays within both rows.
        unsafe {
            let source = array.data.cast::<u8>().add(index * array.stride);
            row.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(source, array.stride.min(size_of::<T>()));
            row.assume_init()
        }
    };
    (0..count).map(copy).collect()
}

/// # Safety
///
/// `plugin` must be null, or what a plugin's entry point returned.
unsafe fn read_passes(plugin: *const abi::Plugin, file: Option<&Path>) -> Result<Vec<Pass>, String> {
    // SAFETY: every version of the struct starts with these two numbers.
    let Some(&[size, version]) = (unsafe { plugin.cast::<[u32; 2]>().as_ref() }) else {
        return Err("its entry point returned null".into());
    };
    if version > abi::ABI_VERSION {
        return Err(format!(
            "it needs plugin ABI {version}, and this warpld has {}: use a newer warpld",
            abi::ABI_VERSION
        ));
    }
    // SAFETY: the plugin has stated the size of its struct, and a layout is the SDK's static one.
    let (plugin, layout) = unsafe {
        let plugin = rows::<abi::Plugin>(Array { data: plugin.cast(), count: 1, stride: size as usize })[0];
        (plugin, plugin.layout.cast::<TypeLayout>().as_ref())
    };
    if let Some(Err(error)) =
        layout.filter(|_| file.is_some()).map(|layout| check_layout_compatibility(layout, export::LAYOUT))
    {
        tracing::debug!("{error}");
        return Err("the layout of its ABI structs is not warpld's: rebuild it with an unchanged SDK".into());
    }
    // SAFETY: the ABI gives this type to these rows.
    let passes = unsafe { rows::<abi::Pass<'_>>(plugin.passes) };
    if passes.is_empty() {
        return Err("it offers no pass".into());
    }
    let read = |pass: &abi::Pass<'_>| {
        // SAFETY: the row comes from the plugin.
        unsafe { read_pass(pass, file) }.map_err(|fault| format!("its pass '{}' {fault}", pass.name))
    };
    passes.iter().map(read).collect()
}

/// # Safety
///
/// The pass's arrays must be as the ABI says.
unsafe fn read_pass(pass: &abi::Pass<'_>, file: Option<&Path>) -> Result<Pass, String> {
    let name = pass.name.to_string();
    if !is_plain_name(&name) {
        return Err("needs a name of letters, digits, '-' and '_'".into());
    }
    let unknown_stage = "names an unknown stage";
    let default_stage = codes::stage_of(pass.stage).ok_or(unknown_stage)?;
    let stages = codes::stages_of(pass.other_stages | 1 << pass.stage).ok_or(unknown_stage)?;
    let repeats = codes::stages_of(pass.repeats).ok_or(unknown_stage)?;
    let runs_per_function = match pass.scope {
        abi::SCOPE_LINK => false,
        abi::SCOPE_FUNCTION if stages.iter().chain(&repeats).all(|&stage| stage == Stage::Code) => true,
        abi::SCOPE_FUNCTION => return Err("has function scope, which only the code stage allows".into()),
        _ => return Err("names an unknown scope".into()),
    };
    // SAFETY: as promised.
    let settings =
        |array| unsafe { rows::<abi::Setting<'_>>(array) }.iter().map(read_setting).collect::<Result<_, _>>();
    // SAFETY: as promised.
    let facts =
        |array| unsafe { rows::<abi::Fact<'_>>(array) }.into_iter().map(Fact::from).collect::<Vec<_>>();
    // SAFETY: as promised.
    let declared = unsafe { rows::<abi::Descriptor<'_>>(pass.descriptors) };
    Ok(Pass {
        descriptors: declared
            .iter()
            .map(|declared| descriptors::read(&name, declared))
            .collect::<Result<_, _>>()?,
        name,
        summary: pass.summary.to_string(),
        file: file.map(Path::to_owned),
        default_stage,
        stages,
        repeats,
        runs_per_function,
        needs_link: pass.flags & abi::PASS_NEEDS_LINK != 0,
        options: settings(pass.options)?,
        knobs: settings(pass.knobs)?,
        required: facts(pass.required),
        provided: [pass.provided, pass.assumed].into_iter().flat_map(facts).collect(),
        consulted: facts(pass.consulted),
        assumed: facts(pass.assumed),
        invalidated: facts(pass.invalidated),
        run: Entry::Abi(pass.run.ok_or("has no run function")?),
    })
}

fn read_setting(setting: &abi::Setting<'_>) -> Result<Setting, String> {
    let (name, fallback) = (setting.name.to_string(), setting.fallback.to_string());
    let kind = match setting.kind {
        abi::TYPE_BOOL => Type::Bool,
        abi::TYPE_INTEGER => Type::Integer,
        abi::TYPE_STRING => Type::String,
        abi::TYPE_PATH => Type::Path,
        abi::TYPE_PATHS => Type::Paths,
        _ => return Err(format!("gives '{name}' an unknown type")),
    };
    let parse = || {
        kind.parse(&fallback)
            .ok_or_else(|| format!("gives '{name}' the default '{fallback}', which is not {kind}"))
    };
    let default = (!fallback.is_empty()).then(parse).transpose()?;
    Ok(Setting { name, help: setting.help.to_string(), kind, default })
}
