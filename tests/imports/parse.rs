//! Reads a crate's modules: the names that each binds, and the paths that it mentions.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// A path's segments. A module is named by its path from the crate's root.
pub type Path = Vec<String>;

#[derive(Default)]
pub struct Module {
    /// Relative to the folder of `lib.rs`.
    pub file: String,
    pub items: BTreeSet<String>,
    /// What each `use` binds, by its name here.
    pub uses: Vec<(String, Path)>,
    pub globs: Vec<Path>,
    /// The paths in its code, its macros and its private `use` items.
    pub mentions: BTreeSet<Path>,
    /// The identifiers that its macros are called with, some of which they define.
    pub macro_arguments: BTreeSet<String>,
}

#[derive(Default)]
pub struct Crate {
    pub modules: BTreeMap<Path, Module>,
    /// The file of each macro that is in scope without a path: exported, or a parent's.
    pub macros: BTreeMap<(Path, String), String>,
}

impl Crate {
    /// `read` gives the text of a file, if there is one. Modules for tests are left out.
    pub fn parse(read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut parsed = Self::default();
        parsed.add_file(Path::new(), &["lib.rs".into()], read);
        parsed
    }

    fn add_file(&mut self, name: Path, files: &[String], read: &dyn Fn(&str) -> Option<String>) {
        let found = files.iter().find_map(|file| Some((file, read(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("there is none of {files:?}"));
        let syntax = syn::parse_file(&text).unwrap_or_else(|error| panic!("{file}: {error}"));
        self.add_module(name, file, &syntax.items, read);
    }

    fn add_module(
        &mut self,
        name: Path,
        file: &str,
        items: &[Item],
        read: &dyn Fn(&str) -> Option<String>,
    ) {
        let mut module = Module { file: file.into(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(child) if is_for_tests(&child.attrs) => continue,
                Item::Mod(child) => {
                    let name = [&name[..], &[child.ident.to_string()]].concat();
                    let files = [".rs", "/mod.rs"].map(|end| name.join("/") + end);
                    match &child.content {
                        Some((_, items)) => self.add_module(name, file, items, read),
                        None => self.add_file(name, &files, read),
                    }
                    continue;
                }
                Item::Macro(syn::ItemMacro { ident: Some(ident), attrs, mac, .. }) => {
                    module.note_types(mac.tokens.clone());
                    let is_exported = attrs.iter().any(|it| it.path().is_ident("macro_export"));
                    let scope = if is_exported { Path::new() } else { name.clone() };
                    self.macros.insert((scope, ident.to_string()), file.into());
                }
                Item::Macro(call) => module.note_arguments(call.mac.tokens.clone()),
                _ => {}
            }
            module.items.extend(defined_name(item));
            module.visit_item(item);
        }
        self.modules.insert(name, module);
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("cfg")
            && attribute.parse_args::<syn::Ident>().is_ok_and(|condition| condition == "test")
    })
}

fn defined_name(item: &Item) -> Option<String> {
    let ident = match item {
        Item::Const(item) => &item.ident,
        Item::Enum(item) => &item.ident,
        Item::Fn(item) => &item.sig.ident,
        Item::Macro(item) => item.ident.as_ref()?,
        Item::Static(item) => &item.ident,
        Item::Struct(item) => &item.ident,
        Item::Trait(item) => &item.ident,
        Item::Type(item) => &item.ident,
        Item::Union(item) => &item.ident,
        _ => return None,
    };
    Some(ident.to_string())
}

impl Module {
    fn bind(&mut self, tree: &UseTree, mut path: Path, is_reexport: bool) {
        let (ident, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.bind(&step.tree, path, is_reexport);
            }
            UseTree::Group(group) => {
                group.items.iter().for_each(|tree| self.bind(tree, path.clone(), is_reexport));
                return;
            }
            UseTree::Glob(_) => {
                self.mentions.extend((!is_reexport).then(|| path.clone()));
                return self.globs.push(path);
            }
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        path.extend((ident != "self").then(|| ident.to_string()));
        self.mentions.extend((!is_reexport).then(|| path.clone()));
        self.uses.push((alias.unwrap_or_else(|| path[path.len() - 1].clone()), path));
    }

    /// The types that a macro's body declares by name.
    fn note_types(&mut self, tokens: TokenStream) {
        let mut is_declared = false;
        for token in tokens {
            match &token {
                TokenTree::Ident(name) if is_declared => _ = self.items.insert(name.to_string()),
                TokenTree::Group(group) => self.note_types(group.stream()),
                _ => {}
            }
            is_declared = matches!(&token, TokenTree::Ident(it) if it == "enum" || it == "struct");
        }
    }

    fn note_arguments(&mut self, tokens: TokenStream) {
        for token in tokens {
            match token {
                TokenTree::Ident(ident) => _ = self.macro_arguments.insert(ident.to_string()),
                TokenTree::Group(group) => self.note_arguments(group.stream()),
                _ => {}
            }
        }
    }

    /// A macro's tokens have no grammar, so each run of identifiers joined by `::` counts as a path.
    fn note_paths(&mut self, tokens: TokenStream) {
        let (mut path, mut tokens) = (Path::new(), tokens.into_iter().peekable());
        let mut is_member = false;
        while let Some(token) = tokens.next() {
            let is_joined = matches!(tokens.peek(), Some(TokenTree::Punct(next))
                if next.as_char() == ':' && next.spacing() == Spacing::Joint);
            match &token {
                TokenTree::Ident(ident) if !is_member => path.push(ident.to_string()),
                TokenTree::Group(group) => self.note_paths(group.stream()),
                TokenTree::Punct(punct) if punct.as_char() == '$' => assert!(
                    !matches!(path.last().map(String::as_str), Some("super" | "crate")),
                    "{}: a macro makes a module's path from its argument, which hides an import",
                    self.file
                ),
                _ => {}
            }
            is_member = matches!(&token, TokenTree::Punct(punct) if punct.as_char() == '.');
            if is_joined && !path.is_empty() {
                tokens.nth(1);
            } else if !path.is_empty() {
                self.mentions.insert(std::mem::take(&mut path));
            }
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.bind(&item.tree, Path::new(), !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.mentions.insert(path.segments.iter().map(|it| it.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        if let Some(name) = call.path.get_ident() {
            self.mentions.insert(vec![format!("{name}!")]);
        }
        self.note_paths(call.tokens.clone());
    }

    /// `pub(super)` names a module, but imports nothing of it.
    fn visit_visibility(&mut self, _: &Visibility) {}
}
