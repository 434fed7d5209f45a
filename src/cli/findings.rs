//! Prints findings: as rustc does, as JSON, or as annotations for GitHub.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::base::{Code, Diagnostic, FileId, Severity, Span};
use crate::project::Project;

/// Lines and characters count from 1.
#[derive(Debug, Clone, Copy, Serialize)]
struct Position {
    line: usize,
    column: usize,
}

struct Source<'a> {
    path: String,
    text: &'a str,
    line_starts: Vec<usize>,
    /// A line of `profiles.yml` may hold a secret.
    is_shown: bool,
}

/// The files that some findings point into.
struct Sources<'a>(FxHashMap<FileId, Source<'a>>);

impl<'a> Sources<'a> {
    fn of(project: Option<&'a Project>, findings: &[Diagnostic]) -> Sources<'a> {
        let spans = findings
            .iter()
            .flat_map(|it| it.related.iter().map(|related| related.span).chain([it.span]));
        let source = |id: FileId| {
            let (project, text) =
                (project?, project?.files().get(id)?.text().map_or("", |text| text));
            let line_starts = [0]
                .into_iter()
                .chain(memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| end + 1))
                .collect();
            let is_shown = id != project.target().file && !text.is_empty();
            Some((id, Source { path: project.display_path(id), text, line_starts, is_shown }))
        };
        Sources(spans.map(|span| span.file).unique().filter_map(source).collect())
    }

    fn place(&self, span: Span) -> (&str, Position, Position) {
        let Some(source) = self.0.get(&span.file) else {
            return (
                crate::project::PROJECT_FILE,
                Position { line: 1, column: 1 },
                Position { line: 1, column: 1 },
            );
        };
        (&source.path, source.position(span.range.start()), source.position(span.range.end()))
    }

    fn json(&self, span: Span) -> Json {
        let (path, start, end) = self.place(span);
        json!({"path": path, "start": start, "end": end})
    }

    fn group<'b>(&'b self, finding: &'b Diagnostic) -> Group<'b> {
        let level = if finding.is_error() { Level::ERROR } else { Level::WARNING };
        let title = level.primary_title(&finding.message);
        let mut group = Group::with_title(if finding.code == Code::RunFailed {
            title
        } else {
            title.id(finding.code.as_str())
        });
        let related =
            finding.related.iter().map(|it| (it.span, AnnotationKind::Context, Some(&it.message)));
        let marks = [(finding.span, AnnotationKind::Primary, None)]
            .into_iter()
            .chain(related)
            .collect_vec();
        for file in marks.iter().map(|(span, ..)| span.file).unique() {
            let Some(source) = self.0.get(&file) else { continue };
            let marks = marks.iter().filter(|(span, ..)| span.file == file).collect_vec();
            let first = source
                .position(marks.iter().map(|(span, ..)| span.range.start()).min().unwrap_or(0));
            if !source.is_shown {
                group = group
                    .element(Origin::path(&source.path).line(first.line).char_column(first.column));
                continue;
            }
            // Only the lines concerned, since the renderer's time grows with its text.
            let last =
                source.position(marks.iter().map(|(span, ..)| span.range.end()).max().unwrap_or(0));
            let (start, end) = (
                source.line_starts[first.line - 1],
                source.line_starts.get(last.line).copied().unwrap_or(source.text.len()),
            );
            let within =
                |offset: usize| source.text.floor_char_boundary(offset).clamp(start, end) - start;
            let annotations = marks.iter().map(|(span, kind, label)| {
                kind.span(within(span.range.start())..within(span.range.end())).label(*label)
            });
            group = group.element(
                Snippet::source(&source.text[start..end])
                    .line_start(first.line)
                    .path(&source.path)
                    .annotations(annotations),
            );
        }
        group.elements(finding.help.iter().map(|help| Level::HELP.message(help)))
    }
}

impl Source<'_> {
    fn position(&self, offset: usize) -> Position {
        let offset = self.text.floor_char_boundary(offset);
        let line = self.line_starts.partition_point(|&start| start <= offset);
        Position { line, column: self.text[self.line_starts[line - 1]..offset].chars().count() + 1 }
    }
}

/// With colours, which `anstream` takes out where they do not belong.
pub(super) fn text(project: Option<&Project>, findings: &[Diagnostic]) -> String {
    let sources = Sources::of(project, findings);
    findings.iter().map(|finding| Renderer::styled().render(&[sources.group(finding)])).join("\n\n")
}

pub(super) fn json(project: &Project, findings: &[Diagnostic]) -> Json {
    let sources = Sources::of(Some(project), findings);
    let finding = |finding: &Diagnostic| {
        let related = finding.related.iter().map(|related| {
            let mut json = sources.json(related.span);
            json["message"] = json!(related.message);
            json
        });
        let mut json = sources.json(finding.span);
        json["severity"] = json!(finding.severity.as_str());
        json["code"] = json!(finding.code.as_str());
        json["message"] = json!(finding.to_string());
        json["related"] = related.collect();
        json
    };
    findings.iter().map(finding).collect()
}

/// Workflow commands. GitHub takes their paths from the repository's root, where a job usually
/// runs.
pub(super) fn github(project: &Project, findings: &[Diagnostic]) -> String {
    let sources = Sources::of(Some(project), findings);
    let workspace = std::env::var_os("GITHUB_WORKSPACE")
        .map_or_else(|| std::env::current_dir().unwrap_or_default(), Into::into);
    let prefix = project.root().directory.strip_prefix(workspace).unwrap_or("".as_ref());
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let command = |finding: &Diagnostic| {
        let (path, start, end) = sources.place(finding.span);
        let path = data(&prefix.join(path).to_string_lossy())
            .replace(':', "%3A")
            .replace(',', "%2C")
            .replace('\\', "/");
        let level = if finding.severity == Severity::Error { "error" } else { "warning" };
        // GitHub takes columns only within one line.
        let columns = if start.line == end.line {
            format!(",col={},endColumn={}", start.column, end.column)
        } else {
            String::new()
        };
        format!(
            "::{level} file={path},line={},endLine={}{columns},title={}::{}",
            start.line,
            end.line,
            finding.code,
            data(&finding.to_string())
        )
    };
    findings.iter().map(command).join("\n")
}
