//! The output's program headers.

use cubin::elf::write::{Access, Segment, size};
use cubin::elf::{SectionHeader, flags};
use cubin::{Format, Image};

/// One segment for each run of sections that are used alike, and two for the table itself, which is at `table`.
pub fn plan(format: Format, headers: &[SectionHeader], table: u64) -> Vec<Segment> {
    if format.is_relocatable {
        return Vec::new();
    }
    let read_only = if format.has_capsule { Access::Read } else { Access::Execute };
    let access = |header: &SectionHeader| match header.flags {
        _ if header.flags & flags::ALLOC == 0 || header.image() == Image::Mercury => None,
        bits if bits & flags::WRITE != 0 => Some(Access::Write),
        bits if bits & flags::EXECUTE != 0 => Some(Access::Execute),
        _ => Some(read_only),
    };
    let runs = headers.chunk_by(|left, right| access(left) == access(right));
    let mut segments: Vec<_> = runs.filter_map(|run| Some(covering(run, access(&run[0])?))).collect();

    let size = (segments.len() as u64 + 2) * size::SEGMENT;
    let loaded_table =
        Segment { is_table: false, access: read_only, offset: table, file_size: size, memory_size: size };
    segments.insert(if format.has_capsule { 0 } else { segments.len() }, loaded_table);
    segments.insert(0, Segment { is_table: true, ..loaded_table });
    segments
}

fn covering(run: &[SectionHeader], access: Access) -> Segment {
    let offset = run[0].offset;
    let mut segment = Segment { is_table: false, access, offset, file_size: 0, memory_size: 0 };
    for header in run {
        let is_zero_filled = header.is_zero_filled();
        segment.file_size = header.offset - offset + if is_zero_filled { 0 } else { header.size };
        let grown = segment.memory_size.max(segment.file_size).next_multiple_of(header.align) + header.size;
        segment.memory_size = segment.file_size.max(if is_zero_filled { grown } else { 0 });
    }
    segment
}
