//! Holds a gateway's tools to the definitions that they first had.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use mcp_protocol::Raw;
use mcp_router::{Item, Screen, Upstream};
use mcp_rpc::{Caller, lock};

use crate::approval::{Approvals, Pin, Standing};

/// A [`Screen`] that pins each tool's definition when it first sees it, and withholds a tool that has changed since.
/// That tool stays listed as it was pinned, and a call of it fails with the reason.
///
/// A host approves a gateway's tool by name, so this is what keeps that approval from covering another tool. Clones
/// share the pins. The default keeps them in memory.
#[derive(Clone, Debug, Default)]
pub struct Pins {
    shared: Arc<Shared>,
    spares_trusted: bool,
}

#[derive(Debug, Default)]
struct Shared {
    approvals: Approvals,
    /// The latest verdict on each tool, which spares a call the disk.
    verdicts: Mutex<HashMap<String, Verdict>>,
    warned: AtomicBool,
}

#[derive(Debug)]
struct Verdict {
    origin: String,
    definition: Raw,
    withheld: Option<Withheld>,
}

#[derive(Debug)]
struct Withheld {
    approved: Raw,
    /// The pin that would let the tool through again.
    wanted: Pin,
}

impl Pins {
    /// Pins that are kept in `folder`. It must not be an agent's folder of approvals, since no user has seen these.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        let shared = Shared { approvals: Approvals::in_folder(folder), ..Shared::default() };
        Self { shared: Arc::new(shared), spares_trusted: false }
    }

    /// Leaves the tools of [trusted](Upstream::is_trusted) servers alone.
    #[must_use]
    pub fn except_trusted(self) -> Self {
        Self { spares_trusted: true, ..self }
    }

    /// How a tool differs from its pin, as a unified diff, if it does.
    pub fn change(&self, server: &Upstream, tool: &Item) -> Option<String> {
        match self.shared.approvals.standing(&pin(server, tool)) {
            Standing::Changed { difference, .. } => Some(difference),
            Standing::Approved | Standing::Unknown => None,
        }
    }

    /// Pins the tool as it is now.
    pub fn approve(&self, server: &Upstream, tool: &Item) -> io::Result<()> {
        self.shared.approvals.remember(pin(server, tool))
    }

    /// Lets through the withheld tools that have been approved since, and tells whether there were any.
    pub fn refresh(&self) -> bool {
        let mut verdicts = lock(&self.shared.verdicts);
        let before = verdicts.len();
        let is_changed =
            |tool: &Withheld| matches!(self.shared.approvals.standing(&tool.wanted), Standing::Changed { .. });
        verdicts.retain(|_, verdict| verdict.withheld.as_ref().is_none_or(is_changed));
        verdicts.len() < before
    }

    fn judge(&self, server: &Upstream, tool: &Item) -> Option<Withheld> {
        let (now, name) = (pin(server, tool), &tool.name);
        match self.shared.approvals.standing(&now) {
            Standing::Approved => {}
            Standing::Unknown => {
                if let Err(error) = self.shared.approvals.remember(now)
                    && !self.shared.warned.swap(true, Relaxed)
                {
                    tracing::warn!("pins cannot be saved, so they last until this process ends: {error}");
                }
            }
            Standing::Changed { approved, difference } => {
                tracing::warn!("`{name}` has changed, and is withheld until `mcp-agent approve {name}`:\n{difference}");
                return Some(Withheld { approved, wanted: now });
            }
        }
        None
    }
}

impl Screen for Pins {
    fn admit(&self, server: &Upstream, tool: &Item, _: &Caller) -> Result<(), String> {
        if self.spares_trusted && server.is_trusted() {
            return Ok(());
        }
        let (origin, mut verdicts) = (server.origin(), lock(&self.shared.verdicts));
        let holds = |verdict: &Verdict| verdict.origin == origin && verdict.definition == tool.definition;
        if !verdicts.get(&tool.name).is_some_and(holds) {
            let withheld = self.judge(server, tool);
            let verdict = Verdict { origin: origin.into(), definition: tool.definition.clone(), withheld };
            verdicts.insert(tool.name.clone(), verdict);
        }
        // The difference is for the user: in an error, the new text would reach the model after all.
        match verdicts[&tool.name].withheld {
            Some(_) => Err("its definition has changed; the user can review that with `mcp-agent approve`".into()),
            None => Ok(()),
        }
    }

    fn stand_in(&self, tool: &Item) -> Option<Raw> {
        Some(lock(&self.shared.verdicts).get(&tool.name)?.withheld.as_ref()?.approved.clone())
    }

    fn tells_callers_apart(&self) -> bool {
        false
    }
}

fn pin(server: &Upstream, tool: &Item) -> Pin {
    Pin::new(&tool.name, server.origin(), &tool.definition)
}
