//! What the Python module is made of. It is internal to warpld, and may change in any release.

use std::cell::RefCell;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};

use cubin::{Arch, elf};

pub use crate::driver::workbench::{
    Access, Argument, Block, Code, Dependence, Function, Insertion, Instruction, Refusal, Script, Workbench,
};

use super::messages::Messages;
use super::session::{self, Caller};
use crate::base::Context;
use crate::base::diagnostics::{Diagnostic, Diagnostics, Message, Outcome, Renderer, Severity, catalogue};
use crate::base::options::{BinaryKind, Options};
use crate::base::storage::{self, Bytes, Storage};
use crate::base::workers::Workers;
use crate::driver::pipeline::Request;
use crate::driver::workbench::OpenCubin;
use crate::driver::{self, Inspection};
use crate::{input, model};

/// Storage frees nothing, so after this many steps a cubin moves to a new one.
const STEPS_PER_STORAGE: u32 = 1024;

fn bad_cubin(name: &str, why: impl std::fmt::Display) -> Diagnostic {
    catalogue::BAD_INPUT.with(format!("Could not edit '{name}': {why}"))
}

pub(super) fn options_for(
    name: &str,
    image: &[u8],
    binary_kind: Option<BinaryKind>,
    threads: Option<NonZeroUsize>,
) -> Result<Options, Diagnostic> {
    let file = elf::File::parse(image).ok().filter(elf::File::is_cuda).ok_or_else(|| {
        bad_cubin(name, "it is not a whole cubin")
            .cure("cuobjdump -xelf all takes the cubins out of other files")
    })?;
    model::isa(file.arch_number()).map_err(|why| bad_cubin(name, why))?;
    if binary_kind == Some(BinaryKind::Capmerc) && !file.has_capsule() {
        return Err(bad_cubin(name, "--binary-kind=capmerc needs a cubin that has a capsule"));
    }
    Ok(Options::for_rewrite(Arch::plain(file.arch_number()), binary_kind, threads))
}

pub(super) fn open<'a>(context: Context<'a>, image: Bytes<'a>, name: &str) -> Outcome<OpenCubin<'a>> {
    let loaded = input::load_finished(context, image, name);
    OpenCubin::new(loaded.map_err(|why| context.diagnostics.fatal(bad_cubin(name, why)))?)
}

/// A result, which is `None` after an error, and all messages on the way to it.
pub struct Told<T>(pub Option<T>, pub Vec<Message>);

