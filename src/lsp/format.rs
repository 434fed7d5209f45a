//! Formats a file with the project's sqlfmt or SQLFluff.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{TextEdit, Uri};

use super::{Server, failed};
use crate::base::TextRange;

const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Tool {
    Sqlfmt,
    Sqlfluff,
}

impl Server {
    pub(super) async fn format(&self, uri: &Uri) -> Result<Option<Vec<TextEdit>>> {
        let Ok((snapshot, Some(id))) = self.locate(uri) else { return Ok(None) };
        let (root, file) = (&snapshot.project().root().directory, &snapshot.project().files()[id]);
        let is_sql = file.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("sql"));
        let (true, Ok(old)) = (is_sql, file.text()) else { return Ok(None) };
        let Some((tool, command)) = find(root, &file.path)? else {
            let advice = "To format SQL, install sqlfmt or SQLFluff: in the project's .venv, or on the PATH.";
            self.workspace.lock().warn_once(advice.into());
            return Ok(None);
        };
        let name = tool.name();
        let piped = tokio::time::timeout(TIME_LIMIT, pipe(command, old.replace("\r\n", "\n")));
        let piped = self.ending.run_until_cancelled(piped).await.and_then(|it| it.ok());
        let new = piped.unwrap_or(Err("it took too long".into()));
        let new = new.map_err(|cause| failed(format!("{name} failed: {cause}")))?;
        let new = new.replace("\r\n", "\n");
        if !has_same_jinja(old, &new) || new.trim().is_empty() != old.trim().is_empty() {
            return Err(failed(format!("{name} would damage this file, so it is left as it is")));
        }
        let new = if old.contains("\r\n") { new.replace('\n', "\r\n") } else { new };
        let whole = snapshot.text(id).range(TextRange::at(0, old.len()));
        Ok(Some(Vec::from_iter((new != **old).then(|| TextEdit::new(whole, new)))))
    }
}

/// The tool that the project configures, or else one that is installed. Where both are configured,
/// SQLFluff is there to lint.
fn find(root: &Path, file: &Path) -> Result<Option<(Tool, Command)>> {
    const TOOLS: [Tool; 2] = [Tool::Sqlfmt, Tool::Sqlfluff];
    let configured = TOOLS.into_iter().find_map(|tool| {
        Some((tool, file.ancestors().skip(1).find(|it| tool.is_configured_in(it))?))
    });
    let Some((tool, directory)) = configured else {
        let mut programs = TOOLS.iter().flat_map(|&it| it.in_environment(root).zip(Some(it)));
        let found = programs.next().or_else(|| {
            TOOLS.into_iter().find_map(|it| which::which(it.name()).ok().zip(Some(it)))
        });
        return Ok(found.map(|(program, it)| (it, it.command(&program, root, file, false))));
    };
    let program = tool.in_environment(root).or_else(|| which::which(tool.name()).ok());
    let program = program.ok_or_else(|| {
        failed(format!("the project uses {}: install it in its .venv, or on the PATH", tool.name()))
    })?;
    // SQLFluff reads every config from there down to the file, and sqlfmt the nearest above.
    let is_below_root = tool == Tool::Sqlfluff && directory.starts_with(root);
    Ok(Some((
        tool,
        tool.command(&program, if is_below_root { root } else { directory }, file, true),
    )))
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Tool::Sqlfmt => "sqlfmt",
            Tool::Sqlfluff => "sqlfluff",
        }
    }

    fn is_configured_in(self, directory: &Path) -> bool {
        let has = |name: &str, section: &str| {
            let path = directory.join(name);
            path.is_file() && std::fs::read_to_string(path).is_ok_and(|it| it.contains(section))
        };
        has("pyproject.toml", &format!("[tool.{}", self.name()))
            || self == Tool::Sqlfluff
                && [".sqlfluff", "setup.cfg", "tox.ini", "pep8.ini"]
                    .iter()
                    .any(|it| has(it, "[sqlfluff"))
    }

    /// The program in the virtual environment of the project, or of its repository.
    fn in_environment(self, root: &Path) -> Option<PathBuf> {
        let depth = root.ancestors().position(|it| it.join(".git").exists()).unwrap_or(0);
        let environments = root.ancestors().take(depth + 1);
        let environments = environments.flat_map(|it| [it.join(".venv"), it.join("venv")]);
        let programs = if cfg!(windows) { "Scripts" } else { "bin" };
        environments
            .into_iter()
            .find_map(|it| which::which(it.join(programs).join(self.name())).ok())
    }

    fn command(
        self,
        program: &Path,
        directory: &Path,
        file: &Path,
        is_configured: bool,
    ) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory).env("PYTHONUTF8", "1").env("NO_COLOR", "1");
        match self {
            Tool::Sqlfmt => command.args(["-", "--quiet", "--no-jinjafmt"]),
            // Its dbt templater would reach the warehouse, and a library is the project's own Python.
            Tool::Sqlfluff => command
                .args(["format", "-", "--templater", "jinja", "--library-path", "none"])
                .args(["--ignore", "templating", "--nocolor", "--stdin-filename"])
                .arg(file)
                .args((!is_configured).then_some("--dialect=bigquery")),
        };
        command
    }
}

/// What `command` prints for `input`, or its complaint.
async fn pipe(mut command: Command, input: String) -> std::result::Result<String, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(|error| error.to_string())?;
    let mut stdin = child.stdin.take().expect("it is piped");
    // A program that stops reading says why on its standard error.
    let feed = async move { _ = stdin.write_all(input.as_bytes()).await };
    let output = tokio::join!(feed, child.wait_with_output()).1.map_err(|it| it.to_string())?;
    match output.status.success() {
        true => String::from_utf8(output.stdout).map_err(|_| "its output is not UTF-8".into()),
        false => Err(String::from_utf8_lossy(&output.stderr).trim().chars().take(600).collect()),
    }
}

/// Whether the tags are the same and in the same order, but for white space.
fn has_same_jinja(old: &str, new: &str) -> bool {
    static TAG: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?s)\{\{.*?\}\}|\{%.*?%\}").expect("the pattern is valid"));
    let letters = |text: &str| -> String {
        TAG.find_iter(text).flat_map(|tag| tag.as_str().split_whitespace()).collect()
    };
    letters(old) == letters(new)
}
