//! A project's `.mcp.json` comes with its code, so it runs nothing until the user has agreed.

use std::{env, io};

use mcp_router::{Folders, config::ConfigFile};

use super::{Failure, terminal};

pub(super) fn run() -> Result<(), Failure> {
    let file = ConfigFile::read(ConfigFile::project_path(&env::current_dir()?))?;
    file.trust(&Folders::of_user()?)?;
    terminal::print(&format!("Trusted {}, which starts:", file.path().display()))?;
    Ok(summary(&file).try_for_each(|line| terminal::print(&line))?)
}

/// Whether the file is trusted, asking if that is allowed and there is someone to ask.
pub(super) fn confirm(file: &ConfigFile, folders: &Folders, may_ask: bool) -> Result<bool, Failure> {
    if file.is_trusted(folders) {
        return Ok(true);
    }
    let path = file.path().display();
    if !(may_ask && terminal::is_interactive()) {
        terminal::warn(format!("{path} is not used: it is new or has changed. Read it, then run `mcp-agent trust`"));
        return Ok(false);
    }
    terminal::note(format!("{path} is new or has changed. It starts, with your rights:"));
    summary(file).for_each(terminal::note);
    terminal::note("Trust it? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let agreed = matches!(&*answer.trim().to_lowercase(), "y" | "yes");
    if agreed {
        file.trust(folders)?;
    }
    Ok(agreed)
}

/// Whole entries, since a variable or a header can do as much as a command.
fn summary(file: &ConfigFile) -> impl Iterator<Item = String> {
    file.entries().flatten().map(|(name, entry)| format!("  {}: {}", terminal::one_line(name), entry.masked()))
}
