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

fn strings(table: &[u8]) -> impl Iterator<Item = &[u8]> {
    table.split(|&byte| byte == 0).filter(|text| !text.is_empty())
}

impl<'a> DeviceParts<'a> {
    /// Collects the parts; a plain C object has none.
    pub fn read(object: &File<'a>) -> Result<Self> {
        let mut parts = Self::default();
        for section in object.sections() {
            let named = |name: &str| object.name_has_shape(&section, name, 0);
            if named("__nv_relfatbin") {
                parts.fatbins.push(object.contents(&section)?);
            } else if named(".nv_fatbin") {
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
