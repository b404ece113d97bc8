//! The connection to one process of the program. `stand-in/forward.c` has the other end.

use std::io::{self, BufWriter, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use emulator::Storage;
use memmap2::MmapMut;

const NAME_SIZE: usize = 96;
/// Shared memory is wished to lie from here on, with gaps. So runs repeat, and an overrun hits no other allocation.
const FIRST_SHARED_ADDRESS: u64 = 0x4000_0000_0000;
/// No page is larger.
const SHARED_GAP: u64 = 1 << 16;

/// A call of a function of the runtime.
pub struct Call {
    /// That of the CUDA release which the caller was built with.
    pub major: u64,
    pub thread: u64,
    /// The high bits of one that is narrower than a pointer are arbitrary.
    pub arguments: [u64; 8],
    pub name: String,
}

/// A function of the program, and its arguments.
pub type Callback = [u64; 4];

#[derive(Clone, Copy)]
enum Order {
    Return,
    Read,
    Write,
    Measure,
    Keep,
    Map,
    Unmap,
    Print,
    Quit,
}

#[derive(Clone, Copy)]
pub enum Stream {
    Output = 1,
    Errors = 2,
}

pub struct Program<'s> {
    reader: &'s UnixStream,
    writer: BufWriter<&'s UnixStream>,
    next_shared_address: u64,
    /// Its working folder.
    pub folder: PathBuf,
}

impl<'s> Program<'s> {
    /// `None` if the process is another user's.
    pub fn accept(stream: &'s UnixStream) -> Option<Self> {
        let peer = rustix::net::sockopt::socket_peercred(stream).ok()?;
        let folder = format!("/proc/{}/cwd", peer.pid.as_raw_nonzero()).into();
        (peer.uid == rustix::process::geteuid()).then(|| Self {
            reader: stream,
            writer: BufWriter::new(stream),
            next_shared_address: FIRST_SHARED_ADDRESS,
            folder,
        })
    }

    fn order(&mut self, order: Order, a: u64, b: u64, callback: Callback) -> io::Result<()> {
        self.writer.write_all([order as u64, a, b].map(u64::to_ne_bytes).as_flattened())?;
        self.writer.write_all(callback.map(u64::to_ne_bytes).as_flattened())
    }

    fn order_with(&mut self, order: Order, a: u64, bytes: &[u8]) -> io::Result<()> {
        self.order(order, a, bytes.len() as u64, [0; 4])?;
        self.writer.write_all(bytes)
    }

    fn receive(&mut self, bytes: &mut [u8]) -> io::Result<()> {
        self.writer.flush()?;
        self.reader.read_exact(bytes)
    }

    fn answer(&mut self) -> io::Result<u64> {
        let mut bytes = [0; 8];
        self.receive(&mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    pub fn next_call(&mut self) -> io::Result<Call> {
        let mut bytes = [0; 10 * size_of::<u64>() + NAME_SIZE];
        self.receive(&mut bytes)?;
        let word = |index: usize| u64::from_ne_bytes(bytes.as_chunks().0[index]);
        let name = String::from_utf8_lossy(&bytes[bytes.len() - NAME_SIZE..]).trim_end_matches('\0').into();
        Ok(Call {
            major: word(0),
            thread: word(1),
            arguments: std::array::from_fn(|index| word(2 + index)),
            name,
        })
    }

    pub fn finish_call(&mut self, result: u64, callback: Callback) -> io::Result<()> {
        self.order(Order::Return, result, 0, callback)
    }

    /// Has it flush its output and exit.
    pub fn end(&mut self) -> io::Result<()> {
        self.order(Order::Quit, 0, 0, [0; 4])?;
        self.writer.flush()
    }

    pub fn read_into(&mut self, address: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.order(Order::Read, address, bytes.len() as u64, [0; 4])?;
        self.receive(bytes)
    }

    /// Memory is only taken as the bytes come, since `size` is the program's word.
    pub fn read(&mut self, address: u64, size: u64) -> io::Result<Vec<u8>> {
        self.order(Order::Read, address, size, [0; 4])?;
        self.writer.flush()?;
        let mut bytes = Vec::new();
        self.reader.take(size).read_to_end(&mut bytes)?;
        if bytes.len() as u64 == size { Ok(bytes) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn words(&mut self, address: u64, count: usize) -> io::Result<Vec<u64>> {
        let bytes = self.read(address, (count * size_of::<u64>()) as u64)?;
        Ok(bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect())
    }

    pub fn string(&mut self, address: u64) -> io::Result<Vec<u8>> {
        self.order(Order::Measure, address, 0, [0; 4])?;
        let length = self.answer()?;
        self.read(address, length)
    }

    pub fn write(&mut self, address: u64, bytes: &[u8]) -> io::Result<()> {
        self.order_with(Order::Write, address, bytes)
    }

    /// Gives it a C string for good, and returns its address there.
    pub fn keep(&mut self, text: &[u8]) -> io::Result<u64> {
        self.order_with(Order::Keep, 0, text)?;
        self.answer()
    }

    pub fn print(&mut self, stream: Stream, text: &[u8]) -> io::Result<()> {
        if text.is_empty() { Ok(()) } else { self.order_with(Order::Print, stream as u64, text) }
    }

    /// Zero bytes that both processes can reach, and their address in the program. `None` if there is no room.
    #[expect(unsafe_code, reason = "memory that another process can change has no safe type")]
    pub fn share(&mut self, size: u64) -> Option<(u64, Storage)> {
        let (file, path) = crate::preload::shared_file().ok()?;
        file.set_len(size.max(1)).ok()?;
        // SAFETY: nothing shortens the file. The program can change its bytes meanwhile, as it can under a GPU, but
        // they are only ever copied out, and any value is valid.
        let bytes = unsafe { MmapMut::map_mut(&file) }.ok()?;
        self.order_with(Order::Map, self.next_shared_address, path.as_bytes()).ok()?;
        self.next_shared_address += size.next_multiple_of(SHARED_GAP) + SHARED_GAP;
        let address = self.answer().ok().filter(|&address| address != 0)?;
        Some((address, Box::new(bytes)))
    }

    pub fn unmap(&mut self, address: u64, size: u64) -> io::Result<()> {
        self.order(Order::Unmap, address, size, [0; 4])
    }
}
