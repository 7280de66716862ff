//! Holds our C++ headers against those of oneDNN 3.13.4.
//!
//! Ours share code through bases and templates, so the two cannot be compared line by line. Each
//! upstream declaration becomes a use of it, which must compile against ours.

use std::collections::BTreeSet;

use crate::{
    compiler::{Compiler, our_headers},
    cpp_api::{Declaration, Function, INCLUDES, Item, declarations},
    upstream::UNLISTED,
    upstream::upstream_headers,
};

const TOOLS: &str = "
#include <utility>
template <class T> void implicitly(T);
#define HOLDS(...) static_assert(__VA_ARGS__, \"\");
#define COMPILES(...) HOLDS(sizeof(decltype(__VA_ARGS__, 0)))
#pragma GCC diagnostic ignored \"-Wunused-value\"
";

#[test]
fn cpp_declarations_are_upstreams() {
    let Some(upstream) = upstream_headers() else { return };
    let headers = our_headers();
    let (ours, theirs) = (declarations(&headers), declarations(&upstream));
    let functions = theirs.iter().filter(|d| matches!(d.item, Item::Function(_))).count();
    assert!(functions > 900, "only {functions} functions were found in {upstream:?}");

    let uses: String = theirs.iter().enumerate().map(|(id, each)| use_of(each, id)).collect();
    for compiler in [Compiler::clang(&headers), Compiler::cxx11(&headers)] {
        compiler.compile(&format!("{INCLUDES}{TOOLS}{uses}"), &["-fsyntax-only"]);
    }
    for (what, facts) in [("defaults", defaults as fn(&_) -> _), ("enumerators", enumerators)] {
        let (ours, theirs) = (facts(&ours[..]), facts(&theirs[..]));
        let odd: Vec<_> = ours.symmetric_difference(&theirs).collect();
        assert!(odd.is_empty(), "{what} of one side only: {odd:#?}");
    }
}

/// The uses show that a default is there, and these what it is.
fn defaults(declarations: &[Declaration]) -> BTreeSet<String> {
    let mut facts = BTreeSet::new();
    for declaration in declarations {
        let Item::Function(function) = &declaration.item else { continue };
        let name = if function.result.is_empty() { "a constructor" } else { &function.name };
        for parameter in &function.parameters {
            let Some(value) = &parameter.default else { continue };
            facts.insert(format!(
                "{name}: {} = {}",
                parameter.name,
                value.rsplit("::").next().unwrap()
            ));
        }
    }
    // Overloads stand for these defaults of upstream's headers.
    facts.remove("src_desc: idx = 0");
    facts
}

/// One more of ours would trouble a caller's `switch`. Nobody switches over every format tag.
fn enumerators(declarations: &[Declaration]) -> BTreeSet<String> {
    let name = |declaration: &Declaration| match &declaration.item {
        Item::Enumerator { name, .. } => Some(format!("{}::{name}", path(declaration))),
        _ => None,
    };
    let is_shared = |name: &String| !name.contains("format_tag") && !name.ends_with(UNLISTED);
    declarations.iter().filter_map(name).filter(is_shared).collect()
}

fn path(declaration: &Declaration) -> String {
    let scopes = declaration.namespaces.iter().chain(&declaration.types);
    scopes.map(|scope| format!("::{scope}")).collect()
}

/// One line, which sees names as the declaration does. Templates are left to capi-tests/package.
fn use_of(declaration: &Declaration, id: usize) -> String {
    if declaration.is_generic {
        return String::new();
    }
    let (owner, is_member) = (path(declaration), !declaration.types.is_empty());
    let checks = match &declaration.item {
        Item::Base(base) => format!("HOLDS(std::is_convertible<{owner} *, {base} *>::value)"),
        Item::Alias { name, of } => format!("HOLDS(std::is_same<{owner}::{name}, {of}>::value)"),
        Item::Enum { name, underlying } => format!(
            "HOLDS(std::is_same<std::underlying_type<{owner}::{name}>::type, {underlying}>::value)"
        ),
        Item::Enumerator { name, value } => {
            let scope = if value.starts_with("dnnl_") { "" } else { &owner };
            return format!("HOLDS(long({owner}::{name}) == long({scope}::{value}))\n");
        }
        Item::Function(function) => calls_of(function, &owner, is_member),
    };
    let opens: String =
        declaration.namespaces.iter().map(|n| format!("namespace {n} {{ ")).collect();
    let base = if is_member { format!(": {owner}") } else { String::new() };
    format!(
        "{opens}struct use{id} {base} {{ {checks} }}; {}\n",
        "}".repeat(declaration.namespaces.len())
    )
}

/// Its exact type, and a call with each number of arguments that it takes.
fn calls_of(function: &Function, owner: &str, is_member: bool) -> String {
    let Function { specifiers, result, name, parameters, is_const } = function;
    if result.ends_with("::") || result.contains("::operator") {
        return String::new(); // A definition outside its class.
    }
    let types: Vec<_> = parameters.iter().map(|parameter| parameter.type_.as_str()).collect();
    let is_method = is_member && !specifiers.contains("static");
    let mut checks = String::new();
    if !result.is_empty() {
        let class = if is_method { format!("{}::", &owner[2..]) } else { String::new() };
        let qualifier = if *is_const { "const" } else { "" };
        let pointer = format!("{result}({class}*)({}) {qualifier}", types.join(", "));
        checks += &format!("COMPILES(static_cast<{pointer}>(&{owner}::{name})) ");
    }
    let required = parameters.iter().filter(|parameter| parameter.default.is_none()).count();
    for count in required..=types.len() {
        let values: Vec<_> =
            types[..count].iter().map(|t| format!("std::declval<{t}>()")).collect();
        let values = values.join(", ");
        let call = match (result.is_empty(), is_method) {
            (true, _) if specifiers.contains("explicit") => format!("{owner}({values})"),
            (true, _) => format!("implicitly<{owner}>({{{values}}})"),
            (false, true) => format!("std::declval<{owner} &>().{name}({values})"),
            (false, false) => format!("{owner}::{name}({values})"),
        };
        checks += &format!("COMPILES({call}) ");
    }
    checks
}
