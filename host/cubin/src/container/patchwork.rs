//! A new file as a list of pieces, most of which are ranges of the old one. So no large file is ever held in memory.

use std::ops::Range;

use object::pod::{self, Pod};

use crate::{Result, malformed};

#[derive(Clone)]
#[allow(missing_docs)]
pub enum Piece {
    /// Bytes of the old file.
    Old(Range<u64>),
    New(Vec<u8>),
    /// Bytes that the caller has put aside.
    Stored(Range<u64>),
    Zeros(u64),
}

impl Piece {
    #[allow(missing_docs)]
    pub fn size(&self) -> u64 {
        match self {
            Self::Old(range) | Self::Stored(range) => range.end - range.start,
            Self::New(bytes) => bytes.len() as u64,
            Self::Zeros(size) => *size,
        }
    }
}

/// That of all the pieces together.
pub fn size_of_all(pieces: &[Piece]) -> u64 {
    pieces.iter().map(Piece::size).sum()
}

/// Changes to a range of the old file, whose start the offsets count from.
pub(super) struct Splices {
    whole: Range<u64>,
    list: Vec<(Range<u64>, Vec<Piece>)>,
}

impl Splices {
    pub fn new(whole: Range<u64>) -> Self {
        Self { whole, list: Vec::new() }
    }

    pub fn replace(&mut self, range: Range<u64>, pieces: Vec<Piece>) {
        self.list.push((range, pieces));
    }

    pub fn put<T: Pod>(&mut self, offset: u64, value: &T) {
        self.put_bytes(offset, pod::bytes_of(value));
    }

    pub fn put_bytes(&mut self, offset: u64, bytes: &[u8]) {
        self.replace(offset..offset.saturating_add(bytes.len() as u64), vec![Piece::New(bytes.to_vec())]);
    }

    pub fn finish(mut self) -> Result<Vec<Piece>> {
        self.list.sort_by_key(|(range, _)| (range.start, range.end));
        let (base, mut pieces, mut done) = (self.whole.start, Vec::new(), 0);
        for (range, new) in self.list {
            if range.start < done || range.end > self.whole.end - base {
                malformed!("its sections or tables overlap");
            }
            pieces.push(Piece::Old(base + done..base + range.start));
            pieces.extend(new);
            done = range.end;
        }
        pieces.push(Piece::Old(base + done..self.whole.end));
        Ok(pieces)
    }
}
