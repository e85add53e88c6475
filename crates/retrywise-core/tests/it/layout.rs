//! No import points upwards.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const MODULES: &[&str] = &[
    "types",
    "profile",
    "policy",
    "classify",
    "admission",
    "call",
    "route",
    "cache",
    "fetch",
    "engine",
    "schedule",
    "refresh",
    "explain",
];

fn files(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn each_module_uses_only_those_before_it() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let rank = |name: &str| MODULES.iter().position(|&module| module == name);
    for file in files(source.clone()).iter().filter(|file| !file.ends_with("src/lib.rs")) {
        let path = file.strip_prefix(&source).unwrap().with_extension("");
        let own = rank(path.iter().next().unwrap().to_str().unwrap());
        assert!(own.is_some(), "{path:?} has no place in the list");
        // This many `super`s would reach the crate's root, and get round the check.
        let depth = path.iter().count() - usize::from(path.ends_with("mod"));
        let text = fs::read_to_string(file).unwrap();
        let code = text.split("#[cfg(test)]").next().unwrap();
        for line in code.lines().filter(|line| !line.trim_start().starts_with("//")) {
            assert!(!line.contains(&"super::".repeat(depth)), "{path:?}: {line}");
            for used in line.split("crate::").skip(1) {
                let used = rank(used.split("::").next().unwrap());
                assert!(used.is_some() && used <= own, "{path:?}: {line}");
            }
        }
    }
}
