//! The files of `src/` import each other in no circle, and its folders import only downward.
//!
//! A file imports another if it names an item that the other defines, by whatever path. `mod x;`
//! and a re-export name nothing. The check reads syntax, so it does not see a call of a method.

mod parse;
mod resolve;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use parse::Crate;
use resolve::Imports;

/// What every folder may use, and so has no row in the table of `docs/architecture.md`.
const UTILITIES: &[&str] = &["lru.rs", "sync.rs", "logger.rs", "error.rs"];

/// The parts of `runtime/`, each of which imports only later ones.
const RUNTIME: &[&str] = &[
    "runtime/primitive.rs",
    "runtime/stream.rs",
    "runtime/executing/",
    "runtime/primitive_desc.rs",
    "runtime/memory/",
    "runtime/engine.rs",
    "runtime/intel_usm.rs",
    "runtime/backend/",
    "runtime/compiling/",
    "runtime/diagnostics/",
    "runtime/host/",
];

fn read(file: &str) -> Option<String> {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).ok()
}

fn library() -> Imports {
    Crate::parse(&|file| read(&format!("src/{file}"))).imports()
}

/// The first column of the table under "Folders of `src/`", from the top.
fn documented_layers() -> Vec<String> {
    let page = read("docs/architecture.md").unwrap();
    let section = page.lines().skip_while(|line| !line.ends_with("# Folders of `src/`"));
    let table = section.skip_while(|line| !line.starts_with('|'));
    let cells = table.map_while(|row| row.strip_prefix('|')?.split('|').next());
    cells.map(|cell| cell.trim().replace('`', "")).collect()
}

/// The shortest circle through each file that is in one, in words.
fn circles(imports: &Imports) -> BTreeSet<String> {
    let describe = |mut files: Vec<&String>| {
        let first = (0..files.len()).min_by_key(|&at| files[at]).unwrap();
        files.rotate_left(first);
        let steps = files.iter().zip(files.iter().cycle().skip(1));
        let steps = steps.map(|(&from, &to)| format!("{from} uses {} of ", imports[from][to]));
        steps.collect::<String>() + files[0]
    };
    imports.keys().filter_map(|file| shortest_circle(imports, file)).map(describe).collect()
}

fn shortest_circle<'a>(imports: &'a Imports, start: &'a String) -> Option<Vec<&'a String>> {
    let (mut seen, mut routes) = (BTreeSet::new(), VecDeque::from([vec![start]]));
    while let Some(route) = routes.pop_front() {
        for next in imports.get(route[route.len() - 1]).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                return Some(route);
            }
            if seen.insert(next) {
                routes.push_back([&route[..], &[next]].concat());
            }
        }
    }
    None
}

/// The imports that point to an earlier one of `layers`, and the files that are in none. A
/// layer is a list of folders and files.
fn upward(imports: &Imports, layers: &[&str]) -> Vec<String> {
    let layer = |file: &str| {
        layers.iter().position(|layer| layer.split(", ").any(|it| file.starts_with(it)))
    };
    let mut faults = Vec::new();
    for (from, used) in imports.iter().filter(|(_, used)| !used.is_empty()) {
        let Some(own) = layer(from) else {
            faults.push(format!("{from} is in no layer"));
            continue;
        };
        let above = used.iter().filter(|(to, _)| layer(to).is_some_and(|other| other < own));
        faults.extend(above.map(|(to, name)| format!("{from} uses {name} of {to}")));
    }
    faults
}

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    assert_none(circles(&library()));
}

#[test]
fn folders_import_only_down_the_documented_table() {
    let documented = documented_layers();
    let layers = documented.iter().map(String::as_str).chain(UTILITIES.iter().copied());
    assert_none(upward(&library(), &Vec::from_iter(layers)));
}

#[test]
fn the_parts_of_the_runtime_import_only_downward() {
    let mut imports = library();
    imports.retain(|file, _| file.starts_with("runtime/"));
    assert_none(upward(&imports, RUNTIME));
}

/// A crate in which `a/mod.rs` uses its child `b.rs`, whose text is given.
fn fixture(b: &str) -> Imports {
    let files = BTreeMap::from([
        ("lib.rs", "mod a; mod c;"),
        ("a/mod.rs", "mod b; mod d; pub use d::*; pub struct A(b::B); make!(Made);"),
        ("a/b.rs", b),
        ("a/d.rs", "pub struct D;"),
        (
            "c.rs",
            "pub use crate::a::A as Alias; #[macro_export] macro_rules! m { () => { Alias } }",
        ),
    ]);
    Crate::parse(&|file| Some(files.get(file)?.to_string())).imports()
}

#[test]
fn a_circle_is_found_however_it_is_written() {
    for (why, b, is_circle) in [
        ("a child uses its parent's item", "use super::A;", true),
        ("a full path", "fn f(_: crate::a::A) {}", true),
        ("a renamed re-export", "use crate::c::{self, Alias};", true),
        ("through a module's name", "use crate::c; fn f() { c::Alias::new(); }", true),
        ("a glob", "use super::*; fn f(_: Vec<A>) {}", true),
        ("a use in a function", "fn f() { use super::A; }", true),
        ("in a macro's arguments", "fn f() { assert!(super::A::holds()); }", true),
        ("an item that a macro defines", "use super::Made;", true),
        ("a macro whose body names it", "fn f() { m!(); }", true),
        ("a sibling through the parent's re-export", "use super::D;", false),
        ("a re-export", "pub use super::A;", false),
        ("a visibility", "pub(super) fn f() {}", false),
        ("tests", "#[cfg(test)] mod tests { use crate::a::A; }", false),
    ] {
        let found = circles(&fixture(&format!("pub struct B; {b}")));
        assert_eq!(found.len(), usize::from(is_circle), "{why}: {found:?}");
    }
}

#[test]
fn a_circle_is_named() {
    let found = Vec::from_iter(circles(&fixture("pub struct B(super::A);")));
    assert_eq!(found, ["a/b.rs uses super::A of a/mod.rs uses b::B of a/b.rs"]);
}

#[test]
fn an_upward_import_and_a_stray_file_are_named() {
    let imports = fixture("pub struct B;");
    assert_none(upward(&imports, &["c.rs", "a/"]));
    assert_eq!(upward(&imports, &["a/", "c.rs"]), ["c.rs uses Alias of a/mod.rs"]);
    assert_eq!(upward(&imports, &["a/"]), ["c.rs is in no layer"]);
}

#[test]
#[should_panic(expected = "hides an import")]
fn a_macro_may_not_make_up_a_path() {
    fixture("macro_rules! all { ($module:ident) => { super::$module::Item } }");
}
