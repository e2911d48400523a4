//! All output goes through here, so that a server's text stays text and secrets stay hidden.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::{LazyLock, Mutex},
};

use console::{Alignment, Term, measure_text_width, pad_str, style, truncate_str};
use mcp_router::config::Secrets;
use mcp_rpc::lock;
use serde::Serialize;

static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

/// Whether there is a user to ask.
pub(super) fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Keeps these out of all that is written to stderr from now on.
pub(super) fn hide(secrets: &Secrets) {
    lock(&SECRETS).extend(secrets);
}

/// `text` with each character that a terminal would act on made visible. Line ends and tabs are kept.
pub(super) fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let visible = |(index, character): (usize, char)| match character {
        '\r' if text[index..].starts_with("\r\n") => character,
        '\0'..' ' if is_active(character) => {
            char::from_u32(0x2400 + u32::from(character)).unwrap_or(char::REPLACEMENT_CHARACTER)
        }
        _ if is_active(character) => char::REPLACEMENT_CHARACTER,
        _ => character,
    };
    text.char_indices().map(visible).collect()
}

/// Writes to stdout, and ends the line unless the text does.
pub(super) fn print(text: &str) -> io::Result<()> {
    let end = if text.ends_with('\n') { "" } else { "\n" };
    write!(io::stdout(), "{}{end}", safe(text))
}

/// Writes one line of JSON to stdout. What a terminal would act on is escaped, so the value is exact.
pub(super) fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut line = String::new();
    for character in serde_json::to_string(value)?.chars() {
        match character {
            // In valid JSON these can only be space between tokens.
            '\r' | '\n' => {}
            _ if is_active(character) => line += &format!("\\u{:04x}", u32::from(character)),
            _ => line.push(character),
        }
    }
    writeln!(io::stdout(), "{line}")
}

/// Writes names beside their descriptions: aligned and cut to a terminal's width, else with a tab between them.
pub(super) fn print_table(rows: &[(String, String)]) -> io::Result<()> {
    const MIN_DESCRIPTION: usize = 20;
    let width = Term::stdout().size_checked().map(|(_, columns)| usize::from(columns));
    let rows: Vec<_> = rows.iter().map(|(name, about)| (one_line(name), one_line(about))).collect();
    let widest = rows.iter().map(|(name, _)| measure_text_width(name)).max().unwrap_or_default();
    let mut out = io::BufWriter::new(io::stdout());
    for (name, about) in rows {
        let Some(width) = width else {
            writeln!(out, "{name}\t{about}")?;
            continue;
        };
        let name = pad_str(&name, widest.min(width / 2), Alignment::Left, None);
        let room = width.saturating_sub(measure_text_width(&name) + 2).max(MIN_DESCRIPTION);
        writeln!(out, "{}  {}", style(&name).bold(), truncate_str(&about, room, "…"))?;
    }
    out.flush()
}

/// Writes a line to stderr. If that is closed, there is nobody to tell.
pub(super) fn note(message: impl Display) {
    _ = writeln!(io::stderr(), "{}", shown(message));
}

pub(super) fn warn(message: impl Display) {
    _ = writeln!(io::stderr(), "{} {}", style("warning:").yellow().bold().for_stderr(), shown(message));
}

pub(super) fn error(message: impl Display) {
    _ = writeln!(io::stderr(), "{} {}", style("error:").red().bold().for_stderr(), shown(message));
}

pub(super) fn one_line(text: &str) -> String {
    safe(&text.split_whitespace().collect::<Vec<_>>().join(" ")).into_owned()
}

fn shown(message: impl Display) -> String {
    safe(lock(&SECRETS).mask(&message.to_string()).trim_end()).into_owned()
}

/// Control characters, and the two that make text read in another order than it is stored.
fn is_active(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t')) || matches!(character, '\u{202d}' | '\u{202e}')
}
