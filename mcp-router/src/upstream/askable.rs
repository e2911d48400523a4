//! What a legacy server may ask of its caller. `initialize` fixes that for a connection, but a stateless caller says it
//! anew on each request, and all anonymous ones share a seat.

use mcp_protocol::{ClientCapabilities, Raw};
use serde_json::{Value, json};

use crate::router::unite;

/// Each costs a caller at most one new connection.
const FEATURES: [&str; 6] =
    ["/elicitation/form", "/elicitation/url", "/sampling", "/sampling/tools", "/sampling/context", "/roots"];

/// Both sets of capabilities together, if `wanted` has a feature that `declared` lacks.
pub(super) fn widened(declared: &Raw, wanted: &Raw) -> Option<Raw> {
    // This runs for every call, so it parses only what may hold a feature.
    if declared == wanted || !ClientCapabilities::may_take_questions(wanted.as_str()) {
        return None;
    }
    let declared = parse(declared);
    let mut both = declared.clone();
    unite(&mut both, parse(wanted));
    let is_new = |feature: &&str| both.pointer(feature).is_some() && declared.pointer(feature).is_none();
    FEATURES.iter().any(is_new).then(|| both.into())
}

fn parse(capabilities: &Raw) -> Value {
    let mut capabilities: Value = capabilities.decode().unwrap_or_default();
    // Naming no mode means forms.
    if capabilities["elicitation"] == json!({}) {
        capabilities["elicitation"] = json!({ "form": {} });
    }
    capabilities
}
