//! Places the planned sections in the file, and writes its ranges in parallel.

use std::ops::Range;

use cubin::elf::SectionHeader;
use cubin::elf::write::{self, FileHeader, size};
use cubin::{Image, capsule};
use index_vec::IndexVec;

use super::file::StagedFile;
use super::sections::{Body, Plan, SECTION_NAMES};
use super::strings::Name;
use super::{notes, relocations, segments};
use crate::base::diagnostics::Diagnostic;
use crate::link::Linked;
use crate::model::{ModuleId, SectionId};

/// About how many bytes one write takes: large enough to be cheap, small enough to stay in cache.
const WRITE_SIZE: u64 = 512 << 10;
/// About how many bytes of input one job reads before it releases their pages.
const BATCH_SIZE: usize = 8 << 20;
/// Files smaller than this are written by one thread.
const PARALLEL_SIZE: u64 = 1 << 20;
/// How many names or section headers make one piece.
const ROWS_PER_PIECE: usize = 256;

/// A run of bytes in the file. It is followed by zeros up to the next piece.
struct Piece<'p, 'a> {
    offset: u64,
    source: Source<'p, 'a>,
}

enum Source<'p, 'a> {
    Bytes(&'p [u8]),
    Strings(&'p [Name<'a>]),
    Headers(&'p [SectionHeader]),
    Relocations(&'p relocations::Table, relocations::Run),
    /// An input section, with its patches.
    Input(SectionId, Image),
    /// The twin of a code section, and the index that the code has in the output.
    Capsule(SectionId, u32),
}

/// Runs of pieces for one thread to write, and the modules that it is then done with.
#[derive(Clone, Default)]
struct Job {
    runs: Vec<Range<usize>>,
    modules: Vec<ModuleId>,
}

pub fn write(link: &Linked<'_, '_>, plan: &Plan<'_>, file: &StagedFile) -> Result<(), Diagnostic> {
    let (headers, section_table) = place(plan);
    let segment_table = section_table + headers.len() as u64 * size::SECTION_HEADER;
    let segments = segments::plan(link.format, &headers, segment_table);
    let file_header = FileHeader {
        format: link.format,
        virtual_arch: notes::virtual_arch(link),
        cuda_note: plan.cuda_note,
        section_names: SECTION_NAMES,
        section_table,
        section_count: headers.len() as u32,
        segment_table: if segments.is_empty() { 0 } else { segment_table },
        segment_count: segments.len() as u32,
    };
    let (mut start, mut null_section, mut end) = (Vec::new(), Vec::new(), Vec::new());
    file_header.write(&mut start);
    file_header.write_null_section(&mut null_section);
    for segment in segments.iter() {
        segment.write(&mut end);
    }

    let mut pieces = Vec::with_capacity(plan.rows.len() + link.program.sections.len());
    pieces.push(Piece { offset: 0, source: Source::Bytes(&start) });
    for (row, header) in plan.rows.iter().zip(&headers).filter(|(_, header)| !header.is_zero_filled()) {
        add_pieces(link, plan, &row.body, header.offset, &mut pieces);
    }
    pieces.push(Piece { offset: section_table, source: Source::Bytes(&null_section) });
    let offsets =
        (section_table + size::SECTION_HEADER..).step_by(ROWS_PER_PIECE * size::SECTION_HEADER as usize);
    pieces.extend(
        headers[1..]
            .chunks(ROWS_PER_PIECE)
            .zip(offsets)
            .map(|(rows, offset)| Piece { offset, source: Source::Headers(rows) }),
    );
    pieces.push(Piece { offset: segment_table, source: Source::Bytes(&end) });

    file.reserve(segment_table + end.len() as u64);
    let jobs = if segment_table >= PARALLEL_SIZE {
        jobs(link, &pieces)
    } else {
        vec![Job { runs: std::iter::once(0..pieces.len()).collect(), modules: Vec::new() }]
    };
    let results = link.workers.map_with(&jobs, 1, Vec::new, |buffer, job| {
        for run in &job.runs {
            write_run(link, plan, &pieces, run.clone(), buffer, file)?;
        }
        for &module in job.modules.iter() {
            link.program.modules[module].image.release();
        }
        Ok(())
    });
    results.into_iter().collect()
}

/// The section headers with their file offsets, and the offset of their own table.
pub fn place(plan: &Plan<'_>) -> (Vec<SectionHeader>, u64) {
    let mut headers: Vec<_> = plan.rows.iter().map(|row| row.header).collect();
    let mut end = size::FILE_HEADER;
    let mut after_zero_filled = false;
    for (index, row) in plan.rows.iter().enumerate().skip(1) {
        if let Body::SameAs(other) = row.body {
            headers[index].offset = headers[other as usize].offset;
            continue;
        }
        let header = &mut headers[index];
        let is_zero_filled = header.is_zero_filled();
        header.offset =
            if is_zero_filled && after_zero_filled { end } else { end.next_multiple_of(header.align) };
        end = header.offset + if is_zero_filled { 0 } else { header.size };
        after_zero_filled = is_zero_filled;
    }
    (headers, end.next_multiple_of(write::TABLE_ALIGN))
}

fn add_pieces<'p, 'a>(
    link: &Linked<'_, '_>,
    plan: &Plan<'_>,
    body: &'p Body<'a>,
    mut offset: u64,
    pieces: &mut Vec<Piece<'p, 'a>>,
) {
    match body {
        Body::Bytes(bytes) => pieces.push(Piece { offset, source: Source::Bytes(bytes) }),
        Body::Chunks(chunks) => {
            for chunk in chunks {
                pieces.push(Piece { offset, source: Source::Bytes(chunk) });
                offset += chunk.len() as u64;
            }
        }
        Body::Relocations(table) => {
            for (run, size) in table.runs(link, &plan.numbers) {
                pieces.push(Piece { offset, source: Source::Relocations(table, run) });
                offset += size;
            }
        }
        Body::Strings(names) => {
            for names in names.chunks(ROWS_PER_PIECE) {
                pieces.push(Piece { offset, source: Source::Strings(names) });
                offset += names.iter().map(Name::size).sum::<u64>();
            }
        }
        &Body::Parts(id, image) => {
            let parts = link.layout.sections[id]
                .parts
                .iter()
                .filter(|&&part| !link.program.sections[part].contents_in(image).is_empty());
            pieces.extend(parts.map(|&part| Piece {
                offset: offset + link.layout.start(part, image).unwrap_or(0),
                source: Source::Input(part, image),
            }));
        }
        &Body::Capsule { code, index } => pieces.push(Piece { offset, source: Source::Capsule(code, index) }),
        Body::SameAs(_) => {}
    }
}

/// Gives all the input sections of a batch of modules to one job, so that each input's pages are
/// brought in once and released soon. Tables are shared out by size.
fn jobs(link: &Linked<'_, '_>, pieces: &[Piece<'_, '_>]) -> Vec<Job> {
    let mut jobs: Vec<Job> = Vec::new();
    let mut batch_size = BATCH_SIZE;
    let mut batch_of: IndexVec<ModuleId, usize> = IndexVec::new();
    for (id, module) in link.program.modules.iter_enumerated() {
        if batch_size >= BATCH_SIZE {
            jobs.push(Job::default());
            batch_size = 0;
        }
        batch_size += module.size;
        let batch = jobs.len() - 1;
        jobs[batch].modules.push(id);
        batch_of.push(batch);
    }
    let mut table_job_start = None;
    for (index, piece) in pieces.iter().enumerate() {
        let job = match piece.source {
            Source::Input(section, _) | Source::Capsule(section, _) => {
                batch_of[link.program.sections[section].module]
            }
            _ => {
                if table_job_start.is_none_or(|start| piece.offset - start >= WRITE_SIZE) {
                    table_job_start = Some(piece.offset);
                    jobs.push(Job::default());
                }
                jobs.len() - 1
            }
        };
        match jobs[job].runs.last_mut() {
            Some(run) if run.end == index => run.end += 1,
            _ => jobs[job].runs.push(index..index + 1),
        }
    }
    jobs
}

fn write_run(
    link: &Linked<'_, '_>,
    plan: &Plan<'_>,
    pieces: &[Piece<'_, '_>],
    run: Range<usize>,
    buffer: &mut Vec<u8>,
    file: &StagedFile,
) -> Result<(), Diagnostic> {
    let mut offset = pieces[run.start].offset;
    for index in run.clone() {
        render(link, plan, &pieces[index].source, buffer);
        if let Some(next) = pieces.get(index + 1) {
            buffer.resize((next.offset - offset) as usize, 0);
        }
        // Aligned writes let the system cache the file in large pages.
        let end = offset + buffer.len() as u64;
        let end = if index + 1 == run.end { end } else { end - end % WRITE_SIZE };
        if end > offset {
            let length = (end - offset) as usize;
            file.write_at(offset, &buffer[..length]).inspect_err(|_| buffer.clear())?;
            buffer.drain(..length);
            offset = end;
        }
    }
    Ok(())
}

fn render(link: &Linked<'_, '_>, plan: &Plan<'_>, source: &Source<'_, '_>, out: &mut Vec<u8>) {
    match *source {
        Source::Bytes(bytes) => out.extend_from_slice(bytes),
        Source::Strings(names) => {
            for name in names {
                name.write(out);
            }
        }
        Source::Headers(headers) => {
            for header in headers {
                write::section_header(out, header);
            }
        }
        Source::Relocations(table, run) => table.write(link, &plan.numbers, run, out),
        Source::Input(section, image) => _ = render_input(link, section, image, out),
        Source::Capsule(code, index) => {
            capsule::set_code_section(render_input(link, code, Image::Mercury, out), index)
        }
    }
}

/// Returns the bytes that it appended.
fn render_input<'o>(
    link: &Linked<'_, '_>,
    section: SectionId,
    image: Image,
    out: &'o mut Vec<u8>,
) -> &'o mut [u8] {
    let start = out.len();
    out.extend_from_slice(link.program.sections[section].contents_in(image));
    let bytes = &mut out[start..];
    for &(offset, patch) in link.fixups.of(section, image).patches.iter() {
        patch.apply(&mut bytes[offset as usize..]);
    }
    bytes
}
