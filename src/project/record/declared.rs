//! The records of the nodes that are nothing but an entry in a properties file.

use itertools::Itertools;

use super::field::{Field, Record, record};
use super::{Recorder, checksum, shape};
use crate::base::Value;
use crate::project::context::find_var;
use crate::project::parse::apply_quoting;
use crate::project::{Fixture, Graph, NodeKind};

impl<'a> Recorder<'a> {
    pub(super) fn source(self, record: &mut Record<'a>, config: &mut Record<'a>) {
        let Recorder { project, id, declaration, node } = self;
        let [database, schema, identifier] = &node.relation.parts;
        let (source, shaper) = (&declaration.parent_properties, self.shaper());
        // A limit or a freshness that is null is switched off, which the defaults would undo.
        if let Some(freshness) = find_var([&node.config.to_value()].into_iter(), "freshness")
            && (freshness.is_null() || node.calls.iter().any(|it| it.get("freshness").is_some()))
        {
            config.set("freshness", freshness);
        }
        let written = |key| node.properties.get(key);
        // Here dbt applies the project's `quoting`, though `source()` does not.
        let mut relation = node.relation.clone();
        for quoting in project.root().settings.get("quoting").into_iter().chain(written("quoting"))
        {
            apply_quoting(&mut relation, quoting);
        }
        let meta = source.get("config").and_then(|it| it.get("meta")).or(source.get("meta"));
        record!(record;
            "database": database.as_ref(),
            "schema": schema.as_deref().unwrap_or_default(),
            "identifier": identifier.as_deref().unwrap_or_default(),
            "relation_name": relation.to_string(),
            "source_name": declaration.source_name(),
            "source_description": shaper.description(source.get("description")),
            "source_meta": meta.map_or(Record::default().into(), Field::from),
            "loader": written("loader").map(Value::to_string).unwrap_or_default(),
            "quoting": shaper.record(shape("quoting"), written("quoting").unwrap_or(&Value::NULL)),
            "external": written("external").map(|it| shaper.record(shape("external"), it)),
            "loaded_at_field": config.get("loaded_at_field"),
            "loaded_at_query": config.get("loaded_at_query"),
            "freshness": config.get("freshness"),
            "meta": config.get("meta"),
            "tags": Field::list(project.tags(id)),
            "patch_path": (),
            "unrendered_config": self.unrendered_config(),
            "unrendered_database": source.get("database").map(Value::to_string),
            "unrendered_schema": source.get("schema").map(Value::to_string),
        );
        self.add_description(record);
    }

    pub(super) fn unit_test(self, record: &mut Record<'a>) {
        let (project, entry) = (self.project, &self.node.properties);
        let fixture = |written: &'a Value, read: Option<&Fixture>| {
            let rows = match read {
                Some(Fixture::Rows(rows)) => Value::list(rows.iter().cloned()),
                Some(Fixture::Sql(sql)) => sql.clone(),
                None => written.get("rows").cloned().into(),
            };
            let mut fixture = Record::default();
            written.get("input").inspect(|input| fixture.set("input", *input));
            record!(fixture;
                "rows": rows,
                "format": written.get("format").map_or("dict".into(), Field::from),
                "fixture": written.get("fixture"),
            );
            fixture
        };
        let read = project.unit_test(self.id).ok();
        let given = entry.get("given").into_iter().flat_map(Value::items).enumerate();
        let given =
            given.map(|(at, it)| fixture(it, read.as_ref().map(|it| &it.given[at].fixture)));
        let expect = entry.get("expect").unwrap_or(&Value::NULL);
        let model = read.as_ref().map(|it| project.node(it.model));
        self.add_shaped(record, "unit_test");
        record!(record;
            "given": Field::list(given),
            "expect": fixture(expect, read.as_ref().map(|it| &it.expect)),
            "depends_on": self.depends_on(),
            "schema": model.and_then(|it| it.relation.parts[1].as_ref()),
            "version": self.declaration.version.as_ref().map(|it| &it.own),
        );
        record.set("checksum", checksum::of_unit_test(&record.clone().into_value()));
    }

    /// An exposure, or a node of the semantic layer.
    pub(super) fn declared(self, record: &mut Record<'a>, config: &Record<'a>) {
        let kind = self.declaration.kind;
        self.add_shaped(record, kind.as_str());
        record!(record;
            "unrendered_config": self.unrendered_config(),
            "depends_on": self.depends_on(),
            "refs": self.refs(),
        );
        match kind {
            NodeKind::Exposure => record.set("tags", Field::list(self.project.tags(self.id))),
            _ => record.set("group", config.get("group")),
        }
        match kind {
            NodeKind::SemanticModel => record.set("node_relation", self.node_relation()),
            NodeKind::SavedQuery => record.set("exports", self.exports()),
            NodeKind::Metric => self.complete_metric(record),
            _ => record.set("metrics", self.links(NodeKind::Metric)),
        }
        if matches!(kind, NodeKind::Exposure | NodeKind::Metric) {
            record!(record; "meta": config.get("meta"), "sources": self.sources());
        }
    }

    fn node_relation(self) -> Option<Record<'a>> {
        let relation = &self.project.node(*self.project.parents(self.id).first()?).relation;
        let [database, schema, alias] = relation.parts.each_ref().map(Option::as_ref);
        Some(record! {
            "alias": alias,
            "schema_name": schema,
            "database": database,
            "relation_name": relation.to_string(),
        })
    }

    fn exports(self) -> Field<'a> {
        let target = self.project.target();
        let export = |written: &'a Value| {
            let own = written.get("config");
            let setting = |key| own.and_then(|it| it.get(key)).or(self.node.config.get(key));
            record! {
                "name": written.get("name"),
                "config": record! {
                    "export_as": setting("export_as").map_or("table".into(), Field::from),
                    "schema_name": setting("schema").map_or(Field::from(&target.dataset), Field::from),
                    "alias": setting("alias").or(written.get("name")),
                    "database": &target.project,
                },
                "unrendered_config": own.map_or(Record::default().into(), Field::from),
            }
        };
        Field::list(
            self.node.properties.get("exports").into_iter().flat_map(Value::items).map(export),
        )
    }

    fn complete_metric(self, record: &mut Record<'a>) {
        let Field::Map(mut parameters) = record.get("type_params") else { return };
        // The graph may be asked for on one of rayon's workers, so it must not use them.
        let metrics = Graph::ancestry(self.project, self.id).into_iter();
        let written = metrics.filter_map(|id| self.project.node(id).properties.get("type_params"));
        let measures = written.flat_map(|it| {
            let conversion = |key| it.get("conversion_type_params")?.get(key);
            [it.get("measure"), conversion("base_measure"), conversion("conversion_measure")]
        });
        let measures = measures.flatten().unique_by(|it| it.to_string());
        let measures = measures.map(|it| self.shaper().record(shape("measure"), it));
        parameters.set("input_measures", Field::list(measures));
        if record.get("type").into_value().as_str() == Some("cumulative")
            && matches!(parameters.get("cumulative_type_params"), Field::Null)
        {
            let cumulative = record! {
                "window": parameters.get("window"),
                "grain_to_date": parameters.get("grain_to_date"),
                "period_agg": "first",
                "metric": (),
            };
            parameters.set("cumulative_type_params", cumulative);
        }
        record.set("type_params", parameters);
        record.set("metrics", Field::empty_list());
    }
}
