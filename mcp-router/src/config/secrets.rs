//! Keeps configured credentials out of errors and logs.

use std::{cmp::Reverse, collections::BTreeSet, fmt, path::Path};

use serde_json::Value;
use url::Url;

const TELLTALES: [&str; 8] = ["auth", "cookie", "credential", "key", "pass", "pwd", "secret", "token"];

/// The values of one server's config that must not be shown.
#[derive(Clone, Default, PartialEq)]
pub struct Secrets(
    /// The longest first, since one may hold another.
    BTreeSet<(Reverse<usize>, String)>,
);

impl Secrets {
    /// `text` with each secret replaced by `***`.
    pub fn mask(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, (_, secret)| text.replace(secret, "***"))
    }

    /// Keeps a setting's value, and the token or the URL's credentials within it.
    pub(crate) fn note(&mut self, name: &str, value: &str) {
        self.keep(name, value);
        if let Some((_, token)) = value.split_once(' ').filter(|(scheme, _)| matches!(*scheme, "Bearer" | "Basic")) {
            self.keep("token", token);
        }
        self.note_url(value);
    }

    /// Keeps a value unless it is a path, or too short to be a credential under an innocent name.
    fn keep(&mut self, name: &str, value: &str) {
        let shortest = if is_telltale(name) { 4 } else { 8 };
        let is_path = || Path::new(value).has_root() && (!is_telltale(name) || Path::new(value).exists());
        if value.len() >= shortest && !is_path() {
            self.0.insert((Reverse(value.len()), value.into()));
        }
    }

    /// Adds the secrets of `other`.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    /// Keeps the members, at any depth, that are named as secrets.
    pub(crate) fn note_members(&mut self, settings: &Value) {
        for (name, value) in settings.as_object().into_iter().flatten() {
            match value.as_str() {
                Some(text) if name.to_ascii_lowercase().ends_with("secret") => self.note(name, text),
                _ => self.note_members(value),
            }
        }
    }

    /// Keeps the password and the query's values.
    pub(crate) fn note_url(&mut self, url: &str) {
        let Ok(url) = Url::parse(url) else { return };
        self.keep("password", url.password().unwrap_or_default());
        let written = url.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        written.for_each(|(name, value)| self.keep(name, value));
    }

    /// Keeps what follows a flag such as `--api-key`, and what URLs among the arguments hold.
    pub(crate) fn note_arguments(&mut self, args: &[String]) {
        for (index, arg) in args.iter().enumerate() {
            let following = || Some((arg.as_str(), args.get(index + 1).filter(|_| arg.starts_with('-'))?.as_str()));
            match arg.split_once('=').or_else(|| arg.split_once(": ")).or_else(following) {
                Some((name, value)) if is_telltale(name) && !value.starts_with('-') => self.note(name, value),
                _ => {}
            }
            self.note_url(arg);
        }
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secrets(..)")
    }
}

pub(super) fn is_telltale(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    TELLTALES.iter().any(|word| name.contains(word))
}
