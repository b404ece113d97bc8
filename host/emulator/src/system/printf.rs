//! Device `printf`. As with a real driver, the host's C library formats each value.

#![expect(unsafe_code, reason = "snprintf is variadic")]

use std::ffi::CString;

use super::{string, string_within};
use crate::fault::Step;
use crate::run::{Context, Space};

/// Larger widths and precisions are cut to this, so that wild code cannot use up the host's memory.
const LARGEST_WIDTH: i64 = 1 << 16;

enum Value {
    Int(i32),
    Long(i64),
    Double(f64),
    Text(CString),
}

/// A conversion such as `%-8.3f`.
struct Conversion {
    flags: String,
    width: i64,
    precision: Option<i64>,
    length: String,
    letter: u8,
}

/// The values that follow the format. Each lies at a multiple of its size.
struct Arguments<'a, 'c> {
    context: &'a mut Context<'c>,
    lane: usize,
    address: u64,
    count: u64,
}

impl Arguments<'_, '_> {
    fn next<const SIZE: usize>(&mut self) -> Step<[u8; SIZE]> {
        let (start, mut bytes) = (self.address.wrapping_add(SIZE as u64 - 1) & !(SIZE as u64 - 1), [0; SIZE]);
        self.context.read(Space::Generic, self.lane, start, &mut bytes)?;
        (self.address, self.count) = (start + SIZE as u64, self.count + 1);
        Ok(bytes)
    }

    fn number(&mut self, format: &mut &[u8]) -> Step<i64> {
        let number = match format.strip_prefix(b"*") {
            Some(rest) => {
                *format = rest;
                i32::from_le_bytes(self.next()?).into()
            }
            None => take(format, b"0123456789").parse().unwrap_or(0),
        };
        Ok(number.clamp(-LARGEST_WIDTH, LARGEST_WIDTH))
    }

    /// Reads what follows a `%`.
    fn conversion(&mut self, format: &mut &[u8]) -> Step<Conversion> {
        let (flags, width) = (take(format, b"-+ #0"), self.number(format)?);
        let mut precision = None;
        if let Some(rest) = format.strip_prefix(b".") {
            *format = rest;
            precision = Some(self.number(format)?).filter(|&precision| precision >= 0);
        }
        let length = take(format, b"hlzjt");
        Ok(Conversion {
            flags,
            width,
            precision,
            length,
            letter: format.split_off_first().map_or(0, |&letter| letter),
        })
    }

    /// `None` for a conversion that device code does not have.
    fn value(&mut self, conversion: &Conversion) -> Step<Option<Value>> {
        let is_long = !conversion.length.is_empty() && !conversion.length.starts_with('h');
        Ok(Some(match conversion.letter {
            b'p' => Value::Long(i64::from_le_bytes(self.next()?)),
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' if is_long => {
                Value::Long(i64::from_le_bytes(self.next()?))
            }
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' | b'c' => Value::Int(i32::from_le_bytes(self.next()?)),
            b'e' | b'E' | b'f' | b'F' | b'g' | b'G' | b'a' | b'A' => {
                Value::Double(f64::from_le_bytes(self.next()?))
            }
            b's' => {
                let limit = conversion.precision.map_or(usize::MAX, |precision| precision as usize);
                let bytes = match u64::from_le_bytes(self.next()?) {
                    0 => b"(null)".to_vec(),
                    address => string_within(self.context, self.lane, address, limit)?,
                };
                Value::Text(CString::new(bytes).expect("a string ends before its first NUL"))
            }
            _ => return Ok(None),
        }))
    }
}

fn take(format: &mut &[u8], among: &[u8]) -> String {
    let taken;
    (taken, *format) = format.split_at(format.iter().take_while(|byte| among.contains(byte)).count());
    String::from_utf8_lossy(taken).into_owned()
}

fn formatted(conversion: &Conversion, value: &Value) -> Vec<u8> {
    let Conversion { flags, width, precision, letter, .. } = conversion;
    let length = match value {
        Value::Long(_) if *letter != b'p' => "ll",
        Value::Int(_) if *letter != b'c' && ["h", "hh"].contains(&conversion.length.as_str()) => {
            &conversion.length
        }
        _ => "",
    };
    let width = if *width == 0 { String::new() } else { width.to_string() };
    let precision = precision.map(|precision| format!(".{precision}")).unwrap_or_default();
    let format = format!("%{flags}{width}{precision}{length}{}\0", char::from(*letter));
    let mut buffer = Vec::<u8>::new();
    loop {
        let (start, room, format) = (buffer.as_mut_ptr().cast(), buffer.len(), format.as_ptr().cast());
        // SAFETY: the format has one conversion, which takes just the type of `value`, and the buffer has `room` bytes.
        let size = unsafe {
            match value {
                Value::Int(number) => libc::snprintf(start, room, format, *number),
                Value::Long(number) => libc::snprintf(start, room, format, *number),
                Value::Double(number) => libc::snprintf(start, room, format, *number),
                Value::Text(text) => libc::snprintf(start, room, format, text.as_ptr()),
            }
        };
        let size = usize::try_from(size).unwrap_or(0);
        if size < room {
            buffer.truncate(size);
            return buffer;
        }
        buffer.resize(size + 1, 0);
    }
}

/// Returns how many values it has taken.
pub fn print(context: &mut Context<'_>, lane: usize, arguments: &[u64]) -> Step<u64> {
    if arguments[0] == 0 {
        return Ok(u64::MAX);
    }
    let whole = string(context, lane, arguments[0])?;
    let mut values = Arguments { context, lane, address: arguments[1], count: 0 };
    let (mut format, mut text) = (&whole[..], Vec::new());
    while let Some(start) = format.iter().position(|&byte| byte == b'%') {
        text.extend(&format[..start]);
        let from_percent = &format[start..];
        format = &from_percent[1..];
        let conversion = values.conversion(&mut format)?;
        match values.value(&conversion)? {
            Some(value) => text.extend(formatted(&conversion, &value)),
            None if conversion.letter == b'%' => text.push(b'%'),
            None => text.extend(&from_percent[..from_percent.len() - format.len()]),
        }
    }
    text.extend(format);
    values.context.global.device()?.printed.extend(text);
    Ok(values.count)
}
