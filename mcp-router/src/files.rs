//! Where a user's files live, and how they are written.

use std::{
    fs::{self, DirBuilder, File, OpenOptions},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// It must.
    Synced,
    /// A power cut may damage the file.
    Disposable,
}

/// Replaces a file in one step, keeping its permissions and any link to it. New files and folders are private.
pub fn replace(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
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

/// Creates the missing folders of a path, so that only the user can enter them.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Opens a file with `options`. If they create it, only the user can read it.
pub fn open_private(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(options, 0o600);
    options.open(path)
}

/// How long ago a file or folder last changed, if that can be told.
pub fn age(path: &Path) -> Option<Duration> {
    fs::metadata(path).ok()?.modified().ok()?.elapsed().ok()
}

fn create_folder_of(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    create_private_folder(folder)?;
    Ok(folder)
}
