//! The manual: its commands, its links, and the help that is built into warpld.

mod commands;
mod help;
mod links;

use std::fs;
use std::path::{Path, PathBuf};

use warpld_tests::tools::project;

/// The Markdown files in a folder of the checkout.
fn pages_in(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project().join(folder)).unwrap();
    let mut pages: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    pages.retain(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    pages
}

struct CodeBlock {
    /// What follows the opening fence.
    label: String,
    text: String,
}

struct Page {
    /// All lines outside code blocks.
    prose: String,
    blocks: Vec<CodeBlock>,
}

impl Page {
    fn read(path: &Path) -> Self {
        let mut page = Self { prose: String::new(), blocks: Vec::new() };
        let mut open: Option<CodeBlock> = None;
        for line in fs::read_to_string(path).unwrap().split_inclusive('\n') {
            match (line.strip_prefix("```"), &mut open) {
                (Some(label), None) => {
                    open = Some(CodeBlock { label: label.trim().into(), text: String::new() })
                }
                (Some(_), Some(_)) => page.blocks.extend(open.take()),
                (None, Some(block)) => block.text += line,
                (None, None) => page.prose += line,
            }
        }
        assert!(open.is_none(), "{} ends within a code block", path.display());
        page
    }
}
