//! Who may use which tool.

use globset::{Glob, GlobSet};
use mcp_rpc::Caller;
use serde::Deserialize;

use crate::{Item, Upstream};

/// Decides which tools a caller of a [`Router`](crate::Router) sees and may call. It is asked for each tool of each
/// list, and for each call, with the definition that the call is routed by.
pub trait Screen: Send + Sync + 'static {
    /// An error withholds the tool, and tells a caller who tries it why.
    fn admit(&self, server: &Upstream, tool: &Item, caller: &Caller) -> Result<(), String>;
}

/// The `policy` of one config file. The default allows everything.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Policy {
    allow: Option<Globs>,
    deny: Globs,
    read_only: bool,
    rules: Vec<Rule>,
}

/// For the callers that it matches, a rule replaces `allow` and `readOnly`, and adds to `deny`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
struct Rule {
    callers: Option<Globs>,
    scopes: Vec<String>,
    allow: Option<Globs>,
    deny: Globs,
    read_only: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Vec<String>")]
struct Globs(GlobSet);

impl Policy {
    /// Allows only the tools that a trusted server marks read-only.
    pub fn read_only() -> Self {
        Self { read_only: true, ..Self::default() }
    }
}

impl Screen for Policy {
    fn admit(&self, server: &Upstream, tool: &Item, caller: &Caller) -> Result<(), String> {
        let rule = self.rules.iter().find(|rule| rule.applies_to(caller));
        let names_it = |globs: &Globs| globs.0.is_match(&tool.name) || globs.0.is_match(&tool.qualified);
        // A server chooses its bare names, so they can take a right away but not earn one.
        let denies = |globs: &Globs| names_it(globs) || globs.0.is_match(&tool.original);
        let allowed = rule.and_then(|rule| rule.allow.as_ref()).or(self.allow.as_ref());
        let read_only = rule.and_then(|rule| rule.read_only).unwrap_or(self.read_only);
        let refusal = if denies(&self.deny) || rule.is_some_and(|rule| denies(&rule.deny)) {
            "the policy denies it"
        } else if !allowed.is_none_or(names_it) {
            "the policy does not allow it"
        } else if read_only && !tool.read_only {
            "the policy is read-only, and the tool is not"
        } else if read_only && !server.is_trusted() {
            "the policy is read-only, and the server that calls the tool so is not `trusted`"
        } else {
            return Ok(());
        };
        Err(refusal.into())
    }
}

impl Rule {
    fn applies_to(&self, caller: &Caller) -> bool {
        let (id, scopes) = caller.principal().map_or(("anonymous", &[][..]), |known| (&known.id, &known.scopes));
        self.callers.as_ref().is_none_or(|callers| callers.0.is_match(id))
            && self.scopes.iter().all(|scope| scopes.contains(scope))
    }
}

impl TryFrom<Vec<String>> for Globs {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, Self::Error> {
        let globs: Vec<_> = patterns.iter().map(|pattern| Glob::new(pattern)).collect::<Result<_, _>>()?;
        GlobSet::new(globs).map(Self)
    }
}
