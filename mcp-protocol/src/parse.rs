//! Splits the bytes of a message in one pass, and says what can be known of one that is malformed.

use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use memchr::{memchr2, memchr2_iter, memmem};
use serde::{
    Deserialize, Deserializer as _,
    de::{self, IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    ErrorObject, Message, Notification, Object, Raw, Request, RequestId,
    object::{Members, Text},
    raw::Items,
};

/// How deeply the JSON of a message may nest.
pub const MAX_DEPTH: usize = 128;
const MAX_BATCH: usize = 1_000;

/// Bytes that are not a usable message, with what could be read of them.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .error.message)]
pub struct Malformed {
    /// The id, if it was readable.
    pub id: Option<RequestId>,
    /// Whether this was meant as an answer, which must not be answered in turn.
    pub is_answer: bool,
    /// What is wrong.
    pub error: ErrorObject,
}

impl Message {
    /// Parses a message, which may follow a byte order mark.
    pub fn parse(bytes: Bytes) -> Result<Self, Malformed> {
        let bytes = without_mark(bytes);
        match ByteString::try_from(bytes.clone()) {
            Ok(text) => parse_text(&text),
            Err(error) => Err(Malformed::new(&bytes, ErrorObject::parse_error(error))),
        }
    }

    /// As [`parse`](Self::parse), but invalid UTF-8 and halves of surrogate pairs become U+FFFD.
    pub fn parse_lossy(bytes: Bytes) -> Result<Self, Malformed> {
        let bytes = without_mark(bytes);
        let text = ByteString::try_from(bytes.clone()).unwrap_or_else(|_| (*String::from_utf8_lossy(&bytes)).into());
        parse_text(&without_lone_surrogates(text))
    }

    /// The members of a JSON-RPC batch, which only revision 2025-03-26 allows; `None` unless the bytes are an array of
    /// 1 to 1,000.
    pub fn split_batch(bytes: &Bytes) -> Option<Vec<Bytes>> {
        bytes.trim_ascii_start().starts_with(b"[").then_some(())?;
        let mut deserializer = serde_json::Deserializer::from_slice(bytes);
        let items = deserializer.deserialize_seq(Items { limit: MAX_BATCH }).ok()?;
        (deserializer.end().is_ok() && !items.is_empty()).then_some(())?;
        Some(items.into_iter().map(|item| bytes.slice_ref(item.get().as_bytes())).collect())
    }
}

impl Malformed {
    /// Bytes that are refused with `error`.
    pub fn new(bytes: &[u8], error: ErrorObject) -> Self {
        let mut found = Self { id: None, is_answer: false, error };
        // The error is known already; what counts is what was seen before it.
        _ = serde_json::Deserializer::from_slice(bytes).deserialize_map(&mut found);
        found
    }

    /// A message of more than `limit` bytes, of which only the first and last were kept.
    pub fn oversized(head: &[u8], tail: &[u8], limit: usize) -> Self {
        let message = format!("The message is larger than the limit of {limit} bytes (max_message_bytes)");
        let mut found = Self::new(head, ErrorObject::invalid_request(message));
        // Some SDKs write the id last. It is the envelope's own if the rest closes exactly one object.
        found.id = found.id.or_else(|| {
            let rest = [b"{", &tail[memmem::rfind(tail, br#""id""#)?..]].concat();
            serde_json::from_slice::<Object>(&rest).ok()?.remove("id")?.try_into().ok()
        });
        found
    }
}

impl<'a> Visitor<'a> for &mut Malformed {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key()? {
            self.is_answer |= matches!(key, Key::Result | Key::Error);
            match key {
                Key::Id => self.id = map.next_value::<Raw>()?.try_into().ok(),
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }
}

fn parse_text(text: &ByteString) -> Result<Message, Malformed> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let parsed = deserializer.deserialize_map(Envelope(text)).and_then(|message| deserializer.end().map(|()| message));
    let error = match parsed {
        Ok(message) if !nests_too_deeply(text.as_bytes()) => return Ok(message),
        Ok(_) => ErrorObject::invalid_request(format!("The message nests deeper than the limit of {MAX_DEPTH} levels")),
        Err(error) => match serde_json::from_str::<IgnoredAny>(text) {
            Ok(_) if text.trim_start().starts_with('[') => ErrorObject::invalid_request(format!(
                "Invalid request: only revision 2025-03-26 has batches, of 1 to {MAX_BATCH} messages"
            )),
            Ok(_) => ErrorObject::invalid_request(format!("Invalid request: {error}")),
            Err(syntax) => ErrorObject::parse_error(syntax),
        },
    };
    Err(Malformed::new(text.as_bytes(), error))
}

#[derive(Clone, Copy, Deserialize)]
#[serde(field_identifier, rename_all = "lowercase")]
enum Key {
    Jsonrpc,
    Id,
    Method,
    Params,
    Result,
    Error,
    #[serde(other)]
    Other,
}

struct Envelope<'a>(&'a ByteString);

impl<'a> Visitor<'a> for Envelope<'a> {
    type Value = Message;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a JSON-RPC object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Message, A::Error> {
        let invalid = de::Error::custom::<&str>;
        let (mut versioned, mut id, mut method, mut params, mut result, mut error) = Default::default();
        while let Some(key) = map.next_key()? {
            let repeated = match key {
                Key::Jsonrpc => std::mem::replace(&mut versioned, map.next_value::<&RawValue>()?.get() == r#""2.0""#),
                Key::Id => fill(&mut id, Raw(self.0.slice_ref(map.next_value::<&RawValue>()?.get()))),
                Key::Method => fill(&mut method, map.next_value::<Text>()?.within(self.0)),
                Key::Params => fill(&mut params, map.next_value_seed(Members(self.0))?),
                Key::Result => fill(&mut result, map.next_value_seed(Members(self.0))?),
                Key::Error => fill(&mut error, map.next_value::<Option<ErrorObject>>()?),
                Key::Other => map.next_value().map(|IgnoredAny| false)?,
            };
            if repeated {
                return Err(invalid("duplicate key in the envelope"));
            }
        }
        let id = id.map(RequestId::try_from);
        match (method, error.flatten(), result) {
            (Some(_), ..) if !versioned => Err(invalid(r#"`jsonrpc` must be "2.0""#)),
            (Some(method), ..) => Ok(match (id.transpose().map_err(invalid)?, params.unwrap_or_default()) {
                (Some(id), params) => Message::Request(id, Request { method, params }),
                (None, params) => Message::Notification(Notification { method, params }),
            }),
            (None, Some(error), _) => Ok(Message::Error(id.and_then(Result::ok), error)),
            (None, None, Some(result)) => {
                Ok(Message::Result(id.unwrap_or(Err("a result needs an id")).map_err(invalid)?, result))
            }
            (None, None, None) => Err(invalid("there is no `method`, `result` or `error`")),
        }
    }
}

/// Sets the slot, and tells whether it was taken.
fn fill<T>(slot: &mut Option<T>, value: T) -> bool {
    slot.replace(value).is_some()
}

fn without_mark(bytes: Bytes) -> Bytes {
    const MARK: &[u8] = "\u{feff}".as_bytes();
    if bytes.starts_with(MARK) { bytes.slice(MARK.len()..) } else { bytes }
}

/// Takes valid JSON. serde_json checks the depth of what it decodes, but not of the spans that it skips.
fn nests_too_deeply(json: &[u8]) -> bool {
    if json.len() <= 2 * MAX_DEPTH || memchr2_iter(b'[', b'{', json).nth(MAX_DEPTH).is_none() {
        return false;
    }
    let (mut depth, mut at) = (0, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'[' | b'{' if depth == MAX_DEPTH => return true,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'"' => {
                while let Some(offset) = memchr2(b'"', b'\\', &json[at..]) {
                    at += offset + 1;
                    if json[at - 1] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
    }
    false
}

/// JavaScript servers that cut text in the middle of an emoji send escapes that no Rust string can hold.
fn without_lone_surrogates(text: ByteString) -> ByteString {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut repaired, mut at) = (None::<String>, 0);
    while let Some(offset) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += offset;
        at += match unit(at) {
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => 12,
            Some(0xd800..=0xdfff) => {
                repaired.get_or_insert_with(|| text.to_string()).replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired.map_or(text, ByteString::from)
}
