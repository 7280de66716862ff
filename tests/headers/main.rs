//! Writes the C headers in `include/`, and holds them against oneDNN's released ones.
//!
//! After changing a C type or function: `WRITE_HEADERS=1 cargo test --test headers current`.

mod generate;

use std::{env, fs, path::Path};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn headers_are_current() {
    let mut stale = Vec::new();
    for (name, text) in generate::headers() {
        let path = Path::new(ROOT).join("include").join(&name);
        if fs::read_to_string(&path).is_ok_and(|old| old == text) {
            continue;
        }
        match env::var_os("WRITE_HEADERS") {
            Some(_) => fs::write(path, text).unwrap(),
            None => stale.push(name),
        }
    }
    assert!(stale.is_empty(), "{stale:?} are stale: run `{}`", generate::COMMAND);
}
