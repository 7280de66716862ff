//! Reads the public declarations of a set of C++ headers, from the way clang prints them.

use std::path::Path;

use regex_lite::Regex;

use crate::compiler::{Compiler, WITH_GROUPED_MEMORY};

pub const INCLUDES: &str = "#include <oneapi/dnnl/dnnl_graph_ocl.hpp>\n\
                            #include <oneapi/dnnl/dnnl_threadpool.hpp>\n";

pub struct Declaration {
    /// Outermost first.
    pub namespaces: Vec<String>,
    /// The enclosing classes and enum, outermost first.
    pub types: Vec<String>,
    /// Whether it is a template, or lies in one.
    pub is_generic: bool,
    pub item: Item,
}

pub enum Item {
    Base(String),
    Alias { name: String, of: String },
    Enum { name: String, underlying: String },
    Enumerator { name: String, value: String },
    Function(Function),
}

pub struct Function {
    /// `static`, `explicit` and the like.
    pub specifiers: String,
    /// Empty for a constructor.
    pub result: String,
    pub name: String,
    pub parameters: Vec<Parameter>,
    pub is_const: bool,
}

pub struct Parameter {
    pub type_: String,
    pub name: String,
    pub default: Option<String>,
}

/// What an open brace belongs to.
enum Scope {
    Namespace(String),
    Class { name: String, is_generic: bool, is_public: bool },
    Enum(String),
    Other,
}

pub fn declarations(headers: &Path) -> Vec<Declaration> {
    let options = ["-fsyntax-only", "-Xclang", "-ast-print"];
    let printed =
        Compiler::clang(headers).compile(&format!("{WITH_GROUPED_MEMORY}{INCLUDES}"), &options);
    // clang ends no line after a defaulted function that it has defined.
    let printed = Regex::new("= default( {4,})").unwrap().replace_all(&printed, "= default\n$1");
    let patterns = Patterns::new();
    let (mut scopes, mut found) = (Vec::new(), Vec::new());
    for line in printed.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim();
        if let (Some(Scope::Class { is_public, .. }), "public:" | "protected:" | "private:") =
            (scopes.last_mut(), text)
        {
            *is_public = text == "public:";
            continue;
        }
        scopes.truncate((line.len() - line.trim_start().len()) / 4);
        let is_ours = matches!(scopes.first(), Some(Scope::Namespace(name)) if name == "dnnl");
        let is_hidden =
            |s: &Scope| matches!(s, Scope::Other | Scope::Class { is_public: false, .. });
        if scopes.iter().any(is_hidden) || !(is_ours || text == "namespace dnnl {") {
            continue;
        }
        let generic = patterns.template.captures(text).map(|found| found.get(1).unwrap().as_str());
        let (opened, item) = patterns.read(generic.unwrap_or(text), generic.is_some(), &scopes);
        let is_base = matches!(item, Some(Item::Base(_)));
        let depth = scopes.len() + usize::from(is_base);
        scopes.push(opened);
        found.extend(item.map(|item| placed(item, generic.is_some(), &scopes[..depth])));
    }
    found
}

fn placed(item: Item, is_generic: bool, scopes: &[Scope]) -> Declaration {
    let mut placed = Declaration { namespaces: Vec::new(), types: Vec::new(), is_generic, item };
    for scope in scopes {
        match scope {
            Scope::Namespace(name) => placed.namespaces.push(name.clone()),
            Scope::Class { name, .. } | Scope::Enum(name) => placed.types.push(name.clone()),
            Scope::Other => {}
        }
        placed.is_generic |= matches!(scope, Scope::Class { is_generic: true, .. });
    }
    placed
}

struct Patterns {
    template: Regex,
    namespace: Regex,
    class: Regex,
    enum_: Regex,
    alias: Regex,
    function: Regex,
    parameter: Regex,
}

impl Patterns {
    fn new() -> Self {
        let new = |pattern| Regex::new(pattern).unwrap();
        Self {
            template: new(r"^template <[^<>]*(?:<.*> = true)?> (.*)"),
            namespace: new(r"^namespace (\w+) \{"),
            class: new(r"^(struct|class) (\w+)(?: : (?:public )?(.*))? \{"),
            enum_: new(r"^enum class (\w+) : (.*) \{"),
            alias: new(r"^using (\w+) = (.*);"),
            function: new(concat!(
                r"^((?:(?:inline|static|explicit|virtual) )*)([^(=]*[ *&])?",
                r"(operator[^\w (]+|\w+)(?:<[\w, ]*>)?\((.*?)\)( const)?( noexcept)?( override)?",
                r"( : .*| = default| = 0;| \{|;)$"
            )),
            parameter: new(r"((?:<.*?>|[^,=])*[ *&])(\w+)(?: = ([^,]+))?(?:, |$)"),
        }
    }

    /// What a line opens, and what it declares.
    fn read(&self, text: &str, is_generic: bool, scopes: &[Scope]) -> (Scope, Option<Item>) {
        let item = if let Some(found) = self.namespace.captures(text) {
            return (Scope::Namespace(found[1].into()), None);
        } else if let Some(found) = self.class.captures(text) {
            let (name, is_public) = (found[2].into(), &found[1] == "struct");
            let base = found.get(3).map(|base| Item::Base(base.as_str().into()));
            return (Scope::Class { name, is_generic, is_public }, base);
        } else if let Some(found) = self.enum_.captures(text) {
            let item = Item::Enum { name: found[1].into(), underlying: found[2].into() };
            return (Scope::Enum(found[1].into()), Some(item));
        } else if let Some(Scope::Enum(_)) = scopes.last() {
            let (name, value) = text.trim_end_matches(',').split_once(" = ").unwrap();
            Some(Item::Enumerator { name: name.into(), value: value.into() })
        } else if let Some(found) = self.alias.captures(text) {
            Some(Item::Alias { name: found[1].into(), of: found[2].into() })
        } else if text.starts_with("template<>") {
            None // What the compiler made of a template.
        } else {
            self.read_function(text).map(Item::Function)
        };
        (Scope::Other, item)
    }

    fn read_function(&self, text: &str) -> Option<Function> {
        let found = self.function.captures(text)?;
        let part = |index| found.get(index).map_or("", |part| part.as_str());
        let parameters = self.parameter.captures_iter(part(4)).map(|found| Parameter {
            type_: found[1].into(),
            name: found[2].into(),
            default: found.get(3).map(|value| value.as_str().into()),
        });
        Some(Function {
            specifiers: part(1).into(),
            result: part(2).into(),
            name: part(3).into(),
            parameters: parameters.collect(),
            is_const: !part(5).is_empty(),
        })
    }
}
