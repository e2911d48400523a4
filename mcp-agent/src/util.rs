//! Small things that several modules need.

use std::{fs::DirBuilder, io, path::Path};

use sha2::{Digest, Sha256};

/// SHA-256 in hexadecimal.
pub(crate) fn digest(text: &str) -> String {
    hex(&Sha256::digest(text))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Twelve random hexadecimal digits.
pub(crate) fn random_id() -> String {
    format!("{:012x}", getrandom::u64().expect("the system has a source of randomness") >> 16)
}

/// Creates a folder that only the user can enter.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// The first `count` characters.
pub(crate) fn head(text: &str, count: usize) -> &str {
    text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end])
}

/// The last `count` characters.
pub(crate) fn tail(text: &str, count: usize) -> &str {
    text.char_indices().rev().take(count).last().map_or("", |(start, _)| &text[start..])
}

/// At most `count` characters of `text`, and a mark where its middle is missing.
pub(crate) fn abridge(text: &str, count: usize) -> String {
    if head(text, count).len() == text.len() {
        return text.into();
    }
    format!("{} […] {}", head(text, count / 2), tail(text, count / 2))
}

/// A name or id in the characters that every provider and file system takes.
pub(crate) fn legal(name: &str) -> String {
    let legal = name.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    if name.is_empty() { "_".into() } else { legal.collect() }
}