/// Runs `work` with diagnostics of its own.
fn listen<T>(work: impl FnOnce(&mut Diagnostics<'_>) -> Outcome<T>) -> Told<T> {
    let messages = Mutex::new(Vec::new());
    let keep =
        |message: &Message| messages.lock().unwrap_or_else(PoisonError::into_inner).push(message.clone());
    let mut diagnostics = Diagnostics::new(Renderer::plain("warpld"));
    diagnostics.callback = Some(&keep);
    let result = session::recover(&mut diagnostics, work).ok();
    Told(result, std::mem::take(&mut messages.lock().unwrap_or_else(PoisonError::into_inner)))
}

/// Like [`link_in_memory`](super::link_in_memory), with further passes that `--pass` can name.
pub fn link(arguments: Vec<OsString>, inputs: &[(&str, &[u8])], scripts: &[Script]) -> Told<Vec<u8>> {
    listen(|diagnostics| {
        let cubin = session::run(Caller::InMemory(inputs, scripts), arguments, diagnostics)?;
        cubin.ok_or_else(|| diagnostics.fatal(catalogue::BAD_OPTION.with("These arguments ask for no cubin")))
    })
}

/// The options of `warpld rewrite` that are not about files.
#[derive(clap::Parser)]
#[command(name = "warpld", disable_help_flag = true)]
struct RewriteArguments {
    #[arg(long)]
    binary_kind: Option<BinaryKind>,
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    request: Request,
    #[command(flatten)]
    inspection: Inspection,
    #[command(flatten)]
    messages: Messages,
}

/// The same for a finished cubin, which messages call `name`.
pub fn rewrite(arguments: Vec<OsString>, name: &str, image: &[u8], scripts: &[Script]) -> Told<Vec<u8>> {
    listen(|diagnostics| {
        let RewriteArguments { binary_kind, threads, mut request, inspection, messages } =
            super::parse(arguments, diagnostics)?.expect("no option only prints");
        request.scripts = scripts.to_vec();
        let pipeline = session::configure(&messages, request, diagnostics, false)
            .map_err(|problem| diagnostics.fatal(problem))?;
        let options =
            options_for(name, image, binary_kind, threads).map_err(|problem| diagnostics.fatal(problem))?;
        let (storage, workers) = (Storage::new(storage::Access::Read), Workers::new(threads));
        let context = Context { options: &options, diagnostics, storage: &storage, workers: &workers };
        let loaded = input::load_finished(context, storage.keep(image.to_vec()), name);
        let mut loaded = loaded.map_err(|why| diagnostics.fatal(bad_cubin(name, why)))?;
        let rewritten = driver::rewrite(&mut loaded, &pipeline, &inspection)?;
        diagnostics.stop_at(Severity::DeferredError)?;
        Ok(rewritten.unwrap_or_else(|| image.to_vec()))
    })
}

thread_local! {
    /// What the step that this thread is taking on a [`Cubin`] has said.
    static SAID: RefCell<Vec<Message>> = const { RefCell::new(Vec::new()) };
}

/// All that an open cubin borrows.
struct Surroundings {
    name: String,
    options: Options,
    diagnostics: Diagnostics<'static>,
    storage: Storage,
    workers: Workers,
}

self_cell::self_cell!(
    struct Opened {
        owner: Surroundings,
        #[not_covariant]
        dependent: OpenCubin,
    }
);

/// A finished cubin that is being edited.
pub struct Cubin {
    opened: Opened,
    steps: u32,
}

impl Cubin {
    /// Messages call it `name`.
    pub fn open(name: &str, image: Vec<u8>) -> Told<Self> {
        let opened = Self::load(name, image);
        Told(opened.map(|opened| Self { opened, steps: 0 }), SAID.take())
    }

    fn load(name: &str, image: Vec<u8>) -> Option<Opened> {
        let mut diagnostics = Diagnostics::new(Renderer::plain("warpld"));
        diagnostics.callback = Some(&|message| SAID.with_borrow_mut(|said| said.push(message.clone())));
        // One thread, so that all messages are said on the caller's.
        let threads = Some(NonZeroUsize::MIN);
        let options =
            options_for(name, &image, None, threads).map_err(|problem| diagnostics.emit(problem)).ok()?;
        let (storage, workers) = (Storage::new(storage::Access::Read), Workers::new(threads));
        let surroundings = Surroundings { name: name.into(), options, diagnostics, storage, workers };
        let opened =
            Opened::try_new(surroundings, |Surroundings { name, options, diagnostics, storage, workers }| {
                let context = Context { options, diagnostics, storage, workers };
                session::recover_shared(diagnostics, || open(context, storage.keep(image), name))
            });
        opened.ok()
    }

    fn step<T>(&mut self, work: impl FnOnce(&mut OpenCubin<'_>) -> Result<T, Refusal>) -> Told<T> {
        let result = self.opened.with_dependent_mut(|Surroundings { diagnostics, .. }, cubin| {
            diagnostics.forget();
            session::recover_shared(diagnostics, || {
                work(cubin).map_err(|refusal| refusal.report(diagnostics))
            })
        });
        Told(result.ok(), SAID.take())
    }

    /// Reads or edits its code.
    pub fn work<T>(&mut self, work: impl FnOnce(&mut Workbench<'_, '_>) -> Result<T, Refusal>) -> Told<T> {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_PER_STORAGE)
            && let Told(Some(copy), _) = self.copy()
        {
            *self = copy;
        }
        self.step(|cubin| work(&mut cubin.workbench()))
    }

    /// The cubin with all edits, scheduled and checked.
    pub fn write(&mut self) -> Told<Vec<u8>> {
        self.step(|cubin| cubin.write(true))
    }

    /// One that is edited apart from this.
    pub fn copy(&mut self) -> Told<Self> {
        let image = match self.step(|cubin| cubin.snapshot()) {
            Told(Some(image), _) => image,
            Told(None, messages) => return Told(None, messages),
        };
        let mut copy = Self::open(&self.opened.borrow_owner().name, image);
        if let Some(copy) = &mut copy.0 {
            self.opened.with_dependent(|_, old| copy.opened.with_dependent_mut(|_, new| new.take_over(old)));
        }
        copy
    }
}
