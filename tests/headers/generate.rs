//! Runs cbindgen once, and deals its declarations out to oneDNN's headers by their names.

use std::{
    fs,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

use crate::ROOT;

pub const COMMAND: &str = "WRITE_HEADERS=1 cargo test --test headers current";

struct Header {
    path: &'static str,
    about: &'static str,
    includes: &'static [&'static str],
    /// A declaration goes to the first header whose pattern matches its whole name.
    names: &'static str,
    /// What cbindgen cannot write.
    macros: &'static str,
}

const HEADERS: &[Header] = &[
    Header {
        path: "anydnn.h",
        about: "What anyDNN offers beyond oneDNN's API.",
        includes: &["dnnl.h"],
        names: "(anydnn|ANYDNN)_.*",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_version.h",
        about: "The release of oneDNN whose ABI the library has.",
        includes: &[],
        names: "DNNL_VERSION_.*",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_version_hash.h",
        about: "The release of anyDNN, as `dnnl_version` gives it.",
        includes: &[],
        names: "",
        macros: concat!("#define DNNL_VERSION_HASH \"anydnn-", env!("CARGO_PKG_VERSION"), "\"\n"),
    },
    Header {
        path: "oneapi/dnnl/dnnl_ocl_types.h",
        about: "The types of OpenCL interoperation.",
        includes: &[],
        names: "dnnl_ocl_.*_t",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_common_types.h",
        about: "Statuses, data types, dims, and the types of engines and streams.",
        includes: &["<stddef.h>", "<stdint.h>", "dnnl_config.h"],
        names: "DNNL_MAX_NDIMS|(const_)?dnnl_(status|data_type|dims?|(fpmath|accumulation)_mode\
                |engine(_kind)?|stream(_flags)?|version)_t",
        macros: include_str!("common_macros.h"),
    },
    Header {
        path: "oneapi/dnnl/dnnl_graph_types.h",
        about: "The types of the Graph API.",
        includes: &["dnnl_common_types.h"],
        names: "(const_)?dnnl_graph_(.*_t|layout|host_.*_f)",
        macros: include_str!("graph_macros.h"),
    },
    Header {
        path: "oneapi/dnnl/dnnl_graph_ocl.h",
        about: "Graphs on the caller's own OpenCL context, with its memory and events.",
        includes: &["<CL/cl.h>", "dnnl_graph.h"],
        names: "dnnl_graph_ocl_.*",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_graph.h",
        about: "Graphs of ops, their partitions, and the compiling and running of those.",
        includes: &["dnnl_common.h", "dnnl_graph_types.h"],
        names: "dnnl_graph_.*",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_types.h",
        about: "The types and constants of memory, attributes and primitives.",
        includes: &["dnnl_common_types.h"],
        names: "DNNL_.*|(const_)?dnnl_.*_t",
        macros: include_str!("primitive_macros.h"),
    },
    Header {
        path: "oneapi/dnnl/dnnl_ocl.h",
        about: "Shares devices, queues, memory and events with the caller's own OpenCL code.",
        includes: &["<CL/cl.h>", "dnnl.h", "dnnl_ocl_types.h"],
        names: "dnnl_ocl_.*",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_threadpool.h",
        about: "The functions of oneDNN's threadpool variant. The pool is kept, but not used.",
        includes: &["dnnl_types.h"],
        names: "dnnl_threadpool_.*",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_debug.h",
        about: "The names of enum values. Each string lives as long as the library.",
        includes: &["dnnl_types.h"],
        names: "dnnl_.*2str",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl_common.h",
        about: "Engines, streams and the library's settings.",
        includes: &["dnnl_common_types.h", "dnnl_version.h"],
        names: "dnnl_((engine|stream|verbose)_.*|[gs]et_default_fpmath_mode|set_verbose|version)",
        macros: "",
    },
    Header {
        path: "oneapi/dnnl/dnnl.h",
        about: "Memory, attributes and primitives.",
        includes: &["dnnl_common.h", "dnnl_types.h"],
        names: "dnnl_.*",
        macros: "",
    },
];

/// The headers that callers may also include without `oneapi/dnnl/`.
const FORWARDED: &str =
    "dnnl dnnl_config dnnl_debug dnnl_ocl dnnl_threadpool dnnl_types dnnl_version";

/// Each generated header's path under `include/`, with its text.
pub fn headers() -> Vec<(String, String)> {
    let mut bindings = parse();
    let (constants, items, functions) =
        (bindings.constants.clone(), bindings.items.clone(), bindings.functions.clone());
    let patterns: Vec<_> =
        HEADERS.iter().map(|h| Regex::new(&format!("^({})$", h.names)).unwrap()).collect();
    let home = |name: &str| patterns.iter().position(|pattern| pattern.is_match(name));
    for function in &functions {
        assert!(home(function.path.name()).is_some(), "{} fits no header", function.path);
    }

    let mut files = Vec::new();
    for (index, header) in HEADERS.iter().enumerate() {
        let here = |name: &str| home(name) == Some(index);
        bindings.constants = constants.iter().filter(|c| here(c.path.name())).cloned().collect();
        bindings.items = items.iter().filter(|i| here(i.deref().name())).cloned().collect();
        bindings.functions = functions.iter().filter(|f| here(f.path.name())).cloned().collect();
        let mut declarations = Vec::new();
        bindings.write(&mut declarations);
        files.push((header.path.into(), header.text(&String::from_utf8(declarations).unwrap())));
    }
    for name in FORWARDED.split(' ') {
        files.push((format!("{name}.h"), format!("#include \"oneapi/dnnl/{name}.h\"\n")));
    }
    files
}

impl Header {
    fn text(&self, declarations: &str) -> String {
        let guard = self.path.to_uppercase().replace(['/', '.'], "_");
        let include = |name: &&str| match name.starts_with('<') {
            true => format!("#include {name}\n"),
            false => format!("#include \"oneapi/dnnl/{name}\"\n"),
        };
        let parts = [
            &format!("// {}\n// Generated by `{COMMAND}`.", self.about),
            &format!("#ifndef {guard}\n#define {guard}"),
            &self.includes.iter().map(include).collect::<String>(),
            declarations,
            self.macros,
            "#endif",
        ];
        let parts: Vec<_> = parts.into_iter().map(str::trim).filter(|p| !p.is_empty()).collect();
        parts.join("\n\n") + "\n"
    }
}

/// Only the C layers are read, so that no inner type or constant can reach a header.
fn parse() -> cbindgen::Bindings {
    let root = Path::new(ROOT);
    let mut config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let layers = [root.join("src/abi"), root.join("src/capi")];
    // cbindgen would leave out a type that no function names, such as a set of flags.
    let c_type = Regex::new(r"pub (?:enum|struct|type) (\w*dnn\w*_t)\b").unwrap();
    for file in layers.iter().flat_map(|layer| files_under(layer)) {
        let source = fs::read_to_string(file).unwrap();
        config.export.include.extend(c_type.captures_iter(&source).map(|found| found[1].into()));
    }
    let builder = cbindgen::Builder::new().with_config(config);
    let builder = layers.iter().fold(builder, |all, layer| all.with_src(layer.join("mod.rs")));
    builder.generate().unwrap()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<_> = fs::read_dir(folder).unwrap().map(|e| e.unwrap().path()).collect();
    entries.sort();
    let expand = |path: PathBuf| if path.is_dir() { files_under(&path) } else { vec![path] };
    entries.into_iter().flat_map(expand).collect()
}
