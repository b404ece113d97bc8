//! A pipeline, on every cubin in a file.
//!
//! Each cubin is unpacked, rewritten, packed and put aside on disk by one thread, which then forgets it. At the end the new
//! file is copied together from the old one and those. So memory follows the largest cubin, and not the file.

mod misses;
mod one_cubin;

use std::fs::File;
use std::num::NonZeroUsize;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use cubin::container::{self, Container, NewEntry, Piece, Replacement, Site, Use};
use cubin::fatbin::{Entry, Kind};
use cubin::{Arch, elf};
use foldhash::HashSet;
use misses::Misses;
use one_cubin::Worked;
pub use one_cubin::{Rewriter, stamped};

use crate::base::Context;
use crate::base::diagnostics::{Diagnostic, Failure, Message, Outcome, Severity, catalogue, cause, text};
use crate::base::storage::Bytes;
use crate::base::workers::Workers;
use crate::output::{self, HostPart, StagedFile, tool_library};

/// How much of a file is looked at or copied at a time.
const CHUNK_SIZE: u64 = 1 << 20;

/// A file that is about to be rewritten.
pub struct Job<'j> {
    pub context: Context<'j>,
    pub rewriter: &'j Rewriter<'j>,
    pub name: &'j str,
    pub input: Bytes<'j>,
    pub output: &'j Path,
    pub permissions: std::fs::Permissions,
    /// Empty for all.
    pub architectures: &'j [Arch],
    pub removes_ptx: bool,
}

/// New entries, in the order in which they were finished.
struct Store {
    file: File,
    size: AtomicU64,
}

/// What has become of one entry.
#[derive(Default)]
struct Done {
    entry: Option<NewEntry>,
    worked: Worked,
    messages: Vec<Message>,
    failure: Option<Failure>,
}

