//! Writes the C headers and the C++ enums in `include/`, and holds all headers against upstream's.
//!
//! After changing a C type or function: `WRITE_HEADERS=1 cargo test --test headers current`,
//! and then `python scripts/bindings.py`.

mod compiler;
mod cpp_api;
mod cpp_enums;
mod cpp_upstream;
mod generate;
mod upstream;

use std::{env, fs};

use compiler::{Compiler, our_headers};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn headers_are_current() {
    let mut files = generate::headers();
    files.extend(cpp_enums::files(&files.iter().map(|(_, text)| &text[..]).collect::<String>()));
    let mut stale = Vec::new();
    for (name, text) in files {
        let path = our_headers().join(&name);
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

#[test]
fn each_header_compiles_alone_and_only_the_interop_ones_need_opencl() {
    let headers = our_headers();
    for (name, _) in generate::headers() {
        let source =
            format!("#include <{name}>\n#include <{name}>\nint main(void) {{ return 0; }}\n");
        Compiler::c99(&headers).compile(&source, &["-fsyntax-only"]);
        Compiler::cxx11(&headers).compile(&source, &["-fsyntax-only"]);
        let included = Compiler::c99(&headers).compile(&source, &["-M"]);
        assert_eq!(included.contains("CL/cl.h"), name.ends_with("_ocl.h"), "{name}");
    }
}

#[test]
fn cpp_headers_compile_alone_and_without_exceptions() {
    let headers = our_headers();
    for name in ["dnnl.hpp", "oneapi/dnnl/dnnl_graph.hpp", "oneapi/dnnl/dnnl_graph_ocl.hpp"] {
        let source = format!("#include <{name}>\n#include <{name}>\n");
        let options = ["-fsyntax-only", "-fno-exceptions", "-Wshadow", "-MD", "-MF", "-"];
        let included = Compiler::cxx11(&headers).compile(&source, &options);
        assert_eq!(included.contains("CL/cl.h"), name.contains("ocl"), "{name}");
    }
}
