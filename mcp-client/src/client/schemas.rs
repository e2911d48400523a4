//! Checks structured content against the output schema of its tool.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock},
};

use jsonschema::{PatternOptions, Validator};
use mcp_protocol::{CallToolResult, Content, Method, Raw, Tool, method::ListTools};
use mcp_rpc::lock;
use serde_json::Value;

use super::Client;

#[derive(Default)]
pub(super) struct OutputSchemas(Mutex<HashMap<String, Arc<Schema>>>);

struct Schema {
    json: Raw,
    /// Compiled on first use. A schema that does not compile, or is not [`bounded`], checks nothing.
    validator: OnceLock<Option<Validator>>,
}

impl OutputSchemas {
    pub(super) fn learn(&self, tools: &[Tool]) {
        let mut known = lock(&self.0);
        let schemas = tools.iter().filter_map(|tool| {
            let json = tool.output_schema.clone()?;
            let unchanged = known.get(&tool.name).filter(|schema| schema.json == json).cloned();
            Some((
                tool.name.clone(),
                unchanged.unwrap_or_else(|| Arc::new(Schema { json, validator: OnceLock::new() })),
            ))
        });
        *known = schemas.collect();
    }

    fn violation(&self, tool: &str, result: &CallToolResult) -> Option<String> {
        let output = result.structured_content.as_ref().filter(|_| !result.failed())?;
        let schema = lock(&self.0).get(tool)?.clone();
        let validator = schema.validator.get_or_init(|| {
            // The schema is the server's, so it may neither fetch anything nor make a pattern backtrack.
            let options = jsonschema::options().offline().with_pattern_options(PatternOptions::regex());
            options.should_validate_formats(false).build(&schema.json.decode().ok().filter(bounded)?).ok()
        });
        let output: Value = output.decode().ok()?;
        let error = validator.as_ref()?.validate(&output).err()?;
        Some(format!("at `{}`, {}", error.instance_path(), error.masked()))
    }
}

/// Whether a schema stays small with its references written out. If not, the validator may take exponential time or
/// overflow the stack.
fn bounded(schema: &Value) -> bool {
    const MAX_DEPTH: usize = 64;
    const MAX_VALUES: usize = 100_000;
    let id = if schema["$schema"].as_str().is_some_and(|dialect| dialect.contains("draft-04")) { "id" } else { "$id" };
    let mut unvisited = vec![(schema, 0)];
    for _ in 0..MAX_VALUES {
        let Some((value, depth)) = unvisited.pop() else { return true };
        let target = value["$ref"]
            .as_str()
            .map(|target| schema.pointer(target.strip_prefix('#').filter(|it| !it.contains('%'))?));
        // Each of these leads where a plain pointer cannot follow.
        let escapes = value["$dynamicRef"].is_string()
            || value["$recursiveRef"].is_string()
            || (depth > 0 && value[id].is_string());
        if escapes || target == Some(None) || depth > MAX_DEPTH || unvisited.len() > MAX_VALUES {
            return false;
        }
        let members = value.as_object().into_iter().flat_map(|members| members.values());
        let inner = members.chain(value.as_array().into_iter().flatten()).chain(target.flatten());
        unvisited.extend(inner.map(|inner| (inner, depth + 1)));
    }
    false
}

impl Client {
    /// Marks a result that breaks its schema as failed. It keeps its content, since the tool has run.
    pub(super) async fn check_output(&self, tool: &str, mut result: CallToolResult) -> CallToolResult {
        if self.shared.schemas.violation(tool, &result).is_none() {
            return result;
        }
        // The tool may have changed since it was listed.
        self.shared.cache.forget(ListTools::NAME);
        _ = Box::pin(self.list_tools()).await;
        if let Some(violation) = self.shared.schemas.violation(tool, &result) {
            result.is_error = Some(true);
            result.content.push(Content::text(format!("`{tool}` ran, but broke its output schema: {violation}")));
        }
        result
    }
}
