//! Between URIs and paths.
//!
//! A project's files keep the spelling under which the client first named its directory, so that
//! the client knows them again. Only to tell whether two paths are one file do we follow links.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use tower_lsp_server::ls_types::Uri;
use url::Url;

/// What `url` leaves in a path, though RFC 3986 does not allow it there.
const UNSAFE: &AsciiSet = &CONTROLS.add(b'[').add(b']').add(b'^').add(b'|');

/// `None` unless it names a file. On Windows, paths compare without regard to the drive's case.
pub(super) fn to_path(uri: &Uri) -> Option<PathBuf> {
    Url::parse(uri.as_str()).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()
}

pub(super) fn from_path(path: &Path) -> Option<Uri> {
    // The round trip resolves any `..`, as in `model-paths: [../shared]`.
    let url = Url::parse(Url::from_file_path(path).ok()?.as_str()).ok()?;
    utf8_percent_encode(url.as_str(), UNSAFE).to_string().parse().ok()
}

/// `path` with its links resolved, as far as it exists.
pub(super) fn real(path: &Path) -> PathBuf {
    let resolved = |ancestor: &Path| {
        let mut real = ancestor.canonicalize().ok()?;
        real.extend(path.strip_prefix(ancestor).ok()?);
        Some(real)
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path_of(uri: &str) -> Option<PathBuf> {
        to_path(&uri.parse().unwrap())
    }

    #[test]
    fn any_name_survives_the_round_trip() {
        for name in ["a b", "café", "50%20", "a#b", "[id]", "{x}^`", "a+b@c", "😀"] {
            let path = std::env::temp_dir().join(name).join("m.sql");
            assert_eq!(to_path(&from_path(&path).unwrap()), Some(path));
        }
    }

    #[test]
    fn only_files_have_paths() {
        assert_eq!(path_of("untitled:Untitled-1"), None);
        assert_eq!(path_of("git:/shop/models/m.sql?HEAD"), None);
    }

    #[cfg(unix)]
    #[test]
    fn spellings_of_one_path_agree() {
        assert_eq!(path_of("file:///a%40b/caf%c3%a9"), path_of("file://localhost/a@b/caf%C3%A9"));
        assert_eq!(from_path(Path::new("/a/b/../m.sql")).unwrap().as_str(), "file:///a/m.sql");
    }

    #[cfg(windows)]
    #[test]
    fn spellings_of_one_drive_agree() {
        assert_eq!(path_of("file:///c%3A/shop/m.sql"), Some(PathBuf::from(r"C:\shop\m.sql")));
        assert_eq!(path_of("file://host/share/m.sql"), Some(PathBuf::from(r"\\host\share\m.sql")));
    }
}
