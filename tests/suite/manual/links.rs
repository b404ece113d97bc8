//! Each link between the pages leads to a file and a heading that exist.

use std::fs;
use std::path::Path;

use warpld_tests::tools::project;

use super::{Page, pages_in};

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    anchor
}

fn resolves(page: &Path, target: &str) -> bool {
    let (file, wanted) = target.split_once('#').unwrap_or((target, ""));
    let file = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    if !file.exists() || wanted.is_empty() {
        return file.exists();
    }
    Page::read(&file).prose.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
}

#[test]
fn each_relative_link_resolves() {
    let mut broken = Vec::new();
    for page in [".", "docs", "docs/guides"].into_iter().flat_map(pages_in) {
        for rest in Page::read(&page).prose.split("](").skip(1) {
            let target = rest.split(')').next().unwrap();
            if !target.contains("://") && !resolves(&page, target) {
                broken.push(format!("{}: {target}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_leads_to_each_page() {
    let readme = fs::read_to_string(project().join("README.md")).unwrap();
    for page in ["docs", "docs/guides"].into_iter().flat_map(pages_in) {
        let path = page.strip_prefix(project()).unwrap().display();
        assert!(readme.contains(&format!("]({path})")), "{path}");
    }
}
