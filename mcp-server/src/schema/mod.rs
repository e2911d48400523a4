//! JSON Schemas from Rust types, and what it takes to enforce them.

#[cfg(feature = "validate")]
mod validator;
#[cfg(not(feature = "validate"))]
#[path = "no_validator.rs"]
mod validator;

use std::collections::BTreeMap;

use mcp_protocol::{Object, Raw};
use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::Value;
pub(crate) use validator::Validator;

use crate::handler::BadArguments;

/// The schema of a `T` that is received.
pub(crate) fn input<T: JsonSchema>() -> Schema {
    generate::<T>(SchemaSettings::draft2020_12())
}

/// The schema of a `T` that is sent.
pub(crate) fn output<T: JsonSchema>() -> Schema {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

/// Models read these, and pay for every word: no dialect, no Rust names, and references only for recursion.
fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> Schema {
    (settings.meta_schema, settings.inline_subschemas) = (None, true);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    schema
}

/// A derived schema as it is advertised: without the formats that only Rust knows, such as `uint32`.
pub(crate) fn advertised(mut schema: Schema) -> Value {
    RecursiveTransform(|schema: &mut Schema| {
        if format_of(schema).is_some_and(is_rust_number) {
            schema.remove("format");
        }
    })
    .transform(&mut schema);
    schema.to_value()
}

/// Whether a derived schema says more than decoding into its type proves, as `pattern` or `minItems` do.
pub(crate) fn outruns_its_type(schema: &Schema) -> bool {
    let mut found = false;
    RecursiveTransform(|schema: &mut Schema| {
        found |= schema.as_object().into_iter().flatten().any(|(key, value)| !is_proved(schema, key, value));
    })
    .transform(&mut schema.clone());
    found
}

/// The arguments that are lists, and of which decoding proves all that a derived schema says. A validator needs a tree,
/// many times the size of the text, so it is spared these.
#[derive(Default)]
pub(crate) struct ProvedLists(Vec<String>);

impl ProvedLists {
    const WORTH_BYTES: usize = 4 << 10;

    pub(crate) fn of(schema: &Schema) -> Self {
        let has_only = |schema: &Value, known: [&str; 4]| {
            schema.as_object().is_some_and(|keywords| keywords.keys().all(|keyword| known.contains(&&**keyword)))
        };
        let is_proved = |list: &Value| {
            has_only(list, ["type", "items", "description", "default"])
                && !list.to_string().contains("$ref")
                && <&Schema>::try_from(list).is_ok_and(|list| !outruns_its_type(list))
        };
        let plain = has_only(schema.as_value(), ["type", "properties", "required", "additionalProperties"]);
        let properties = schema.get("properties").and_then(Value::as_object).filter(|_| plain).into_iter().flatten();
        Self(properties.filter(|(_, list)| is_proved(list)).map(|(name, _)| name.clone()).collect())
    }

    pub(crate) fn emptied_in(&self, arguments: &Raw) -> Raw {
        let worthwhile = !self.0.is_empty() && arguments.as_str().len() > Self::WORTH_BYTES;
        let Some(Ok(mut members)) = worthwhile.then(|| Object::split(arguments)) else { return arguments.clone() };
        members.retain(|name, value| {
            if value.as_str().starts_with('[') && self.0.iter().any(|list| list == name) {
                *value = Raw::from_static("[]");
            }
            true
        });
        members.into()
    }
}

fn is_proved(schema: &Schema, keyword: &str, value: &Value) -> bool {
    match keyword {
        "type"
        | "properties"
        | "required"
        | "additionalProperties"
        | "items"
        | "prefixItems"
        | "enum"
        | "const"
        | "anyOf"
        | "oneOf"
        | "$ref"
        | "$defs" => true,
        "title" | "description" | "default" | "examples" | "format" | "deprecated" | "readOnly" | "writeOnly" => true,
        "minItems" | "maxItems" => {
            schema.get("prefixItems").and_then(Value::as_array).is_some_and(|tuple| *value == tuple.len())
        }
        "minimum" | "maximum" => match (keyword, format_of(schema).unwrap_or_default(), value.as_i64()) {
            ("minimum", format, Some(0)) => format.starts_with("uint"),
            ("minimum", "int8", Some(-0x80)) | ("minimum", "int16", Some(-0x8000)) => true,
            ("maximum", "int8", Some(0x7f)) | ("maximum", "int16", Some(0x7fff)) => true,
            ("maximum", "uint8", Some(0xff)) | ("maximum", "uint16", Some(0xffff)) => true,
            _ => false,
        },
        extension => extension.starts_with("x-"),
    }
}

fn format_of(schema: &Schema) -> Option<&str> {
    schema.get("format")?.as_str()
}

fn is_rust_number(format: &str) -> bool {
    matches!(format.trim_end_matches(char::is_numeric), "int" | "uint" | "float" | "double")
}

/// A validator for a derived schema, if its type does not prove it.
pub(crate) fn validator_for(schema: &Schema) -> Result<Option<Validator>, String> {
    outruns_its_type(schema).then(|| Validator::lazy(schema.as_value().clone())).transpose()
}

/// Arguments that arrive as text, as those of prompts and templates do, typed as `schema` has them.
pub(crate) fn typed_arguments(
    schema: &Schema,
    validator: Option<&Validator>,
    texts: BTreeMap<String, String>,
) -> Result<Raw, BadArguments> {
    let typed = texts.into_iter().map(|(name, text)| {
        let kind = &schema.as_value()["properties"][&name]["type"];
        let kind = kind.get(0).unwrap_or(kind).as_str().unwrap_or("string");
        let literal = if kind == "string" { None } else { text.parse::<Value>().ok() };
        (name, literal.unwrap_or(Value::String(text)))
    });
    let arguments = Raw::from(typed.collect::<Value>());
    validator.map_or(Ok(()), |validator| validator.check(&arguments)).map_err(BadArguments)?;
    Ok(arguments)
}
