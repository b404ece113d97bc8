//! New contents for the sections that are not loaded, such as debug information.

use cubin::Image;
use cubin::elf::Relocation;

use super::{Applied, Editor};
use crate::base::diagnostics::text;
use crate::model::{Role, SectionId, SymbolId};

pub struct NewContents {
    pub section: SectionId,
    pub image: Image,
    pub bytes: Vec<u8>,
    pub relocations: Vec<Relocation<SymbolId>>,
}

impl Editor<'_, '_> {
    pub(super) fn set_section(
        &mut self,
        NewContents { section, image, bytes, relocations }: NewContents,
    ) -> Applied {
        let (storage, has_capsule) = (self.loaded.storage, self.loaded.format.has_capsule);
        let program = &mut self.loaded.program;
        let section = &mut program.sections[section];
        let module = &program.modules[section.module];
        let Role::Debug(name) = section.role else {
            return Err(format!("set_section names a section of '{}' that holds code or data", module.name));
        };
        let refuse = |why: String| Err(format!("the section '{}' of '{}' {why}", text(name), module.name));
        for relocation in &relocations {
            let action = relocation.kind.action().filter(|_| relocation.kind.image() == image);
            let end = action.and_then(|action| relocation.offset.checked_add(action.extent()));
            let is_sound = end.is_some_and(|end| end <= bytes.len() as u64)
                && module.symbols.contains(&relocation.symbol)
                && (image == Image::Sass || relocation.addend.is_some());
            if !is_sound {
                return refuse(format!("cannot have that relocation at offset {:#x}", relocation.offset));
            }
        }

        // The output has one copy for both images where the model does.
        let of_other_image =
            section.contents_in(if image == Image::Sass { Image::Mercury } else { Image::Sass });
        let contents = if bytes == of_other_image { of_other_image } else { storage.keep(bytes).data };
        match (image, &mut section.twin) {
            (Image::Sass, _) => {
                (section.size, section.contents, section.relocations) =
                    (contents.len() as u64, contents, relocations);
            }
            (Image::Mercury, Some(twin)) if has_capsule => {
                (twin.contents, twin.relocations) = (contents, relocations)
            }
            (Image::Mercury, _) => return refuse("is not in the Mercury image".into()),
        }
        section.is_vacated =
            section.contents.is_empty() && (!has_capsule || section.contents_in(Image::Mercury).is_empty());
        Ok(())
    }
}
