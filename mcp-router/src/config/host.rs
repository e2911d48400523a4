//! What sets the hosts' files apart, beyond the names of fields.

use std::{env, path::Path};

use serde_json::Value;

use super::{ToolFilter, document, filter::remainders, variables::Syntax};

/// The program that a file was written for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Host {
    /// Claude Code, Cursor, Windsurf and our own files, which can all be read alike.
    Common,
    ClaudeDesktop,
    VsCode,
    Codex,
    Gemini,
    Zed,
    Goose,
    Opencode,
}

impl Host {
    /// The host, and the value that should hold its entries.
    pub(super) fn detect<'a>(path: &Path, root: &'a Value) -> Option<(Self, &'a Value)> {
        let keys = [
            ("/mcpServers", Self::Common),
            ("/servers", Self::VsCode),
            ("/mcp/servers", Self::VsCode),
            ("/mcp_servers", Self::Codex),
            ("/context_servers", Self::Zed),
            ("/extensions", Self::Goose),
            ("/mcp", Self::Opencode),
        ];
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let Some((host, entries)) = keys.into_iter().find_map(|(key, host)| Some((host, root.pointer(key)?))) else {
            return root["projects"].is_object().then_some((Self::Common, &Value::Null));
        };
        let has_gemini_field = |entry: &Value| {
            ["httpUrl", "includeTools", "excludeTools", "trust"].iter().any(|key| entry.get(key).is_some())
        };
        let is_gemini = name.ends_with("settings.json")
            || (!name.ends_with("mcp.json")
                && entries.as_object().is_some_and(|entries| entries.values().any(has_gemini_field)));
        Some(match host {
            Self::Common if name.contains("claude") && name.contains("desktop") => (Self::ClaudeDesktop, entries),
            Self::Common if is_gemini || root["mcp"].is_object() => (Self::Gemini, entries),
            // Gemini's `mcp` holds settings, not servers.
            Self::Opencode if name.ends_with("settings.json") => (Self::Gemini, &Value::Null),
            _ => (host, entries),
        })
    }

    pub(super) fn syntax(self, entry: &Value) -> Syntax {
        match self {
            Self::Common | Self::VsCode => Syntax::Braced,
            Self::Gemini => Syntax::Shell,
            Self::Goose if entry.get("uri").is_some() => Syntax::Shell,
            Self::Opencode => Syntax::Opencode,
            Self::ClaudeDesktop | Self::Codex | Self::Zed | Self::Goose => Syntax::Literal,
        }
    }

    /// Whether the entry is a part of the host, with nothing for us to launch.
    pub(super) fn runs_itself(self, entry: &Value) -> bool {
        match self {
            Self::Zed => entry.is_object() && entry["command"].is_null() && entry["url"].is_null(),
            Self::Goose => {
                entry["type"].is_string()
                    && entry["cmd"].is_null()
                    && entry["uri"].is_null()
                    && entry["type"] != "stdio"
            }
            _ => false,
        }
    }

    /// The servers that are switched off outside their entries, in this file or in one beside it.
    pub(super) fn switched_off<'a>(
        self,
        path: &Path,
        root: &Value,
        names: impl Iterator<Item = &'a str>,
    ) -> Vec<&'a str> {
        let home = env::home_dir().unwrap_or_default();
        let lists = |list: &Value, name: &str| list.as_array().is_some_and(|list| list.iter().any(|item| item == name));
        match self {
            Self::Gemini => {
                let switches = settings(&home.join(".gemini/mcp-server-enablement.json"));
                let (excluded, allowed) = (&root["mcp"]["excluded"], &root["mcp"]["allowed"]);
                let is_off = |name: &&str| {
                    lists(excluded, name)
                        || (allowed.is_array() && !lists(allowed, name))
                        || switches[name.to_lowercase()]["enabled"] == false
                };
                names.filter(is_off).collect()
            }
            Self::Common if path.ends_with(".mcp.json") => {
                let beside =
                    [".claude/settings.json", ".claude/settings.local.json"].map(|file| path.with_file_name(file));
                let all: Vec<_> =
                    beside.iter().chain([&home.join(".claude/settings.json")]).map(|file| settings(file)).collect();
                names
                    .filter(|name| all.iter().any(|settings| lists(&settings["disabledMcpjsonServers"], name)))
                    .collect()
            }
            Self::Common => names.filter(|name| lists(&current_project(root)["disabledMcpServers"], name)).collect(),
            _ => Vec::new(),
        }
    }

    /// Adds the tool filters that stand outside the entry.
    pub(super) fn narrow(self, filter: &mut ToolFilter, root: &Value, server: &str) {
        match self {
            Self::Opencode => {
                let mut rules = switches(&root["tools"]);
                // The longer pattern is the more specific one, and so comes later.
                rules.sort_by_key(|(pattern, _)| (pattern.len(), *pattern));
                for (pattern, enabled) in rules {
                    let tools = remainders(pattern, &format!("{server}_")).into_iter().filter(|tool| !tool.is_empty());
                    filter.disabled.extend(tools.map(|tool| if enabled { format!("!{tool}") } else { tool.into() }));
                }
            }
            Self::Zed => {
                let profile = &root["agent"]["profiles"][root["agent"]["default_profile"].as_str().unwrap_or("write")];
                let rules = switches(&profile["context_servers"][server]["tools"]);
                let tools = |wanted| {
                    rules.iter().filter(move |(_, enabled)| *enabled == wanted).map(|(tool, _)| tool.to_string())
                };
                filter.disabled.extend(tools(false));
                if profile["enable_all_context_servers"] == false {
                    filter.enabled = Some(tools(true).collect());
                }
            }
            _ => {}
        }
    }
}

/// What `~/.claude.json` holds for the project that the current folder is in.
pub(super) fn current_project(root: &Value) -> &Value {
    let here = root.get("projects").and_then(|_| env::current_dir().ok()).unwrap_or_default();
    let projects = root["projects"].as_object().into_iter().flatten();
    let enclosing = projects.filter(|(folder, _)| here.starts_with(folder));
    enclosing.max_by_key(|(folder, _)| folder.len()).map_or(&Value::Null, |(_, project)| project)
}

/// The project that a file belongs to, judging by where it is.
pub(super) fn project_of(path: &Path) -> Option<&Path> {
    let folder = path.parent()?;
    let project = if [".codex", ".cursor", ".gemini", ".vscode", ".zed"].iter().any(|name| folder.ends_with(name)) {
        folder.parent()?
    } else if path.ends_with(".mcp.json") || (path.file_stem()? == "opencode" && !folder.ends_with("opencode")) {
        folder
    } else {
        return None;
    };
    (env::home_dir().as_deref() != Some(project)).then_some(project)
}

/// A host's other settings, which are that host's to complain about.
fn settings(path: &Path) -> Value {
    document::read(path).and_then(|text| document::parse(path, &text)).unwrap_or_default()
}

fn switches(object: &Value) -> Vec<(&str, bool)> {
    object.as_object().into_iter().flatten().filter_map(|(key, value)| Some((key.as_str(), value.as_bool()?))).collect()
}
