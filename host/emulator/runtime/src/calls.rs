//! The functions of the runtime, by name. `a` to `h` are their arguments.

use crate::errors::{Answer, Status, missing, require};
use crate::launch::Configuration;
use crate::memory::{Kind, Rectangle};
use crate::program::Call;
use crate::session::Session;

/// Later releases have changed the parameters of some functions, and given them a suffix for a while.
const VERSION_SUFFIX: &str = "_v2";
const ONLY_POOL: u64 = 1;
/// The `cudaMemPoolAttr` that says how much freed memory a pool keeps.
const RELEASE_THRESHOLD: u32 = 4;

impl Session<'_> {
    pub fn answer(&mut self, call: &Call) -> Answer<u64> {
        let [a, b, _, d, ..] = call.arguments;
        let thread = self.threads.entry(call.thread).or_default();
        let last_error = if self.is_spoilt { Status::ASSERTION } else { thread.last_error };
        match call.name.as_str() {
            "cudaGetLastError" => {
                thread.last_error = Status::SUCCESS;
                return Ok(last_error.0.into());
            }
            "cudaPeekAtLastError" => return Ok(last_error.0.into()),
            "cudaGetErrorName" => return self.error_text(a, 0),
            "cudaGetErrorString" => return self.error_text(a, 1),
            "__cudaRegisterFatBinary" => return self.register_fatbin(a),
            "__cudaInitModule" => return self.load(a).map(|_| 1),
            "__cudaRegisterFunction" => self.register_kernel(a, b, d)?,
            "__cudaRegisterVar" | "__cudaRegisterManagedVar" => {
                self.register_variable(a, b, d, call.name.contains("Managed"))?;
            }
            "__cudaRegisterFatBinaryEnd" => {}
            "__cudaUnregisterFatBinary" => self.flush_output()?,
            "__cudaPushCallConfiguration" => {
                thread.configurations.push(Configuration::unpack(&call.arguments));
            }
            "__cudaPopCallConfiguration" => self.pop_configuration(call)?,
            "__cudaGetKernel" | "cudaGetKernel" => self.put(a, b)?,
            "cudaDeviceReset" | "cudaThreadExit" => self.reset()?,
            name => {
                require(!self.is_spoilt, Status::ASSERTION)?;
                self.answer_about_device(name.trim_end_matches(VERSION_SUFFIX), call)?;
            }
        }
        Ok(Status::SUCCESS.0.into())
    }

    fn error_text(&mut self, status: u64, which: usize) -> Answer<u64> {
        let text = Status(status as u32).texts().map_or("unrecognized error code", |texts| texts[which]);
        if !self.texts.contains_key(text) {
            self.texts.insert(text, self.program.keep(text.as_bytes())?);
        }
        Ok(self.texts[text])
    }

    fn answer_about_device(&mut self, name: &str, call: &Call) -> Answer {
        let [a, b, c, ..] = call.arguments;
        let only_device = |number: u64| require(number as u32 == 0, Status::INVALID_DEVICE);
        match name {
            "cudaGetDeviceCount" => self.put_int(a, 1),
            "cudaGetDevice" | "cudaChooseDevice" => self.put_int(a, 0),
            "cudaSetDevice" | "cudaInitDevice" => only_device(a),
            "cudaSetDeviceFlags" => {
                self.device_flags = a as u32;
                Ok(())
            }
            "cudaGetDeviceFlags" => self.put_int(a, self.device_flags),
            "cudaDriverGetVersion" | "cudaRuntimeGetVersion" => {
                self.put_int(a, crate::properties::version(call.major))
            }
            "cudaGetDeviceProperties" => only_device(b).and_then(|()| self.get_properties(a, call.major)),
            "cudaDeviceGetAttribute" => only_device(c).and_then(|()| self.get_attribute(a, b as u32)),
            "cudaDeviceCanAccessPeer" => only_device(b | c).and_then(|()| self.put_int(a, 0)),
            "cudaDeviceSetLimit" => self.set_limit(a as u32, b),
            "cudaDeviceGetLimit" => self.get_limit(a, b as u32),
            "cudaDeviceSynchronize" | "cudaThreadSynchronize" => self.synchronise(),
            // They only bear on speed.
            "cudaDeviceSetCacheConfig"
            | "cudaFuncSetCacheConfig"
            | "cudaDeviceSetSharedMemConfig"
            | "cudaMemAdvise"
            | "cudaMemPrefetchAsync"
            | "cudaStreamAttachMemAsync"
            | "cudaProfilerStart"
            | "cudaProfilerStop" => Ok(()),
            _ if name.starts_with("cudaStream") || name.starts_with("cudaEvent") => {
                self.answer_about_streams(name, call)
            }
            "cudaDeviceGetStreamPriorityRange" | "cudaLaunchHostFunc" => {
                self.answer_about_streams(name, call)
            }
            _ => self.answer_about_kernels(name, call),
        }
    }

    fn answer_about_streams(&mut self, name: &str, call: &Call) -> Answer {
        let [a, b, c, ..] = call.arguments;
        match name {
            "cudaStreamCreate" => self.create_stream(a, 0),
            "cudaStreamCreateWithFlags" | "cudaStreamCreateWithPriority" => self.create_stream(a, b as u32),
            "cudaStreamDestroy" => self.streams.destroy_stream(a),
            "cudaStreamGetFlags" => self.put_int(b, self.streams.flags(a)?),
            // There is one priority and one device, and nothing is ever captured.
            "cudaStreamGetPriority" | "cudaStreamGetDevice" | "cudaStreamIsCapturing" => {
                self.streams.flags(a).and_then(|_| self.put_int(b, 0))
            }
            "cudaDeviceGetStreamPriorityRange" => [a, b]
                .into_iter()
                .filter(|&address| address != 0)
                .try_for_each(|address| self.put_int(address, 0)),
            "cudaStreamGetId" => self.streams.flags(a).and_then(|_| self.put(b, a)),
            "cudaStreamSynchronize" | "cudaStreamQuery" => {
                self.streams.flags(a).and_then(|_| self.synchronise())
            }
            "cudaStreamWaitEvent" => self.streams.flags(a).and(self.streams.event(b).map(drop)),
            "cudaStreamAddCallback" => self.call_back(a, [b, a, Status::SUCCESS.0.into(), c]),
            "cudaLaunchHostFunc" => self.call_back(a, [b, c, 0, 0]),
            "cudaEventCreate" | "cudaEventCreateWithFlags" => {
                let event = self.streams.create_event();
                self.put(a, event)
            }
            "cudaEventDestroy" => self.streams.destroy_event(a),
            "cudaEventRecord" | "cudaEventRecordWithFlags" => self.streams.record(a, b),
            "cudaEventSynchronize" | "cudaEventQuery" => {
                self.streams.event(a).and_then(|_| self.synchronise())
            }
            "cudaEventElapsedTime" => self.put_int(a, self.streams.milliseconds(b, c)?.to_bits()),
            _ => missing(format!("the function {}", call.name)),
        }
    }

    fn answer_about_kernels(&mut self, name: &str, call: &Call) -> Answer {
        let [a, b, c, d, e, f, g, h] = call.arguments;
        match name {
            "__cudaLaunchKernel" | "cudaLaunchKernel" | "cudaLaunchCooperativeKernel" => {
                let configuration = Configuration::unpack(&[b, c, d, e, g, h]);
                self.launch(a, configuration, f, name.contains("Cooperative"))
            }
            "cudaLaunchKernelExC" => self.launch_with_attributes(a, b, c),
            "cudaFuncGetAttributes" => self.get_kernel_attributes(a, b),
            "cudaFuncSetAttribute" => self.set_kernel_attribute(a, b as u32, c as u32),
            "cudaOccupancyMaxActiveBlocksPerMultiprocessor"
            | "cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags" => {
                self.get_occupancy(a, b, c as u32, d)
            }
            "cudaLibraryLoadFromFile" => self.load_library(a, b),
            "cudaLibraryGetKernel" => self.get_library_kernel(a, b, c),
            "cudaLibraryGetGlobal" => self.get_library_variable([a, b], c, d),
            _ => self.answer_about_memory(name, call),
        }
    }

    fn answer_about_memory(&mut self, name: &str, call: &Call) -> Answer {
        let [a, b, c, d, e, f, g, _] = call.arguments;
        // Without the suffix, a copy waits for earlier kernels.
        let plain = name.trim_end_matches("Async");
        if plain == name && name.starts_with("cudaMemcpy") {
            self.synchronise()?;
        }
        match plain {
            "cudaMalloc" => self.allocate(a, b, Kind::Device),
            "cudaMallocManaged" => self.allocate(a, b, Kind::Managed),
            "cudaMallocHost" | "cudaHostAlloc" => self.allocate(a, b, Kind::Pinned),
            "cudaMallocPitch" => self.allocate_rows(a, b, c, d),
            "cudaFree" => self.free(a, &[Kind::Device, Kind::Managed]),
            "cudaFreeHost" => self.free(a, &[Kind::Pinned]),
            "cudaHostRegister" => self.register_memory(a, b),
            "cudaHostUnregister" => self.unregister_memory(a),
            "cudaHostGetDevicePointer" => {
                require(self.kind_of(b).is_some_and(|kind| kind != Kind::Device), Status::INVALID_VALUE)?;
                self.put(a, b)
            }
            "cudaPointerGetAttributes" => self.describe_pointer(a, b),
            // There is one pool, which gives memory back at once.
            "cudaDeviceGetDefaultMemPool" | "cudaDeviceGetMemPool" => self.put(a, ONLY_POOL),
            "cudaMemPoolTrimTo" => require(a == ONLY_POOL, Status::INVALID_VALUE),
            "cudaMemPoolSetAttribute" if b as u32 == RELEASE_THRESHOLD => {
                require(a == ONLY_POOL, Status::INVALID_VALUE)
            }
            "cudaMemGetInfo" => self.get_memory_sizes(a, b),
            "cudaMemcpy" => self.copy(a, b, c, d as u32),
            "cudaMemcpy2D" => {
                self.copy_rows(Rectangle::new(a, b, e, f)?, Rectangle::new(c, d, e, f)?, g as u32)
            }
            "cudaMemset" => self.fill(a, b as u8, c),
            "cudaMemset2D" => {
                Rectangle::new(a, b, d, e)?.rows().try_for_each(|row| self.fill(row, c as u8, d))
            }
            "cudaMemcpyToSymbol" => {
                self.within_variable(a, d, c).and_then(|to| self.copy(to, b, c, e as u32))
            }
            "cudaMemcpyFromSymbol" => {
                self.within_variable(b, d, c).and_then(|from| self.copy(a, from, c, e as u32))
            }
            "cudaGetSymbolAddress" => self.variable(b).and_then(|variable| self.put(a, variable.address)),
            "cudaGetSymbolSize" => self.variable(b).and_then(|variable| self.put(a, variable.size)),
            _ => missing(format!("the function {}", call.name)),
        }
    }
}
