//! Which of a server's tools are offered.

use std::collections::BTreeSet;

use serde::Serialize;

/// Patterns over a server's own tool names, in which `*` is any text and `?` any character.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct ToolFilter {
    /// When set, a tool must match one of these.
    #[serde(rename = "enabledTools", skip_serializing_if = "Option::is_none")]
    pub enabled: Option<Vec<String>>,
    /// The last of these that matches decides: it hides the tool, unless it starts with `!`.
    #[serde(rename = "disabledTools", skip_serializing_if = "Vec::is_empty")]
    pub disabled: Vec<String>,
}

impl ToolFilter {
    /// Whether the tool is listed and may be called.
    pub fn admits(&self, tool: &str) -> bool {
        let matches = |pattern: &String| remainders(pattern, tool).contains(&"");
        let verdict = |rule: &String| match rule.strip_prefix('!') {
            Some(exception) => matches(&exception.into()).then_some(true),
            None => matches(rule).then_some(false),
        };
        self.enabled.as_ref().is_none_or(|enabled| enabled.iter().any(matches))
            && self.disabled.iter().rev().find_map(verdict).unwrap_or(true)
    }
}

/// What may be left of `pattern` once it has matched `start`. This turns a pattern over `server_tool` into
/// patterns over the tool alone, and the whole pattern has matched when nothing is left.
pub(super) fn remainders<'a>(pattern: &'a str, start: &str) -> BTreeSet<&'a str> {
    let with_stars_skipped = |rest: &'a str| [rest, rest.trim_start_matches('*')];
    start.chars().fold(with_stars_skipped(pattern).into(), |rests: BTreeSet<&str>, character| {
        let advance =
            |rest: &'a str| if rest.starts_with('*') { Some(rest) } else { rest.strip_prefix(['?', character]) };
        rests.into_iter().filter_map(advance).flat_map(with_stars_skipped).collect()
    })
}
