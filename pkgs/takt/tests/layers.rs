//! Imports run one way. Between crates the compiler holds that, and within them this does.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// Each module, and the modules beside it that it or one of its own imports.
type Imports = BTreeMap<Vec<String>, BTreeSet<Vec<String>>>;

fn paths_in(source: &str, module: &[String]) -> Vec<Vec<String>> {
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^;]*)\})?").unwrap();
    let code = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut paths = Vec::new();
    for found in path.captures_iter(code) {
        for end in found.get(2).map_or("", |it| it.as_str()).split(',') {
            let mut resolved = module.to_vec();
            for word in found[1]
                .split("::")
                .chain(end.trim().split([':', ' ']).take(1))
            {
                match word {
                    "crate" => resolved.clear(),
                    "super" => drop(resolved.pop()),
                    _ => resolved.push(word.into()),
                }
            }
            paths.push(resolved);
        }
    }
    paths
}

fn gather(folder: &Path, parent: &[String], imports: &mut Imports) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let module = match &*name {
            "lib" | "main" | "mod" => parent.to_vec(),
            _ => [parent, &[name]].concat(),
        };
        if path.is_dir() {
            gather(&path, &module, imports);
            continue;
        }
        for used in paths_in(&fs::read_to_string(&path).unwrap(), &module) {
            if let Some(fork) = module
                .iter()
                .zip(&used)
                .position(|(own, other)| own != other)
            {
                let beside = imports.entry(module[..=fork].to_vec()).or_default();
                beside.insert(used[..=fork].to_vec());
            }
        }
    }
}

fn imports_of(crate_folder: &Path) -> Imports {
    let mut imports = Imports::new();
    gather(&crate_folder.join("src"), &[], &mut imports);
    assert!(!imports.is_empty(), "{}", crate_folder.display());
    imports
}

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn a_layer_imports_only_those_below_it() {
    let declarations = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let layers = declarations.captures_iter(include_str!("../src/lib.rs"));
    let layers: Vec<_> = layers.map(|it| vec![it[1].to_owned()]).collect();
    let imports = imports_of(Path::new(PACKAGE));
    assert!(imports[&layers[0]].contains(&layers[1]));
    for (depth, layer) in layers.iter().enumerate() {
        for above in &layers[..depth] {
            let is_upward = imports.get(layer).is_some_and(|it| it.contains(above));
            assert!(!is_upward, "{layer:?} imports {above:?}, which is above it");
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let crates = fs::read_dir(Path::new(PACKAGE).join("crates")).unwrap();
    for folder in crates.map(|it| it.unwrap().path()).chain([PACKAGE.into()]) {
        let mut left = imports_of(&folder);
        loop {
            let before = left.clone();
            left.retain(|module, used| {
                used.iter().any(|it| before.contains_key(it))
                    && before.values().any(|it| it.contains(module))
            });
            if left == before {
                break;
            }
        }
        assert!(
            left.is_empty(),
            "a circle in {}: {left:?}",
            folder.display()
        );
    }
}
