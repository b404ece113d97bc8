//! Types the manual's commands into a shell, as a reader would. Each page has one shell and one home folder.
//!
//! | Code block | What happens to it |
//! |---|---|
//! | `console` | Each line after `$ ` is run, and must print the lines below it. `...` stands for any text |
//! | `sh` | In the README and the guides it is run, and must succeed. On other pages it is a recipe, which is not run |
//! | `LANGUAGE title=FILE` | It is saved as that file |

use std::os::unix::fs::symlink;
use std::path::Path;
use std::{env, fs};

use warpld_tests::tools::{self, project};

use super::{Page, pages_in};
use crate::plugins::built;
use crate::sandbox::{Sandbox, WARPLD};

/// What the manual shows has come from this toolkit.
const RELEASE: &str = "13.0";
const ANY_TEXT: &str = "...";
/// After each step the shell prints the first, the step's exit status and the second.
const BEFORE_STATUS: char = '\u{1}';
const AFTER_STATUS: char = '\u{2}';

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// It starts at the top of a checkout.
    Guide,
    /// It starts in the folder `sample`.
    Reference,
}

struct Step {
    script: String,
    /// `None` if the page does not show what it prints.
    shown: Option<String>,
}

impl Step {
    /// A command may fail only if the page shows what it says.
    fn accepts(&self, printed: &str, succeeded: bool) -> bool {
        match &self.shown {
            Some(shown) => fits(shown.trim_end(), printed.trim_end()) && (succeeded || !shown.is_empty()),
            None => succeeded,
        }
    }
}

fn fits(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once(ANY_TEXT) else { return shown == printed };
    let Some(printed) = printed.strip_prefix(start) else { return false };
    (0..=printed.len()).any(|skipped| printed.get(skipped..).is_some_and(|printed| fits(rest, printed)))
}

fn steps(page: &Page, kind: Kind) -> Vec<Step> {
    let mut steps = Vec::new();
    for block in &page.blocks {
        if let Some((_, file)) = block.label.split_once(" title=") {
            let script = format!("cat >{file} <<'END OF FILE'\n{}END OF FILE", block.text);
            steps.push(Step { script, shown: None });
        } else if block.label == "sh" && kind == Kind::Guide {
            for line in block.text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
                steps.push(Step { script: line.into(), shown: None });
            }
        } else if block.label == "console" {
            for command in format!("\n{}", block.text).split("\n$ ").skip(1) {
                let (script, shown) = command.split_once('\n').unwrap_or((command, ""));
                steps.push(Step { script: script.into(), shown: Some(shown.into()) });
            }
        }
    }
    steps
}

/// A home folder with `bin/warpld`, and with as much of a checkout as the manual uses.
fn home() -> Sandbox {
    let home = Sandbox::of_release(RELEASE);
    home.run("mkdir -p bin checkout/scripts checkout/target");
    symlink(WARPLD, home.path("bin/warpld")).unwrap();
    symlink("/bin/true", home.path("checkout/scripts/test")).unwrap();
    for folder in ["examples", "plugin-api", "plugins"] {
        symlink(project().join(folder), home.path("checkout").join(folder)).unwrap();
    }
    tools::succeed(
        tools::command(&home.path("checkout"), "cp", ["-R"]).arg(project().join("sample")).arg("."),
    );
    home
}

fn follow(path: &Path, kind: Kind) {
    let steps = steps(&Page::read(path), kind);
    if steps.is_empty() {
        return;
    }
    let mut script = include_str!("stand-ins.sh").to_owned();
    for step in &steps {
        script += &format!("{}\necho -n {BEFORE_STATUS}$?{AFTER_STATUS}\n", step.script);
    }
    let home = home();
    let start = home.path(if kind == Kind::Guide { "checkout" } else { "checkout/sample" });
    let mut search_path = vec![home.path("bin"), tools::toolkit_of(RELEASE).join("bin")];
    search_path.extend(env::split_paths(&env::var_os("PATH").unwrap()));
    let mut shell = tools::command(&start, "bash", ["-c", &script]);
    shell.env("PATH", env::join_paths(search_path).unwrap());
    shell
        .env("NEW_HOME", home.folder())
        .env("PROJECT", project())
        .env("NATIVE_MODULE", built("lib_native.so"));
    let transcript = tools::run(&mut shell).stdout;

    let mut results = transcript.split_terminator(AFTER_STATUS);
    for step in &steps {
        let result = results.next().unwrap_or_default();
        let (printed, status) = result.split_once(BEFORE_STATUS).unwrap_or((result, "none"));
        assert!(
            step.accepts(printed, status == "0"),
            "in {}:\n$ {}\n{printed}\nIts exit status is {status}, and the page shows:\n{}",
            path.display(),
            step.script,
            step.shown.as_deref().unwrap_or_default()
        );
    }
}

macro_rules! guides {
    ($($test:ident: $path:literal,)*) => {
        const GUIDES: &[&str] = &[$($path),*];
        $(#[test]
        fn $test() {
            follow(&project().join($path), Kind::Guide);
        })*
    };
}

guides! {
    readme: "README.md",
    switch_a_build: "docs/guides/switch-a-build.md",
    write_a_pass: "docs/guides/write-a-pass.md",
    replace_a_phase: "docs/guides/replace-a-phase.md",
    ship_a_sanitizer: "docs/guides/ship-a-sanitizer.md",
    tune_a_kernel: "docs/guides/tune-a-kernel.md",
}

#[test]
fn each_guide_has_a_test() {
    for page in pages_in("docs/guides") {
        assert!(GUIDES.iter().any(|guide| page.ends_with(guide)), "{}", page.display());
    }
}

#[test]
fn reference_pages() {
    for page in pages_in("docs") {
        follow(&page, Kind::Reference);
    }
}

#[test]
#[should_panic(expected = "$ echo 3 apples\n3 apples")]
fn a_page_that_shows_something_else_fails() {
    let sandbox = Sandbox::new();
    let page = sandbox.path("page.md");
    fs::write(&page, "```console\n$ echo 2 pears\n... pears\n$ echo 3 apples\n... pears\n```\n").unwrap();
    follow(&page, Kind::Guide);
}