impl Job<'_> {
    fn bad(&self, why: impl ToString) -> Diagnostic {
        catalogue::BAD_INPUT.with(format!("Could not rewrite '{}': {}", self.name, why.to_string()))
    }

    fn unwritable(&self, error: &std::io::Error) -> Diagnostic {
        catalogue::UNWRITABLE_OUTPUT
            .with(format!("Could not write output file '{}'", self.output.display()))
            .note(cause(error))
    }

    pub fn run(&self) -> Outcome {
        let diagnostics = self.context.diagnostics;
        self.rewriter.check(diagnostics)?;
        match elf::File::parse(self.input.data).ok().filter(elf::File::is_cuda) {
            Some(file) => self.rewrite_cubin(&file),
            None if container::is_container(self.input.data) => self.rewrite_container(),
            None => {
                let problem = self
                    .bad("it is not a cubin, a fatbin, an object, an archive, a shared library or a program");
                Err(diagnostics
                    .fatal(problem.cure("name a file that holds machine code; PTX has to be compiled first")))
            }
        }
    }

    fn rewrite_cubin(&self, file: &elf::File<'_>) -> Outcome {
        let diagnostics = self.context.diagnostics;
        self.check_architectures(&[Arch::plain(file.arch_number())])?;
        let mut worked = self.rewriter.run(self.input.data, self.name, diagnostics, self.context.workers)?;
        let cubin = worked.image.take().unwrap_or_else(|| self.input.data.to_vec());
        self.check_functions(worked.has_match)?;
        diagnostics.emit_all(
            worked.misses.warning(self.name).into_iter().chain(worked.host.map(|host| host.left_out())),
        )?;
        output::commit(self.context, std::iter::once(StagedFile::holding(self.output, cubin)))
    }

    fn is_chosen(&self, arch: Arch) -> bool {
        self.architectures.is_empty() || self.architectures.iter().any(|chosen| chosen.number == arch.number)
    }

    fn check_architectures(&self, present: &[Arch]) -> Outcome {
        let is_absent = |chosen: &&Arch| present.iter().all(|arch| arch.number != chosen.number);
        let Some(absent) = self.architectures.iter().find(is_absent) else { return Ok(()) };
        let mut present = present.to_vec();
        present.sort();
        present.dedup();
        let names: Vec<_> = present.iter().map(ToString::to_string).collect();
        let problem = catalogue::BAD_OPTION.with(format!("'{}' has no machine code for {absent}", self.name));
        Err(self
            .context
            .diagnostics
            .fatal(problem.notes((!names.is_empty()).then(|| format!("it has {}", names.join(", "))))))
    }

    fn check_functions(&self, has_match: bool) -> Outcome {
        if self.rewriter.functions.is_empty() || has_match {
            return Ok(());
        }
        let problem =
            catalogue::BAD_OPTION.with(format!("No function of '{}' matches --function", self.name));
        Err(self
            .context
            .diagnostics
            .fatal(problem.cure("warpld disasm shows the names; * stands for any text")))
    }

    fn rewrite_container(&self) -> Outcome {
        let diagnostics = self.context.diagnostics;
        let fatal = |problem| diagnostics.fatal(problem);
        let container = Container::parse(self.input.data).map_err(|why| fatal(self.bad(why)))?;
        self.input.release();
        let mut cubins = Vec::new();
        for (place, site) in container.sites.iter().enumerate().filter(|(_, site)| site.usage == Use::Active)
        {
            let entries = site.entries.iter().enumerate().filter(|(_, entry)| entry.kind == Kind::CUBIN);
            cubins.extend(entries.map(|(index, entry)| (place, index, entry)));
        }
        self.check_architectures(&Vec::from_iter(cubins.iter().map(|(_, _, entry)| entry.arch)))?;
        cubins.retain(|(_, _, entry)| self.is_chosen(entry.arch) && self.rewriter.has_work);

        // Beside the output there is room for it, and the temporary folder may be in memory.
        let beside = self.output.parent().filter(|_| !self.output.exists() || self.output.is_file());
        let file = beside
            .map_or_else(tempfile::tempfile, |folder| tempfile::tempfile_in(Path::new(".").join(folder)));
        let store =
            Store { file: file.map_err(|error| fatal(self.unwritable(&error)))?, size: AtomicU64::new(0) };
        let mut new_entries: Vec<Vec<Option<NewEntry>>> =
            container.sites.iter().map(|site| site.entries.iter().map(|_| None).collect()).collect();
        let (mut all, mut seen) = (Worked::default(), HashSet::default());
        for (&(place, index, _), mut done) in cubins.iter().zip(self.rewrite_all(&container, &cubins, &store))
        {
            // The same is often said of each architecture's copy of a function, and of each cubin's capsule.
            done.messages.retain(|message| seen.insert((message.code, message.text.clone())));
            diagnostics.replay(&done.messages);
            done.failure.map_or(Ok(()), Err)?;
            new_entries[place][index] = done.entry;
            all.merge(done.worked);
        }
        self.check_functions(all.has_match)?;

        let is_changed = new_entries.iter().flatten().any(Option::is_some);
        let mut keeps_ptx = 0;
        let mut replacements = Vec::new();
        for (site, entries) in container.sites.iter().zip(new_entries) {
            // Where there is nothing else, the PTX has to stay.
            let has_code =
                site.entries.iter().any(|entry| entry.kind == Kind::CUBIN) && site.usage != Use::Unreferenced;
            let has_ptx = has_code && site.entries.iter().any(|entry| entry.kind == Kind::PTX);
            let is_bypassed = entries.iter().any(Option::is_some) || site.usage == Use::Linked && is_changed;
            keeps_ptx += usize::from(has_ptx && is_bypassed && !self.removes_ptx);
            let replaced = self.replacement(&container, site, entries, has_ptx && self.removes_ptx, &store);
            replacements.push(replaced.map_err(fatal)?);
        }
        if self.rewriter.has_work {
            self.count_misses(&container, &mut all.misses);
            diagnostics.emit_all(all.misses.warning(self.name))?;
        }
        if keeps_ptx != 0 {
            let text = format!(
                "'{}' keeps the PTX of {keeps_ptx} of its fatbins, which the passes have not changed",
                self.name
            );
            diagnostics.emit(catalogue::PTX_REMAINS.with(text).cure("remove it with --remove-ptx"));
        }
        diagnostics.stop_at(Severity::DeferredError)?;

        let library = self.tool_library(&container, all.host).map_err(fatal)?;
        let needed = library.as_ref().map(|(name, _)| &name[..]);
        let pieces = container.rebuild(&replacements, needed).map_err(|why| fatal(self.bad(why)))?;
        let file = self.write(&pieces, &store).map_err(fatal)?;
        output::commit(self.context, library.map(|(_, file)| file).into_iter().chain([file]))
    }

    fn rewrite_all(
        &self,
        container: &Container<'_>,
        cubins: &[(usize, usize, &Entry<'_>)],
        store: &Store,
    ) -> Vec<Done> {
        let Context { diagnostics, workers, .. } = self.context;
        let (has_failed, one_thread) = (AtomicBool::new(false), Workers::new(Some(NonZeroUsize::MIN)));
        let rewrite = |&(place, _, entry): &(usize, usize, &Entry<'_>), workers| {
            if has_failed.load(Relaxed) {
                return Done::default();
            }
            let done = diagnostics
                .progress
                .count(|| self.rewrite_entry(&container.sites[place], place, entry, store, workers));
            has_failed.fetch_or(done.failure.is_some(), Relaxed);
            self.input.part(entry.whole).release();
            done
        };
        diagnostics.progress.begin("rewriting");
        diagnostics.progress.expect(cubins.len());
        if cubins.len() == 1 || !self.rewriter.is_reentrant() {
            return cubins.iter().map(|cubin| rewrite(cubin, workers)).collect();
        }
        workers.map(cubins, 1, |cubin| rewrite(cubin, &one_thread))
    }

    fn rewrite_entry(
        &self,
        site: &Site<'_>,
        place: usize,
        entry: &Entry<'_>,
        store: &Store,
        workers: &Workers,
    ) -> Done {
        let file = site.member.map_or(self.name.into(), |member| format!("{}:{}", self.name, text(member)));
        let mut done = Done::default();
        let (outcome, messages) = self.context.diagnostics.held_back(|diagnostics| {
            let bad = |why| diagnostics.fatal(self.bad(why));
            let image = entry.contents().map_err(bad)?;
            if let Some(count) = one_cubin::functions_of_unknown_code(&image).map_err(bad)? {
                done.worked
                    .misses
                    .add(count, format!("warpld does not know the instructions of {}", entry.arch));
                return Ok(());
            }
            done.worked = self.rewriter.run(&image, &file, diagnostics, workers)?;
            diagnostics.stop_at(Severity::DeferredError)?;
            if let Some(new) = done.worked.image.take() {
                let new = one_cubin::stamped(new, cubin::stamp::EDITED).map_err(bad)?;
                done.entry =
                    Some(self.put_aside(entry, &new, store).map_err(|problem| diagnostics.fatal(problem))?);
            }
            Ok(())
        });
        (done.failure, done.messages) = (outcome.err(), messages);
        for message in done.messages.iter_mut().filter(|message| message.severity > Severity::Warning) {
            message
                .notes
                .insert(0, format!("this is in the {} code of fatbin {} of '{file}'", entry.arch, place + 1));
        }
        done
    }

    fn put_aside(&self, entry: &Entry<'_>, image: &[u8], store: &Store) -> Result<NewEntry, Diagnostic> {
        let (header, payload) = entry.holding(image).map_err(|why| self.bad(why))?;
        let start = store.size.fetch_add(payload.len() as u64, Relaxed);
        store.file.write_all_at(&payload, start).map_err(|error| self.unwritable(&error))?;
        Ok(NewEntry { header, payload: Piece::Stored(start..start + payload.len() as u64) })
    }

    /// `new` has an entry for each of the site's, which is set if that has been rewritten.
    fn replacement(
        &self,
        container: &Container<'_>,
        site: &Site<'_>,
        new: Vec<Option<NewEntry>>,
        removes_ptx: bool,
        store: &Store,
    ) -> Result<Replacement, Diagnostic> {
        if !removes_ptx && new.iter().all(Option::is_none) {
            return Ok(None);
        }
        let mut entries = Vec::new();
        for (old, new) in
            site.entries.iter().zip(new).filter(|(old, _)| !removes_ptx || old.kind != Kind::PTX)
        {
            entries.push(match new {
                Some(new) => new,
                None if old.is_bundled() => {
                    self.put_aside(old, &old.contents().map_err(|why| self.bad(why))?, store)?
                }
                None => container.kept(old),
            });
        }
        self.input.part(&self.input.data[site.range.start as usize..site.range.end as usize]).release();
        Ok(Some(entries))
    }

    /// The ranges of the input that make up this one, each small enough to be in memory.
    fn chunks(&self, range: std::ops::Range<u64>) -> impl Iterator<Item = Bytes<'_>> {
        self.input.data[range.start as usize..range.end as usize]
            .chunks(CHUNK_SIZE as usize)
            .map(|chunk| self.input.part(chunk))
    }

    fn count_misses(&self, container: &Container<'_>, misses: &mut Misses) {
        for site in container.sites.iter().filter(|site| site.usage != Use::Linked) {
            misses.add_site(site, |arch| self.is_chosen(arch));
        }
        for chunk in container.plain_data().into_iter().flat_map(|range| self.chunks(range)) {
            misses.plain_images += container::count_images(chunk.data);
            chunk.release();
        }
        misses.has_no_code = container.sites.is_empty();
    }

    /// The name by which the output is to load its tools' host code, and the library that has that.
    fn tool_library(
        &self,
        container: &Container<'_>,
        host: Option<HostPart>,
    ) -> Result<Option<(Vec<u8>, StagedFile)>, Diagnostic> {
        let Some(host) = host else { return Ok(None) };
        let Some(needed) = container.needed_libraries().map_err(|why| self.bad(why))? else {
            self.context.diagnostics.emit(host.left_out());
            return Ok(None);
        };
        tool_library::beside(self.output, &host, &needed, self.name, &self.context.options.toolkit).map(Some)
    }

    fn write(&self, pieces: &[Piece], store: &Store) -> Result<StagedFile, Diagnostic> {
        let (file, mut offset) = (StagedFile::create(self.output)?, 0);
        file.reserve(container::size_of_all(pieces));
        file.set_permissions(self.permissions.clone())?;
        let mut write = |bytes: &[u8]| {
            offset += bytes.len() as u64;
            file.write_at(offset - bytes.len() as u64, bytes)
        };
        for piece in pieces {
            match piece {
                Piece::New(bytes) => write(bytes)?,
                Piece::Old(range) => {
                    for chunk in self.chunks(range.clone()) {
                        write(chunk.data)?;
                        chunk.release();
                    }
                }
                Piece::Stored(_) | Piece::Zeros(_) => {
                    for done in (0..piece.size()).step_by(CHUNK_SIZE as usize) {
                        let mut bytes = vec![0; CHUNK_SIZE.min(piece.size() - done) as usize];
                        if let Piece::Stored(range) = piece {
                            store
                                .file
                                .read_exact_at(&mut bytes, range.start + done)
                                .map_err(|error| self.unwritable(&error))?;
                        }
                        write(&bytes)?;
                    }
                }
            }
        }
        Ok(file)
    }
}
