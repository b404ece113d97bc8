//! The rules of `docs/architecture.md` that the compiler does not enforce.

use std::fs;
use std::path::{Path, PathBuf};

use warpld_tests::tools::{self, project};

use crate::sandbox::Sandbox;

/// Each may use only those before it.
const FOLDERS: [&str; 9] = ["base", "model", "input", "link", "edit", "output", "plugin", "driver", "cli"];

fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    found
}

#[test]
fn no_folder_of_the_host_imports_a_later_one() {
    let root = project().join("host/src");
    let entries = fs::read_dir(&root).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let others: Vec<_> =
        entries.filter(|name| !FOLDERS.contains(&&**name) && name != "lib.rs" && name != "main.rs").collect();
    assert_eq!(others, [""; 0]);

    for (rank, folder) in FOLDERS.into_iter().enumerate() {
        for (path, text) in sources(&root.join(folder)) {
            // Each `super` leads one module up, and this many lead to the crate's root.
            let depth =
                path.strip_prefix(&root).unwrap().iter().count() - usize::from(path.ends_with("mod.rs"));
            for way_to_root in ["crate::".to_owned(), "super::".repeat(depth)] {
                for rest in text.split(&way_to_root).skip(1) {
                    // In `crate::{a, b}`, each name is a folder.
                    let end = if rest.starts_with('{') {
                        rest.find(';')
                    } else {
                        rest.find(|letter: char| !letter.is_alphabetic())
                    };
                    let mut names = rest[..end.unwrap()].split(|letter: char| !letter.is_alphabetic());
                    let later = names.find(|name| FOLDERS[rank + 1..].contains(name));
                    assert_eq!(later, None, "{} uses a later folder", path.display());
                }
            }
        }
    }
}

#[test]
fn the_host_names_no_pass() {
    let listing = tools::succeed(&mut Sandbox::new().command("passes"));
    let passes: Vec<_> = listing.lines().filter_map(|line| Some(line.split_once(" (built in)")?.0)).collect();
    assert!(passes.contains(&"scoreboard"), "{listing}");
    for (path, text) in sources(&project().join("host/src")) {
        for line in text.lines() {
            // A subcommand and some built-in pipelines are called as passes are.
            let is_namesake = line.contains("\"verify\" => verify") || line.contains("include_str!(");
            let named = passes.iter().find(|pass| line.contains(&format!("\"{pass}\"")));
            assert!(named.is_none() || is_namesake, "{}: {line}", path.display());
        }
    }
}

#[test]
fn the_hosts_package_holds_every_file_that_it_includes() {
    let arguments = ["package", "--list", "--allow-dirty", "--offline", "-p", "warpld"];
    let listing = tools::succeed(&mut tools::command(project(), env!("CARGO"), arguments));
    let host = project().join("host");
    let mut count = 0;
    for (path, text) in sources(&host.join("src")) {
        for rest in text.split("include_str!(\"").skip(1) {
            let mut file = path.parent().unwrap().to_owned();
            for part in rest.split('"').next().unwrap().split('/') {
                if part == ".." { _ = file.pop() } else { file.push(part) }
            }
            let within = file
                .strip_prefix(&host)
                .unwrap_or_else(|_| panic!("{} is outside the crate", file.display()));
            assert!(
                listing.lines().any(|line| Path::new(line) == within),
                "{} is not packaged",
                within.display()
            );
            count += 1;
        }
    }
    assert!(count > 0);
}
