//! The state of the runtime for one process.

use std::collections::HashMap;
use std::io;

use emulator::Device;

use crate::errors::{Answer, Error, Status, require};
use crate::launch::Configuration;
use crate::memory::Allocation;
use crate::modules::Modules;
use crate::program::{Callback, Program, Stream};
use crate::streams::Streams;
use crate::{Options, SharedReport};

#[derive(Default)]
pub struct Thread {
    pub last_error: Status,
    pub configurations: Vec<Configuration>,
}

pub struct Session<'s> {
    pub program: Program<'s>,
    pub options: Options,
    pub report: SharedReport,
    /// It is made on first use, when the program has registered its code.
    pub device: Option<Device>,
    pub modules: Modules,
    /// By address.
    pub allocations: HashMap<u64, Allocation>,
    /// The sum of their sizes.
    pub allocated: u64,
    pub streams: Streams,
    pub threads: HashMap<u64, Thread>,
    /// The strings that the program has been given.
    pub texts: HashMap<&'static str, u64>,
    /// After a failed assertion, nothing works until the device is reset.
    pub is_spoilt: bool,
    pub device_flags: u32,
    /// What the program is to call before the current call returns.
    pub callback: Callback,
}

impl<'s> Session<'s> {
    pub fn new(program: Program<'s>, options: Options, report: SharedReport) -> Self {
        Self {
            program,
            options,
            report,
            device: None,
            modules: Modules::default(),
            allocations: HashMap::new(),
            allocated: 0,
            streams: Streams::default(),
            threads: HashMap::new(),
            texts: HashMap::new(),
            is_spoilt: false,
            device_flags: 0,
            callback: [0; 4],
        }
    }

    /// Answers calls until the process has gone or is stopped.
    pub fn serve(&mut self) {
        while self.answer_one().is_ok() {}
    }

    fn answer_one(&mut self) -> io::Result<()> {
        let call = self.program.next_call()?;
        let result = match self.answer(&call) {
            Ok(result) => result,
            Err(Error::Status(status)) => {
                self.threads.entry(call.thread).or_default().last_error = status;
                status.0.into()
            }
            Err(Error::Failure(failure)) => {
                self.report.lock().failures.push(failure);
                self.flush_output()?;
                self.program.end()?;
                return Err(io::ErrorKind::Interrupted.into());
            }
            Err(Error::Disconnected) => return Err(io::ErrorKind::BrokenPipe.into()),
        };
        self.program.finish_call(result, std::mem::take(&mut self.callback))
    }

    /// The device, together with the program.
    pub fn both(&mut self) -> Answer<(&mut Device, &mut Program<'s>)> {
        let device = match &mut self.device {
            Some(device) => device,
            empty => {
                empty.insert(Device::new(self.modules.choose_chip(self.options.chip)?, self.options.settings))
            }
        };
        Ok((device, &mut self.program))
    }

    pub fn device(&mut self) -> Answer<&mut Device> {
        Ok(self.both()?.0)
    }

    pub fn flush_output(&mut self) -> io::Result<()> {
        let Some(device) = &mut self.device else { return Ok(()) };
        self.program.print(Stream::Output, &std::mem::take(&mut device.printed))?;
        self.program.print(Stream::Errors, &std::mem::take(&mut device.complaints))
    }

    /// Kernels have long ended. But as with a GPU, their output and their failed assertions only show now.
    pub fn synchronise(&mut self) -> Answer {
        self.flush_output()?;
        self.is_spoilt |= self.streams.has_failed_assertion;
        require(!self.is_spoilt, Status::ASSERTION)
    }

    pub fn reset(&mut self) -> Answer {
        self.flush_output()?;
        for address in self.allocations.keys().copied().collect::<Vec<_>>() {
            self.release(address)?;
        }
        (self.device, self.streams, self.is_spoilt) = (None, Streams::default(), false);
        for thread in self.threads.values_mut() {
            thread.last_error = Status::SUCCESS;
        }
        self.reload_modules()
    }

    /// Writes an `int` through a pointer that the program has given.
    pub fn put_int(&mut self, address: u64, value: u32) -> Answer {
        require(address != 0, Status::INVALID_VALUE)?;
        Ok(self.program.write(address, &value.to_ne_bytes())?)
    }

    /// The same for a pointer or a size.
    pub fn put(&mut self, address: u64, value: u64) -> Answer {
        require(address != 0, Status::INVALID_VALUE)?;
        Ok(self.program.write(address, &value.to_ne_bytes())?)
    }

    /// Like [`Session::put`], for a result that the program need not ask for.
    pub fn offer(&mut self, address: u64, value: u64) -> Answer {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }
}
