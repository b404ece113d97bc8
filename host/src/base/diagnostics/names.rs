//! Names from inputs and errors from the system, as text for people.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// Far above real names, and low enough that a message stays quick.
const MAX_MANGLED_LENGTH: usize = 1 << 16;
/// Substitutions let a short name stand for an exponentially long one.
const MAX_DEMANGLED_LENGTH: usize = 1 << 18;

/// Longer names lose their template arguments in notes.
const BRIEF_LENGTH: usize = 100;

/// A name as it is.
pub fn text(name: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(name)
}

/// A C++ name as the ABI spells it out, and any other name as it is.
pub fn demangled(name: &[u8]) -> String {
    demangle(name, &DemangleOptions::new())
}

/// A name as its source spells it, without what nvcc adds to keep those of different files apart.
pub fn readable(name: &[u8]) -> String {
    without_file_namespaces(&demangled(undecorated(name)))
}

/// [`readable`], with as few template arguments left out as make it short. The innermost go first.
pub fn brief(name: &[u8]) -> String {
    const MOST_LEVELS: usize = 4;
    let mut name = readable(name);
    for levels in (0..=MOST_LEVELS).rev() {
        if name.len() > BRIEF_LENGTH {
            name = without_arguments_below(&name, levels).unwrap_or(name);
        }
    }
    name
}

/// Keeps this many levels of template arguments. `None` if the brackets do not pair up.
fn without_arguments_below(name: &str, levels: usize) -> Option<String> {
    let (mut short, mut depth) = (String::new(), 0_usize);
    for (at, character) in name.char_indices() {
        let is_operator = || name[..at].trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        if character == '>' && !is_operator() {
            depth = depth.checked_sub(1)?;
        }
        if depth <= levels {
            short.push(character);
        }
        if character == '<' && !is_operator() {
            if depth == levels {
                short += "...";
            }
            depth += 1;
        }
    }
    (depth == 0).then_some(short)
}

/// [`readable`], without parameters and result.
pub fn qualified(name: &[u8]) -> String {
    without_file_namespaces(&demangle(
        undecorated(name),
        &DemangleOptions::new().no_params().no_return_type(),
    ))
}

/// [`qualified`] without template arguments, which is the same for all instances of a template.
pub fn family(name: &[u8]) -> String {
    let name = qualified(name);
    without_arguments_below(&name, 0).unwrap_or(name)
}

/// Whether nvcc's decoration says that the name is `static` or in an unnamed namespace.
pub fn is_file_scoped(name: &[u8]) -> bool {
    [&b"__nv_static_"[..], b"_INTERNAL_"].iter().any(|mark| memchr::memmem::find(name, mark).is_some())
}

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_LENGTH { Err(std::fmt::Error) } else { Ok(()) }
    }
}

fn demangle(name: &[u8], options: &DemangleOptions) -> String {
    let mut out = Bounded(String::new());
    let is_done = name.starts_with(b"_Z")
        && name.len() <= MAX_MANGLED_LENGTH
        && cpp_demangle::Symbol::new(name)
            .is_ok_and(|symbol| symbol.structured_demangle(&mut out, options).is_ok());
    if is_done { out.0 } else { text(name).into_owned() }
}

/// Undoes `$__NAME__LINE` for shared variables, and `__nv_static_N_ID_NAME`, whose id has N bytes.
fn undecorated(name: &[u8]) -> &[u8] {
    let Ok(mut name) = str::from_utf8(name) else { return name };
    if let Some((inner, _)) = name.strip_prefix("$__").and_then(|rest| rest.rsplit_once("__")) {
        name = inner;
    }
    let unprefixed = || {
        let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse().ok()?..)?.strip_prefix('_')
    };
    unprefixed().unwrap_or(name).as_bytes()
}

fn without_file_namespaces(name: &str) -> String {
    let mut parts = name.split("_INTERNAL_");
    let first = parts.next().unwrap_or_default();
    std::iter::once(first)
        .chain(parts.map(|part| part.split_once("::").map_or(part, |(_, rest)| rest)))
        .collect()
}

/// Escapes control characters, so that a name cannot forge a line or drive the terminal.
pub fn printable(text: &str) -> String {
    let reorders_text = |character| matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || reorders_text(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// The cause of an I/O error, without the error number that Rust appends.
pub fn cause(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or_default().to_owned()
}

/// The one of the `known` names that is most like `name`.
pub fn nearest<'k>(name: &str, known: impl Iterator<Item = &'k str>) -> Option<&'k str> {
    known.min_by_key(|known| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn template_arguments_are_left_out_from_the_inside() {
        let name = "run<For<Range<int>, Body<float>>>(A<int>::operator->, int)";
        assert_eq!(without_arguments_below(name, 1).unwrap(), "run<For<...>>(A<int>::operator->, int)");
        assert_eq!(without_arguments_below(name, 0).unwrap(), "run<...>(A<...>::operator->, int)");
        assert_eq!(without_arguments_below("f<(a<b)>()", 0), None);
    }

    #[test]
    fn nvcc_decorations_are_removed() {
        let names = [
            ("__nv_static_23__f4ebafe4_4_p_cu__Z1kPi__Z2skv", "sk()"),
            ("__nv_static_23__f4ebafe4_4_p_cu__Z1kPi_count", "count"),
            ("$___ZZN32_INTERNAL_f4ebafe4_4_p_cu__Z1kPi2stEiE2sh__54", "st(int)::sh"),
            ("__nv_static_99_short", "__nv_static_99_short"),
        ];
        for (name, expected) in names {
            assert_eq!(readable(name.as_bytes()), expected);
        }
        assert_eq!(qualified(b"_ZN2ns1fIiEEvT_"), "ns::f<int>");
    }
}
