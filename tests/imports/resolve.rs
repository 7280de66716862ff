//! Follows paths through `use` items and re-exports to the files that define them.

use std::collections::BTreeMap;

use crate::parse::{Crate, Path};

/// For each file, the other files whose items it names, each with one of those names.
pub type Imports = BTreeMap<String, BTreeMap<String, String>>;

/// A glob may lead back to the module that has it.
const MAX_REEXPORTS: usize = 8;

#[derive(Clone)]
enum Target<'a> {
    Module(Path),
    /// With the file that defines it.
    Item(&'a str),
}

impl Crate {
    pub fn imports(&self) -> Imports {
        let mut imports = Imports::new();
        for (name, module) in &self.modules {
            let of_file = imports.entry(module.file.clone()).or_default();
            for path in &module.mentions {
                let targets = self.resolve(name, path, 0);
                let is_ours = matches!(path[0].as_str(), "crate" | "super");
                assert!(!is_ours || !targets.is_empty(), "{}: {path:?} is lost", module.file);
                for target in targets {
                    if let Target::Item(file) = target
                        && file != module.file
                    {
                        of_file.entry(file.into()).or_insert_with(|| path.join("::"));
                    }
                }
            }
        }
        imports
    }

    /// Empty for another crate's path, or a local variable. One name may be a module and a function.
    fn resolve(&self, from: &Path, path: &[String], depth: usize) -> Vec<Target<'_>> {
        let mut targets = vec![Target::Module(from.clone())];
        for (index, segment) in path.iter().enumerate() {
            let is_module = |target: &Target| matches!(target, Target::Module(_));
            if !targets.iter().any(is_module) {
                break;
            }
            let step = |target| match (target, segment.as_str()) {
                (Target::Item(_), _) => Vec::new(),
                (Target::Module(_), "crate") => vec![Target::Module(Path::new())],
                (Target::Module(module), "self") => vec![Target::Module(module)],
                (Target::Module(module), "super") => {
                    vec![Target::Module(module[..module.len() - 1].into())]
                }
                (Target::Module(module), name) => {
                    let found = self.look_up(&module, name, false, depth);
                    match found.is_empty() && index > 0 {
                        true => self.look_up(&module, name, true, depth),
                        false => found,
                    }
                }
            };
            targets = targets.into_iter().flat_map(step).collect();
        }
        targets
    }

    /// With `in_macros`, a name that a module hands to a macro is taken to be defined by that call.
    fn look_up(&self, within: &Path, name: &str, in_macros: bool, depth: usize) -> Vec<Target<'_>> {
        if let Some(name) = name.strip_suffix('!') {
            let scopes = (0..=within.len()).rev().map(|end| (within[..end].into(), name.into()));
            let file = scopes.filter_map(|key| self.macros.get(&key)).next();
            return Vec::from_iter(file.map(|file| Target::Item(file)));
        }
        let (module, child) = (&self.modules[within], [&within[..], &[name.into()]].concat());
        let mut found = Vec::new();
        if self.modules.contains_key(&child) {
            found.push(Target::Module(child));
        }
        if module.items.contains(name) || in_macros && module.macro_arguments.contains(name) {
            found.push(Target::Item(&module.file));
        }
        if within.is_empty() {
            found.extend(self.look_up(within, &format!("{name}!"), false, depth));
        }
        if depth == MAX_REEXPORTS {
            return found;
        }
        for (_, path) in module.uses.iter().filter(|(alias, _)| alias == name) {
            found.extend(self.resolve(within, path, depth + 1));
        }
        if found.is_empty() {
            // A glob's own first segment cannot come from a glob.
            for glob in module.globs.iter().filter(|glob| glob[0] != name) {
                for target in self.resolve(within, glob, MAX_REEXPORTS) {
                    if let Target::Module(source) = target {
                        found.extend(self.look_up(&source, name, in_macros, depth + 1));
                    }
                }
            }
        }
        found
    }
}
