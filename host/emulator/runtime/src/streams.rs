//! Streams and events. Work is done as soon as it is asked for, which is one of the orders that any streams allow.

use std::collections::HashMap;

use crate::errors::{Answer, Status};
use crate::program::Callback;
use crate::session::Session;

/// The handles up to this one stand for the default streams.
const LAST_DEFAULT_STREAM: u64 = 2;
/// The modelled time of any operation, apart from its size.
const OVERHEAD_NANOSECONDS: u64 = 1000;

#[derive(Default)]
pub struct Streams {
    handles: u64,
    flags: HashMap<u64, u32>,
    /// The time at which each was recorded.
    events: HashMap<u64, Option<u64>>,
    /// Modelled, so that a run repeats.
    nanoseconds: u64,
    /// Whether a kernel has failed in a way that the next wait will report.
    pub has_failed_assertion: bool,
}

impl Streams {
    fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        LAST_DEFAULT_STREAM + self.handles
    }

    pub fn spend(&mut self, nanoseconds: u64) {
        self.nanoseconds += OVERHEAD_NANOSECONDS + nanoseconds;
    }

    /// It also serves to check the handle.
    pub fn flags(&self, stream: u64) -> Answer<u32> {
        if stream <= LAST_DEFAULT_STREAM {
            return Ok(0);
        }
        Ok(*self.flags.get(&stream).ok_or(Status::INVALID_HANDLE)?)
    }

    pub fn destroy_stream(&mut self, stream: u64) -> Answer {
        self.flags.remove(&stream).map(drop).ok_or(Status::INVALID_HANDLE.into())
    }

    pub fn create_event(&mut self) -> u64 {
        let event = self.new_handle();
        self.events.insert(event, None);
        event
    }

    pub fn event(&self, event: u64) -> Answer<Option<u64>> {
        Ok(*self.events.get(&event).ok_or(Status::INVALID_HANDLE)?)
    }

    pub fn destroy_event(&mut self, event: u64) -> Answer {
        self.events.remove(&event).map(drop).ok_or(Status::INVALID_HANDLE.into())
    }

    pub fn record(&mut self, event: u64, stream: u64) -> Answer {
        self.flags(stream)?;
        *self.events.get_mut(&event).ok_or(Status::INVALID_HANDLE)? = Some(self.nanoseconds);
        Ok(())
    }

    pub fn milliseconds(&self, start: u64, end: u64) -> Answer<f32> {
        let (start, end) = self.event(start)?.zip(self.event(end)?).ok_or(Status::INVALID_HANDLE)?;
        Ok(((end as f64 - start as f64) / 1e6) as f32)
    }
}

impl Session<'_> {
    pub fn create_stream(&mut self, result: u64, flags: u32) -> Answer {
        let stream = self.streams.new_handle();
        self.streams.flags.insert(stream, flags);
        self.put(result, stream)
    }

    pub fn call_back(&mut self, stream: u64, callback: Callback) -> Answer {
        self.streams.flags(stream)?;
        self.flush_output()?;
        self.callback = callback;
        Ok(())
    }
}
