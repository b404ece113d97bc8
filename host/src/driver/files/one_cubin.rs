//! Rewrites one cubin, with memory of its own that is freed afterwards.

use std::path::PathBuf;

use cubin::{Arch, elf, stamp};
use foldhash::HashSet;
use wildmatch::WildMatch;

use super::Misses;
use crate::base::Context;
use crate::base::diagnostics::{Diagnostics, Outcome, catalogue, demangled, qualified, text};
use crate::base::options::{BinaryKind, Options};
use crate::base::storage::{Access, Storage};
use crate::base::toolkit::Toolkit;
use crate::base::workers::Workers;
use crate::driver::pipeline::{Pipeline, Step};
use crate::driver::{Inspection, rewrite_chosen};
use crate::input::{self, Compiled, whole_programs};
use crate::output::HostPart;

/// What is the same for all cubins.
pub struct Rewriter<'r> {
    pub pipeline: &'r Pipeline,
    pub inspection: &'r Inspection,
    pub binary_kind: Option<BinaryKind>,
    /// The toolkit that the user has named.
    pub toolkit: Option<PathBuf>,
    /// Empty for all.
    pub functions: Vec<WildMatch>,
    pub has_work: bool,
    pub compiled: Compiled,
}

/// What has come of one cubin or of several.
#[derive(Default)]
pub struct Worked {
    /// `None` if the cubin is as it was.
    pub image: Option<Vec<u8>>,
    pub host: Option<HostPart>,
    pub misses: Misses,
    /// Whether any function is among those that the user has chosen.
    pub has_match: bool,
}

impl Worked {
    pub fn merge(&mut self, other: Self) {
        match (&mut self.host, other.host) {
            (Some(host), Some(more)) => host.merge(more),
            (host, more) => *host = host.take().or(more),
        }
        self.misses.merge(other.misses);
        self.has_match |= other.has_match;
    }
}

impl<'r> Rewriter<'r> {
    /// For all functions, with the toolkit that the environment points to.
    pub fn new(pipeline: &'r Pipeline, inspection: &'r Inspection, binary_kind: Option<BinaryKind>) -> Self {
        // A fault of the pipeline is for `check` to report.
        let has_work = binary_kind.is_some() || pipeline.steps().is_ok_and(|steps| pipeline.has_work(&steps));
        Self {
            pipeline,
            inspection,
            binary_kind,
            toolkit: None,
            functions: Vec::new(),
            has_work,
            compiled: Compiled::default(),
        }
    }

    /// Reports what is wrong with the pipeline, whatever the cubins are.
    pub fn check(&self, diagnostics: &Diagnostics<'_>) -> Outcome {
        let steps = self.pipeline.steps_of_rewrite().map_err(|problem| diagnostics.fatal(problem))?;
        diagnostics
            .emit_all(self.inspection.unknown_steps(&steps).chain(self.pipeline.unused_plugins(&steps)))
    }

    /// Whether several cubins may be at work at once. A plugin's pass for the whole link may keep state between its runs.
    pub fn is_reentrant(&self) -> bool {
        let steps = self.pipeline.steps_of_rewrite().unwrap_or_default();
        let mut passes = steps.iter().filter_map(Step::invocation).map(|invocation| invocation.pass);
        !self.inspection.is_printing() && passes.all(|pass| pass.file.is_none() || pass.runs_per_function)
    }

    fn matches(&self, name: &[u8]) -> bool {
        let plain = qualified(name);
        let names = [&*text(name), &demangled(name), &plain, plain.split('<').next().unwrap_or_default()];
        self.functions.iter().any(|pattern| names.iter().any(|name| pattern.matches(name)))
    }

    /// `name` is what messages call the cubin.
    pub fn run(
        &self,
        image: &[u8],
        name: &str,
        diagnostics: &Diagnostics<'_>,
        workers: &Workers,
    ) -> Outcome<Worked> {
        let bad = |why: cubin::Error| {
            diagnostics.fatal(catalogue::BAD_INPUT.with(format!("Could not rewrite '{name}': {why}")))
        };
        let file = elf::File::parse(image).map_err(bad)?;
        if self.binary_kind == Some(BinaryKind::Capmerc) && !file.has_capsule() {
            return Err(bad(cubin::Error::Malformed(
                "--binary-kind=capmerc needs a cubin that has a capsule".into(),
            )));
        }
        let arch = file.arch().unwrap_or(Arch::plain(file.arch_number()));
        let toolkit = Toolkit::new(self.toolkit.clone()).map_err(|problem| diagnostics.fatal(problem))?;
        let options = Options { toolkit, ..Options::for_rewrite(arch, self.binary_kind, None) };
        let storage = Storage::new(Access::Read);
        let context = Context { options: &options, diagnostics, storage: &storage, workers };
        let mut loaded = input::load_finished(context, image.into(), name).map_err(bad)?;
        loaded.inputs.compiled = Some(&self.compiled);

        let program = &loaded.program;
        let mut chosen = None;
        if !self.functions.is_empty() {
            let matching =
                program.functions.indices().filter(|&id| self.matches(program.function_symbol(id).name));
            chosen = Some(matching.collect::<HashSet<_>>());
        }
        // nvcc's link gives even a program without -rdc a cubin, which is empty.
        let is_empty = !program
            .sections
            .iter()
            .any(|section| section.role.holds_variables() || section.role.owner().is_some());
        if chosen.as_ref().is_some_and(HashSet::is_empty) || is_empty && self.binary_kind.is_none() {
            return Ok(Worked::default());
        }
        let rewritten = rewrite_chosen(&mut loaded, self.pipeline, self.inspection, chosen)?;
        let mut misses = Misses::default();
        misses.immovable = rewritten.immovable;
        Ok(Worked { image: rewritten.image, host: rewritten.host, misses, has_match: true })
    }

    /// The host code of the pipeline's tools. It is the same for every cubin, so an empty one serves to get it.
    pub fn host_part(
        &self,
        arch: Arch,
        diagnostics: &Diagnostics<'_>,
        workers: &Workers,
    ) -> Outcome<Option<HostPart>> {
        let toolkit = Toolkit::new(self.toolkit.clone()).map_err(|problem| diagnostics.fatal(problem))?;
        let options = Options { toolkit, ..Options::for_rewrite(arch, Some(BinaryKind::Sass), None) };
        let storage = Storage::new(Access::Read);
        let context = Context { options: &options, diagnostics, storage: &storage, workers };
        let image = whole_programs::empty_cubin(context).map_err(|problem| diagnostics.fatal(problem))?;
        let mut loaded =
            input::load_finished(context, image[..].into(), "an empty cubin").map_err(|why| {
                diagnostics
                    .fatal(catalogue::COMPILER_FAILED.with(format!("ptxas has made a bad cubin: {why}")))
            })?;
        Ok(rewrite_chosen(&mut loaded, self.pipeline, self.inspection, None)?.host)
    }
}

/// How many functions the cubin has, if warpld does not know their instructions.
pub fn functions_of_unknown_code(image: &[u8]) -> cubin::Result<Option<usize>> {
    let file = elf::File::parse(image)?;
    Ok(sass::Isa::of(file.arch_number()).is_none().then(|| whole_programs::functions_in(&file)))
}

/// The cubin with this mark, by which a later link knows that it has been through a pipeline.
pub fn stamped(image: Vec<u8>, mark: &str) -> cubin::Result<Vec<u8>> {
    if stamp::has(&elf::File::parse(&image)?, mark) { Ok(image) } else { stamp::add(&image, mark) }
}
