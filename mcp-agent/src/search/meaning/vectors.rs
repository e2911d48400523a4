//! The vectors on disk: a file for each, named by the digest of its text, so that processes can share them.

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use mcp_router::files::{age, create_private_folder};

use super::encoder::{MODEL, WIDTH};
use crate::{id::digest, search::catalog::dot};

const KEPT_FOR: Duration = Duration::from_secs(90 * 24 * 60 * 60);

pub(super) struct Vectors(PathBuf);

impl Vectors {
    pub(super) fn new(cache: &Path) -> Self {
        Self(cache.join("vectors/v1").join(MODEL.revision))
    }

    /// A file that is damaged, or still being written, counts as missing.
    pub(super) fn load(&self, text: &str) -> Option<Vec<f32>> {
        let bytes = fs::read(self.0.join(digest(text))).ok()?;
        let vector: Vec<_> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        (vector.len() == WIDTH && (dot(&vector, &vector) - 1.0).abs() < 1e-3).then_some(vector)
    }

    pub(super) fn save(&self, text: &str, vector: &[f32]) -> io::Result<()> {
        create_private_folder(&self.0)?;
        fs::write(self.0.join(digest(text)), Vec::from_iter(vector.iter().flat_map(|number| number.to_le_bytes())))
    }

    /// Deletes the old ones. Any that are still wanted are made again.
    pub(super) fn sweep(&self) {
        for file in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            if age(&file.path()) > Some(KEPT_FOR) {
                _ = fs::remove_file(file.path());
            }
        }
    }
}
