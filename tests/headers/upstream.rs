//! Holds our headers against those of oneDNN 3.13.4, installed at `ONEDNN_PREFIX`.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    io::Write,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

use crate::compiler::{Compiler, WITH_GROUPED_MEMORY, our_headers, run};

/// Every header that oneDNN's OpenCL and threadpool builds declare.
const INCLUDES: &str = "#include <oneapi/dnnl/dnnl.h>\n\
                        #include <oneapi/dnnl/dnnl_debug.h>\n\
                        #include <oneapi/dnnl/dnnl_graph_ocl.h>\n\
                        #include <oneapi/dnnl/dnnl_ocl.h>\n\
                        #include <oneapi/dnnl/dnnl_threadpool.h>\n";

/// Macros that describe one build, or that have no value.
const OF_THE_BUILD: &str = "^DNNL_(API|DEPRECATED|HELPER_.*|EXPERIMENTAL_PROFILING|.PU_.*RUNTIME)$";

/// The one enumerator that we add: oneDNN takes its value, and prints its name in logs.
pub const UNLISTED: &str = "softmax_accurate_inf_as_zero";

/// Its union has a name only in our headers, so its fields are listed by hand.
const LOGICAL_TENSOR: &str = "dnnl_graph_logical_tensor_t";

/// Prints a type as C++ mangles it, which shows struct tags and tells one enum from another.
const SHOW: &str = r#"
#include <cstddef>
#include <cstdio>
#include <typeinfo>
template <class T> void value(const char *name, T v) {
    printf("%s\t%s = ", name, typeid(T).name());
    for (size_t i = sizeof v; i--;) printf("%02x", ((unsigned char *)&v)[i]);
    puts("");
}
#define VALUE(x) value(#x, x);
#define TYPE(t) printf(#t "\t%s size %zu align %zu\n", typeid(t).name(), sizeof(t), alignof(t));
#define FIELD(t, f) printf(#t "." #f "\t%s at %zu\n", typeid(t().f).name(), offsetof(t, f));
#define FUNCTION(f) printf(#f "()\t%s\n", typeid(decltype(f)).name());
"#;

#[test]
fn declarations_are_upstreams() {
    let Some(upstream) = upstream_headers() else { return };
    let (ours, theirs) = (facts(&our_headers()), facts(&upstream));
    for known in ["dnnl_nhwc", "DNNL_ARG_DST", "dnnl_exec_arg_t.memory", "dnnl_version()"] {
        assert!(theirs.contains_key(known), "{known} was not found in {upstream:?}");
    }
    let names: BTreeSet<_> = ours.keys().chain(theirs.keys()).collect();
    let differences: Vec<_> = names
        .into_iter()
        .filter(|name| !name.ends_with(UNLISTED))
        .map(|name| (name, ours.get(name), theirs.get(name)))
        .filter(|(_, ours, theirs)| ours != theirs)
        .map(|(name, ours, theirs)| format!("{name}: ours {ours:?}, upstream {theirs:?}"))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

pub fn upstream_headers() -> Option<PathBuf> {
    let prefix = env::var_os("ONEDNN_PREFIX");
    if prefix.is_none() {
        // Past the harness, which hides what a passing test prints.
        _ = writeln!(std::io::stderr(), "skipped: ONEDNN_PREFIX does not name a oneDNN");
    }
    prefix.map(|prefix| Path::new(&prefix).join("include"))
}

/// What a compiler makes of each enumerator, macro, type, field and function of a set of headers.
fn facts(headers: &Path) -> BTreeMap<String, String> {
    let compiler = Compiler::cxx11(headers);
    let includes = format!("{WITH_GROUPED_MEMORY}{INCLUDES}");
    let code = compiler.compile(&includes, &["-E", "-P"]);
    let mut probes = vec!["VALUE(DNNL_ARG_ATTR_MULTIPLE_POST_OP(1 << 1))".to_string()];

    let of_the_build = Regex::new(OF_THE_BUILD).unwrap();
    let macros = compiler.compile(&includes, &["-E", "-dM"]);
    let macros = captures(r"#define ((?:DNNL|BUILD)_\w+) ", &macros);
    probes
        .extend(macros.iter().filter(|m| !of_the_build.is_match(m)).map(|m| format!("VALUE({m})")));
    for body in captures(r"enum \{([^}]*)\} dnnl_", &code) {
        probes.extend(captures(r"(dnnl_\w+)[^,]*", body).iter().map(|e| format!("VALUE({e})")));
    }
    let types = captures(r"\b((?:const_)?dnnl_\w+_t)[;\[]", &code);
    probes.extend(types.iter().map(|name| format!("TYPE({name})")));
    for found in Regex::new(r"struct \{([^}]*)\} (dnnl_\w+)").unwrap().captures_iter(&code) {
        if &found[2] == LOGICAL_TENSOR {
            continue;
        }
        let fields = captures(r"(\w+);", &found[1]);
        probes.extend(fields.iter().map(|field| format!("FIELD({}, {field})", &found[2])));
    }
    for field in
        "id ndims dims data_type property layout_type layout.strides layout.layout_id".split(' ')
    {
        probes.push(format!("FIELD({LOGICAL_TENSOR}, {field})"));
    }
    probes.extend(functions(&code).iter().map(|name| format!("FUNCTION({name})")));

    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("facts");
    let source = format!("{includes}{SHOW}int main() {{\n{}\n}}\n", probes.join("\n"));
    compiler.compile(&source, &["-o", program.to_str().unwrap()]);
    let printed = run(&mut std::process::Command::new(program));
    printed
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .map(|(a, b)| (a.into(), b.into()))
        .collect()
}

#[test]
fn the_library_exports_what_the_headers_declare_and_nothing_else() {
    let includes = format!("{INCLUDES}#include <anydnn.h>\n");
    let code = Compiler::c99(&our_headers()).compile(&includes, &["-E", "-P"]);
    let library = env::current_exe().unwrap().with_file_name("libdnnl.so");
    let symbols = run(std::process::Command::new("nm").args(["-D", "--defined-only"]).arg(library));
    let (declared, exported) = (functions(&code), captures(r"(?m) (\S+)$", &symbols));
    assert!(declared.contains("dnnl_version"));
    let odd: Vec<_> = declared.symmetric_difference(&exported).collect();
    assert!(odd.is_empty(), "declared or exported, but not both: {odd:?}");
}

fn functions(code: &str) -> BTreeSet<&str> {
    captures(r"\b((?:dnnl|anydnn)_\w+)\(", code)
}

fn captures<'a>(pattern: &str, text: &'a str) -> BTreeSet<&'a str> {
    let pattern = Regex::new(pattern).unwrap();
    pattern.captures_iter(text).map(|found| found.get(1).unwrap().as_str()).collect()
}
