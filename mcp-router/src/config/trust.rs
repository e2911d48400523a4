//! The project files that the user has agreed to run.

use std::{fs, path::PathBuf};

use super::{ConfigError, ConfigFile};
use crate::{
    Folders,
    digest::digest,
    files::{self, Durability},
};

impl ConfigFile {
    /// Whether the user has trusted this content at this place. Elsewhere, the same commands run other code.
    pub fn is_trusted(&self, folders: &Folders) -> bool {
        let stored = self.trust_record(folders).ok().and_then(|(path, record)| Some((fs::read(path).ok()?, record)));
        stored.is_some_and(|(stored, record)| stored == record.as_bytes())
    }

    /// Trusts the content that was read, in place of any that was trusted before.
    pub fn trust(&self, folders: &Folders) -> Result<(), ConfigError> {
        let (path, record) = self.trust_record(folders)?;
        files::replace(&path, record.as_bytes(), Durability::Synced).map_err(ConfigError::io(&path))
    }

    /// The folder that changes when the user trusts a file.
    pub fn trust_folder(folders: &Folders) -> PathBuf {
        folders.state.join("trusted")
    }

    fn trust_record(&self, folders: &Folders) -> Result<(PathBuf, String), ConfigError> {
        // The file itself is not followed: a link to a trusted file must not lend its trust to another project.
        let project = std::path::absolute(self.path()).and_then(|path| fs::canonicalize(path.with_file_name(".")));
        let place = project.map_err(ConfigError::io(self.path()))?.join(self.path().file_name().unwrap_or_default());
        let record = format!(
            r#"{{"version":1,"file":{},"digest":"{}"}}"#,
            serde_json::json!(place.to_string_lossy()),
            self.digest
        );
        let name = digest([place.as_os_str().as_encoded_bytes()]);
        Ok((Self::trust_folder(folders).join(name + ".json"), record))
    }
}
