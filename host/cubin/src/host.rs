//! The sections that a CUDA compiler adds to a host object.

use crate::Result;
use crate::elf::File;

/// What a host object says about device code. `ld -r` concatenates these sections, so each may
/// describe several translation units.
#[derive(Default, Debug)]
pub struct DeviceParts<'a> {
    /// Sections of fatbins with relocatable device code.
    pub fatbins: Vec<&'a [u8]>,
    /// Whether there is device code that was compiled without `-rdc`, or is linked already.
    pub has_whole_program_code: bool,
    /// The names under which the translation units register themselves.
    pub module_ids: Vec<&'a [u8]>,
    /// Glob patterns for the kernels that host code names. `None` if the compiler kept no list.
    pub used_kernels: Option<Vec<&'a [u8]>>,
    /// The same for `__device__` and `__constant__` variables.
    pub used_variables: Vec<&'a [u8]>,
}

/// The sections of a host file that hold fatbins, whether of relocatable or of linked code.
pub fn all_fatbins<'a>(file: &File<'a>) -> Result<Vec<&'a [u8]>> {
    let is_fatbin = |section: &_| {
        [RELOCATABLE_CODE, LINKED_CODE].iter().any(|name| file.name_has_shape(section, name, 0))
    };
    file.sections().filter(is_fatbin).map(|section| file.contents(&section)).collect()
}

const RELOCATABLE_CODE: &str = "__nv_relfatbin";
const LINKED_CODE: &str = ".nv_fatbin";

fn strings(table: &[u8]) -> impl Iterator<Item = &[u8]> {
    table.split(|&byte| byte == 0).filter(|text| !text.is_empty())
}

impl<'a> DeviceParts<'a> {
    /// Collects the parts; a plain C object has none.
    pub fn read(object: &File<'a>) -> Result<Self> {
        let mut parts = Self::default();
        for section in object.sections() {
            let named = |name: &str| object.name_has_shape(&section, name, 0);
            if named(RELOCATABLE_CODE) {
                parts.fatbins.push(object.contents(&section)?);
            } else if named(LINKED_CODE) {
                parts.has_whole_program_code = true;
            } else if named("__nv_module_id") {
                parts.module_ids.extend(strings(object.contents(&section)?));
            } else if named(".nvHRKE") || named(".nvHRKI") {
                parts.used_kernels.get_or_insert_default().extend(strings(object.contents(&section)?));
            } else if [".nvHRDE", ".nvHRDI", ".nvHRCE", ".nvHRCI"].into_iter().any(named) {
                parts.used_variables.extend(strings(object.contents(&section)?));
            }
        }
        Ok(parts)
    }
}
