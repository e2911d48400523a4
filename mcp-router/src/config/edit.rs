//! Changes our own config files, keeping their comments and layout.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::{ConfigError, ConfigFile, Entry, document, host::project_of, variables::quote_path};
use crate::{
    Folders, did_you_mean,
    files::{self, Durability},
};

/// A config file that is being changed. Other editors wait until it is saved or dropped.
pub struct Editor {
    path: PathBuf,
    folders: Folders,
    root: CstRootNode,
    servers: CstObject,
    /// The user's own change keeps a project trusted, but does not vouch for what others wrote.
    keeps_trust: bool,
    _lock: File,
}

impl Editor {
    /// Opens a JSON file in the `mcpServers` shape, which need not exist.
    pub fn open(path: &Path, folders: &Folders) -> Result<Self, ConfigError> {
        let lock = folders.state.join("config.lock");
        let _lock = files::lock(&lock).map_err(ConfigError::io(&lock))?;
        let old = document::read_if_present(path)?;
        let keeps_trust = match &old {
            Some(text) => ConfigFile::parse(path, text).is_ok_and(|file| file.is_trusted(folders)),
            None => true,
        };
        if let Some(text) = &old {
            let is_ours = |root: Value| {
                root.get("mcpServers").is_some() || ConfigFile::parse(path, text).map_or(true, |file| file.is_empty())
            };
            if !is_ours(document::parse(path, text)?) {
                return Err(ConfigError::shape(
                    path,
                    "this is another host's format; only `mcpServers` files are edited",
                ));
            }
        }
        let root = CstRootNode::parse(old.as_deref().unwrap_or("{\n}\n"), &document::json_options());
        let root = root.map_err(|error| document::json_error(path, &error))?;
        let servers = root.object_value_or_create().and_then(|root| root.object_value_or_create("mcpServers"));
        let servers = servers.ok_or_else(|| ConfigError::shape(path, "`mcpServers` must be an object"))?;
        Ok(Self { path: path.into(), folders: folders.clone(), root, servers, keeps_trust, _lock })
    }

    /// Whether there is an entry of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.servers.get(name).is_some()
    }

    /// Adds an entry, unless the name is taken.
    pub fn add(&mut self, name: &str, entry: &Entry) -> Result<(), ConfigError> {
        if self.contains(name) {
            let path = self.path.display();
            return Err(ConfigError::Server(format!("{path} already has a server `{name}`; remove it first")));
        }
        let mut entry = entry.clone();
        // A project's servers run in its folder anyway, and its file should work in any checkout.
        entry.cwd.take_if(|cwd| project_of(&self.path).is_some_and(|project| *cwd == quote_path(project)));
        let entry = serde_json::to_value(entry).map_err(|error| ConfigError::shape(&self.path, error.to_string()))?;
        self.servers.append(name, to_input(entry));
        Ok(())
    }

    /// Removes an entry.
    pub fn remove(&mut self, name: &str) -> Result<(), ConfigError> {
        if !self.contains(name) {
            let names: Vec<_> = self.servers.properties().iter().filter_map(|entry| entry.decoded_name()).collect();
            let hint = did_you_mean(name, names.iter().map(String::as_str));
            return Err(ConfigError::Server(format!("{} has no server `{name}`{hint}", self.path.display())));
        }
        // JSON may repeat a key.
        while let Some(entry) = self.servers.get(name) {
            entry.remove();
        }
        Ok(())
    }

    /// Leaves a project's file untrusted, for entries that the user has not written.
    #[must_use]
    pub fn distrust(self) -> Self {
        Self { keeps_trust: false, ..self }
    }

    /// Replaces the file in one step.
    pub fn save(self) -> Result<(), ConfigError> {
        let text = self.root.to_string();
        files::replace(&self.path, text.as_bytes(), Durability::Synced).map_err(ConfigError::io(&self.path))?;
        if self.keeps_trust && self.path.ends_with(super::PROJECT_FILE) {
            ConfigFile::parse(&self.path, &text)?.trust(&self.folders)?;
        }
        Ok(())
    }
}

fn to_input(value: Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.into_iter().map(to_input).collect()),
        Value::Object(members) => {
            CstInputValue::Object(members.into_iter().map(|(key, value)| (key, to_input(value))).collect())
        }
    }
}
