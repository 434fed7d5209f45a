//! Imports follow the table in ARCHITECTURE.md.

use std::path::Path;

use regex::Regex;

#[test]
fn imports_point_down() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let table =
        include_str!("../../ARCHITECTURE.md").lines().filter(|line| line.starts_with("| `"));
    let layers: Vec<&str> = table.map(|row| row.split('|').nth(1).unwrap()).collect();
    let depth = |module: &str| {
        layers
            .iter()
            .position(|names| names.contains(&format!("`{module}`")))
            .unwrap_or_else(|| panic!("`{module}` is in no layer"))
    };
    let import = Regex::new(r"\bcrate::(\w+)|\buse crate::\{([\w, ]+)").unwrap();
    let mut upward = Vec::new();
    for entry in ignore::Walk::new(root.join("src")).flatten() {
        let path = entry.path().strip_prefix(root.join("src")).unwrap();
        let module = path
            .with_extension("")
            .iter()
            .next()
            .map(|it| it.to_string_lossy().into_owned())
            .unwrap_or_default();
        if path.extension().is_none_or(|it| it != "rs") || ["lib", "main"].contains(&&*module) {
            continue;
        }
        let text = std::fs::read_to_string(entry.path()).unwrap();
        let lists = import.captures_iter(&text).filter_map(|found| found.get(1).or(found.get(2)));
        for used in lists.flat_map(|list| list.as_str().split(", ")).filter(|&used| used != module)
        {
            if depth(used) <= depth(&module) {
                upward.push(format!("{} imports {used}", path.display()));
            }
        }
    }
    assert_eq!(upward, Vec::<String>::new());
}
