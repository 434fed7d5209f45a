//! The nodes that have no code: unit tests, exposures and those of the semantic layer.

use super::Parser;
use crate::base::{Reference, Value};
use crate::project::NodeKind;
use crate::project::call::Call;
use crate::project::config::{listed, text};
use crate::project::node::Link;

impl Parser<'_> {
    pub(super) fn entry(&mut self) {
        self.merge();
        let entry = self.node.properties.clone();
        let at = |path: &[&str]| {
            path.iter().try_fold(&entry, |it, key| it.get(key)).map_or(&[][..], listed)
        };
        match self.declaration.kind {
            NodeKind::UnitTest => at(&["model"]).iter().for_each(|it| self.tested_model(it)),
            NodeKind::Exposure => at(&["depends_on"]).iter().for_each(|it| self.dependency(it)),
            NodeKind::SemanticModel => at(&["model"]).iter().for_each(|it| self.note_reference(it)),
            NodeKind::SavedQuery => self.link(NodeKind::Metric, at(&["query_params", "metrics"])),
            _ => {
                self.link(NodeKind::SemanticModel, at(&["type_params", "measure"]));
                for key in ["base_measure", "conversion_measure"] {
                    self.link(
                        NodeKind::SemanticModel,
                        at(&["type_params", "conversion_type_params", key]),
                    );
                }
                for key in ["numerator", "denominator", "metrics"] {
                    self.link(NodeKind::Metric, at(&["type_params", key]));
                }
            }
        }
    }

    fn tested_model(&mut self, name: &Value) {
        let version = self.declaration.version.as_ref().map(|it| text(&it.own));
        let reference = Reference::Ref { package: None, name: text(name), version };
        self.node.references.push((reference, name.span));
    }

    fn dependency(&mut self, written: &Value) {
        let code = written.to_string();
        let metric = Call::parse(&code).filter(|it| it.function == "metric");
        match metric.and_then(|call| call.qualified_name()) {
            Some((package, name)) => self.node.links.push(Link {
                kind: NodeKind::Metric,
                package: package.map(Into::into),
                name: name.into(),
                span: written.span,
            }),
            None => self.note_text(&format!("{{{{ {code} }}}}"), written.span),
        }
    }

    /// Each of `named` is a name, or a mapping with one.
    fn link(&mut self, kind: NodeKind, named: &[Value]) {
        for name in named.iter().map(|it| it.get("name").unwrap_or(it)) {
            self.node.links.push(Link { kind, package: None, name: text(name), span: name.span });
        }
    }
}
