//! What people are told of a macro or a docs block.

use itertools::Itertools;

use super::document::{Language, text_at};
use super::syntax::Tree;
use crate::base::Value;
use crate::project::{Package, Project};
use crate::template::{Block, Macro};

/// Such as `star(from, except=[])`, on one line.
pub(super) fn signature(definition: &Macro) -> String {
    let text = definition.text();
    let tree = Tree::of_jinja(&text[..text.find("%}").unwrap_or(text.len())]);
    let call = tree.group_ids().find(|&group| tree.callee(group).is_some());
    let parameters = call.into_iter().flat_map(|call| tree.written(call));
    let mut parameters =
        parameters.filter_map(|id| Some(text[tree[id].range()?].split_whitespace().join(" ")));
    format!("{}({})", definition.name, parameters.join(", "))
}

/// Its description in a properties file, or else the comment above it or at its head.
pub(super) fn documentation(project: &Project, definition: &Macro) -> Option<String> {
    described(project, definition).or_else(|| {
        let Block { span, body, .. } = definition.block;
        let before = project.files().get(span.file)?.text().ok()?[..span.range.start()].trim_end();
        let above = before.strip_suffix("#}").and_then(|it| Some(it.rsplit_once("{#")?.1));
        let head =
            || Some(text_at(project, body)?.trim_start().strip_prefix("{#")?.split_once("#}")?.0);
        let lines = above.or_else(head)?.trim_matches(['-', '#']).trim().lines();
        Some(lines.map(str::trim).join("\n"))
    })
}

fn described(project: &Project, definition: &Macro) -> Option<String> {
    let package = project.packages().iter().find(|it| it.name == definition.package)?;
    let files = package.resources.iter().map(|resource| &project.files()[resource.file]);
    let files = files.filter(|file| Language::of(file) == Language::Properties);
    let lists = files.filter_map(|file| file.yaml().as_ref().ok()?.get("macros"));
    let is_named =
        |entry: &&Value| entry.get("name").and_then(Value::as_str) == Some(&definition.name);
    description(project, package, lists.flat_map(Value::items).find(is_named)?)
}

/// The `description` of an entry of a properties file, with its docs blocks put in.
pub(super) fn description(project: &Project, package: &Package, entry: &Value) -> Option<String> {
    let mut text = entry.get("description")?.as_str()?.to_owned();
    let mut from = 0;
    while let Some(start) = text[from..].find("{{").map(|at| from + at)
        && let Some(end) = text[start..].find("}}").map(|len| start + len + 2)
    {
        let tag = Value::map([("description", text[start..end].into())]);
        let block = project.docs_in(package, &tag).next().map(|doc| doc.text.clone());
        from = block.as_ref().map_or(end, |it| start + it.len());
        block.inspect(|block| text.replace_range(start..end, block));
    }
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}
