//! A config file of any host.

use std::{
    collections::BTreeMap,
    path::{self, Path, PathBuf},
};

use serde_json::Value;

use super::{
    BadEntry, ConfigError, Entry, FieldError, document,
    host::{Host, current_project, project_of},
    translate::translate,
    variables::Scope,
};
use crate::{Policy, digest::digest};

/// The entries of one file. Reading it expands no variable and runs nothing.
pub struct ConfigFile {
    path: PathBuf,
    pub(super) digest: String,
    policy: Option<Policy>,
    /// `None` is an entry that is switched off, which still hides one of the same name in an earlier file.
    pub(super) entries: BTreeMap<String, Option<Result<Entry, FieldError>>>,
}

impl ConfigFile {
    /// Reads a file in any of the hosts' formats.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::parse(path.as_ref(), &document::read(path.as_ref())?)
    }

    /// Like [`read`](Self::read), for a file that need not exist.
    pub fn read_if_present(path: &Path) -> Result<Option<Self>, ConfigError> {
        document::read_if_present(path)?.map(|text| Self::parse(path, &text)).transpose()
    }

    pub(super) fn parse(path: &Path, text: &str) -> Result<Self, ConfigError> {
        let root = document::parse(path, text)?;
        let absolute = path::absolute(path).map_err(ConfigError::io(path))?;
        if let Some(version) = root.get("configVersion").filter(|version| **version != 1) {
            return Err(ConfigError::shape(path, format!("`configVersion` is {version}, and this release reads 1")));
        }
        let policy = root.get("policy").map(serde_path_to_error::deserialize).transpose();
        let policy = policy.map_err(|error| ConfigError::shape(path, format!("in `policy`: {error}")))?;
        let is_setting = |key: &String| matches!(key.as_str(), "policy" | "configVersion" | "$schema");
        let (host, listed) = match Host::detect(path, &root) {
            Some((host, listed)) if listed.is_object() || listed.is_null() => (host, listed),
            Some(_) => return Err(ConfigError::shape(path, "the servers must be an object, with a member for each")),
            None if root.is_null() || root.as_object().is_some_and(|root| root.keys().all(is_setting)) => {
                (Host::Common, &Value::Null)
            }
            None => return Err(ConfigError::NoServers { path: path.into() }),
        };
        let listed = [listed, &current_project(&root)["mcpServers"]].into_iter().filter_map(Value::as_object).flatten();
        let listed: BTreeMap<_, _> = listed.map(|(name, value)| (name.as_str(), value)).collect();
        let off = host.switched_off(&absolute, &root, listed.keys().copied());
        let project = project_of(&absolute);
        let base = project.or(absolute.parent()).unwrap_or(&absolute);
        let inputs = root.get("inputs").unwrap_or(&root["mcp"]["inputs"]);

        let read = |name: &str, value| {
            let scope = Scope { syntax: host.syntax(value), base, project, inputs };
            let mut entry = translate(value, host, &scope).transpose().filter(|_| !off.contains(&name))?;
            entry.iter_mut().for_each(|entry| host.narrow(&mut entry.filter, &root, name));
            Some(entry)
        };
        let entries = listed.iter().map(|(&name, &value)| (name.into(), read(name, value))).collect();
        Ok(Self { path: path.into(), digest: digest([text]), policy, entries })
    }

    /// Where the file is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its `policy`, if it has one.
    pub fn policy(&self) -> Option<&Policy> {
        self.policy.as_ref()
    }

    /// Whether it names no server, not even one that is switched off.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The entries that are switched on, by name.
    pub fn entries(&self) -> impl Iterator<Item = Result<(&str, &Entry), BadEntry>> {
        self.entries.iter().filter_map(|(name, entry)| match entry.as_ref()? {
            Ok(entry) => Some(Ok((name.as_str(), entry))),
            Err(cause) => Some(Err(self.blame(name, cause.clone()))),
        })
    }

    pub(super) fn blame(&self, server: &str, cause: FieldError) -> BadEntry {
        BadEntry { path: self.path.clone(), server: server.into(), cause }
    }
}
