//! Keeps a gateway in step with its config files.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use mcp_agent::Pins;
use mcp_router::layers::Reloading;
use tokio::time::sleep;

use super::{servers::ServerArgs, terminal};

const INTERVAL: Duration = Duration::from_millis(500);

/// Tells one state of the files from another. The path shows a link that was swapped for a file of the same date.
#[derive(PartialEq)]
pub(super) struct Stamps(Vec<Option<(PathBuf, u64, SystemTime)>>);

impl Stamps {
    pub(super) fn of(servers: &ServerArgs) -> Self {
        let stamp = |path: PathBuf| {
            let file = fs::metadata(&path).ok()?;
            Some((fs::canonicalize(path).ok()?, file.len(), file.modified().ok()?))
        };
        Self(servers.sources().into_iter().map(stamp).collect())
    }
}

/// Reloads when the files differ from `loaded`, or a withheld tool was approved. It never ends.
pub(super) async fn watch(gateway: &Reloading, servers: &ServerArgs, mut loaded: Stamps, pins: Option<&Pins>) -> ! {
    // A pipe, as from `--config <(…)`, would be empty the second time.
    let can_reread = servers.sources().iter().all(|path| !path.exists() || path.is_file() || path.is_dir());
    let mut seen = Stamps::of(servers);
    loop {
        sleep(INTERVAL).await;
        if pins.is_some_and(Pins::refresh) {
            gateway.announce();
        }
        let before = std::mem::replace(&mut seen, Stamps::of(servers));
        // A file that is still changing may be half written, and so lack its policy.
        if !can_reread || seen == loaded || seen != before {
            continue;
        }
        loaded = before;
        match servers.config_unattended() {
            Ok(config) => {
                gateway.reload(config);
                terminal::note("Reloaded the config.");
            }
            Err(failure) => terminal::warn(format_args!("the config stays as it was: {failure}")),
        }
    }
}
