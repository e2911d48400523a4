//! Where our files live, and how they are replaced.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use etcetera::{BaseStrategy, base_strategy::choose_native_strategy};
use tempfile::NamedTempFile;

/// The folders that hold a user's files. None of them need exist.
#[derive(Clone, Debug)]
pub struct Folders {
    /// What the user writes: `mcp.json`.
    pub config: PathBuf,
    /// What must be kept: trusted projects, credentials, history.
    pub state: PathBuf,
    /// What can be fetched again.
    pub cache: PathBuf,
}

impl Folders {
    /// The platform's folders for `mcp-agent`, which follow the XDG variables on Linux.
    pub fn of_user() -> io::Result<Self> {
        const NAME: &str = "mcp-agent";
        let base = choose_native_strategy().map_err(io::Error::other)?;
        Ok(Self {
            config: base.config_dir().join(NAME),
            state: base.state_dir().unwrap_or_else(|| base.data_dir()).join(NAME),
            cache: base.cache_dir().join(NAME),
        })
    }
}

/// Whether a write must reach the disk before it replaces the old content.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Durability {
    Synced,
    Disposable,
}

/// Replaces a file in one step, keeping its permissions and any link to it. A new file is private to the user.
pub(crate) fn replace(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let mut draft = NamedTempFile::new_in(create_folder_of(&path)?)?;
    draft.write_all(content)?;
    if let Ok(old) = fs::metadata(&path) {
        draft.as_file().set_permissions(old.permissions())?;
    }
    if durability == Durability::Synced {
        draft.as_file().sync_all()?;
    }
    draft.persist(path)?;
    Ok(())
}

/// Makes other processes wait until the returned file is dropped.
pub(crate) fn lock(path: &Path) -> io::Result<File> {
    create_folder_of(path)?;
    let file = File::options().create(true).append(true).read(true).open(path)?;
    file.lock()?;
    Ok(file)
}

fn create_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    Ok(folder)
}
