//! Shortening and cleaning text.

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
