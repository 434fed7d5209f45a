//! Runs the emulator's launcher through uv, which brings its Python packages.

use std::env;
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::Context;

const SCRIPTS: [(&str, &str); 7] = [
    ("launcher.py", include_str!("launcher.py")),
    ("server.py", include_str!("server.py")),
    ("repairs.py", include_str!("repairs.py")),
    ("definitions.py", include_str!("definitions.py")),
    ("history.py", include_str!("history.py")),
    ("storage_read.py", include_str!("storage_read.py")),
    ("storage_write.py", include_str!("storage_write.py")),
];

/// uv, with every Python 3.13 that we can find on its `PATH`.
pub fn uv() -> anyhow::Result<Command> {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = python_directories().into_iter().chain(env::split_paths(&inherited));
    let mut command = Command::new(find_uv()?);
    command.env("PATH", env::join_paths(path)?);
    Ok(command)
}

pub(super) fn launch(directory: &Path, log: File) -> anyhow::Result<Child> {
    let mut command = uv()?;
    let scripts = cache_directory().unwrap_or_else(|| directory.to_owned());
    let scripts = unpack(&scripts).with_context(|| format!("writing to {}", scripts.display()))?;
    command
        .args(["run", "--quiet", "--python", "3.13", "--script", "launcher.py"])
        .arg(directory)
        // The user's project may pin another Python, or have settings for uv.
        .current_dir(scripts)
        .env("PYTHONUTF8", "1")
        .env("NO_COLOR", "1")
        // Without cached bytecode, every start compiles all the packages again.
        .env_remove("PYTHONDONTWRITEBYTECODE")
        .stdin(Stdio::null())
        .stdout(log.try_clone()?)
        .stderr(log);
    for variable in ["PYTHONHOME", "PYTHONPATH", "PYTHONSAFEPATH", "VIRTUAL_ENV"] {
        command.env_remove(variable);
    }
    // A terminal's Ctrl-C must not reach the emulator while we still cancel jobs on it.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut command, 0);
    #[cfg(windows)]
    {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x0000_0200;
        const CREATE_NO_WINDOW: u32 = 0x0800_0000;
        let flags = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
        std::os::windows::process::CommandExt::creation_flags(&mut command, flags);
    }
    command.spawn().with_context(|| format!("running {}", command.get_program().display()))
}

/// The cause of a failed start, from its log.
pub(super) fn explain(log: &str) -> String {
    let lines: Vec<&str> = log.trim().lines().collect();
    let tail = lines[lines.len().saturating_sub(15)..].join("\n");
    if tail.is_empty() {
        "uv ended without a message".to_owned()
    } else if tail.contains("No interpreter found") || tail.contains("python-build-standalone") {
        format!("{tail}\nhelp: install Python 3.13, and put it on PATH or name it in UV_PYTHON")
    } else {
        tail
    }
}

fn find_uv() -> anyhow::Result<PathBuf> {
    let beside_us = || which::which(env::current_exe().ok()?.with_file_name("uv")).ok();
    let uv = which::which("uv").ok().or_else(beside_us).context(
        "a local run needs uv, which is not on PATH\n\
         help: run `pip install uv`, or see https://docs.astral.sh/uv/getting-started/installation/",
    )?;
    Ok(std::path::absolute(uv)?)
}

/// uv keeps an environment for each script path, so one path for all projects installs it once.
fn cache_directory() -> Option<PathBuf> {
    let variable = if cfg!(windows) { "LOCALAPPDATA" } else { "XDG_CACHE_HOME" };
    let named = env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("dbt-fanout"))
}

fn unpack(parent: &Path) -> std::io::Result<PathBuf> {
    let version = rustc_hash::FxBuildHasher.hash_one(SCRIPTS);
    let directory = parent.join(format!("emulator-{version:016x}"));
    fs::create_dir_all(&directory)?;
    for (name, text) in SCRIPTS {
        let path = directory.join(name);
        if !path.exists() {
            let mut draft = tempfile::NamedTempFile::new_in(&directory)?;
            draft.write_all(text.as_bytes())?;
            // Another process may have been faster.
            if let Err(failed) = draft.persist_noclobber(&path)
                && !path.exists()
            {
                return Err(failed.error);
            }
        }
    }
    Ok(directory)
}

/// Where a Python 3.13 may be that uv would not see. pyenv's shims hide all but the active version.
/// uv downloads one only if it finds none.
fn python_directories() -> Vec<PathBuf> {
    let named = env::var_os("UV_PYTHON").map(PathBuf::from).filter(|path| path.is_absolute());
    let named = named.and_then(|path| Some(path.parent()?.to_owned()));
    let (default_root, executables) =
        if cfg!(windows) { (".pyenv/pyenv-win", "") } else { (".pyenv", "bin") };
    let root = env::var_os("PYENV_ROOT").map(PathBuf::from);
    let root = root.or_else(|| Some(env::home_dir()?.join(default_root)));
    let versions = root.and_then(|root| fs::read_dir(root.join("versions")).ok());
    let pyenv = (versions.into_iter().flatten().flatten())
        .filter(|version| version.file_name().to_string_lossy().starts_with("3.13"))
        .map(|version| version.path().join(executables));
    named.into_iter().chain(pyenv).collect()
}
