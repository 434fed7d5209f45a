//! The records of what is not a node: macros, docs blocks and groups. Each comes with its unique id.

use std::sync::Arc;

use super::field::{Field, Record, record};
use super::macro_id;
use super::shape::{Shaper, shape};
use crate::base::Value;
use crate::project::{Doc, Project};
use crate::template::Macro;

/// The built-in macros are in no file.
const BUILT_IN_PATH: &str = "macros/built_in.sql";

impl Project {
    pub fn macro_record<'a>(self: &'a Arc<Project>, of: &'a Macro) -> (String, Record<'a>) {
        let file = self.files.get(of.block.span.file);
        let package = file.map_or(self.root(), |file| self.package_of(file));
        let path = file.map_or(BUILT_IN_PATH.to_owned(), |file| self.path_in(package, file.id));
        let mut entries = self.index().macros.iter();
        let entry = entries.find(|it| it.name == of.name && it.package.name == of.package);
        let written = entry.map_or(&Value::NULL, |it| &it.value);
        let mut record = Shaper { project: self, package }.record(shape("macro"), written);
        let called = self.macros().called_by(of).into_iter();
        let called = Field::list(called.map(|it| macro_id(&it.package, &it.name)));
        let patch_path =
            entry.map(|it| format!("{}://{}", of.package, self.path_in(package, it.resource.file)));
        let id = macro_id(&of.package, &of.name);
        record!(record;
            "name": &of.name,
            "resource_type": "macro",
            "package_name": &of.package,
            "path": path.clone(),
            "original_file_path": path,
            "unique_id": id.clone(),
            "macro_sql": of.text(),
            "depends_on": record! { "macros": called },
            "patch_path": patch_path,
            "created_at": self.created_at(),
            "supported_languages": (),
        );
        (id, record)
    }

    pub fn doc_record<'a>(&self, doc: &'a Doc) -> (String, Record<'a>) {
        let record = record! {
            "name": &doc.name,
            "resource_type": "doc",
            "package_name": &doc.package.name,
            "path": &doc.resource.path,
            "original_file_path": self.path_in(&doc.package, doc.resource.file),
            "unique_id": doc.unique_id(),
            "block_contents": &doc.text,
        };
        (doc.unique_id(), record)
    }

    pub fn group_records(self: &Arc<Project>) -> impl Iterator<Item = (String, Record<'_>)> {
        self.index().groups.iter().map(|group| {
            let package = &group.package;
            let mut record = Shaper { project: self, package }.record(shape("group"), &group.value);
            let id = format!("group.{}.{}", package.name, group.name);
            record!(record;
                "name": &group.name,
                "resource_type": "group",
                "package_name": &package.name,
                "path": &group.resource.path,
                "original_file_path": self.path_in(package, group.resource.file),
                "unique_id": id.clone(),
            );
            (id, record)
        })
    }
}
