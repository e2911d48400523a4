//! What is kept for each caller of one server, and for how long.

use std::{
    collections::{HashMap, VecDeque},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use mcp_rpc::Caller;

use super::{Link, listing::Slot};
use crate::{Catalog, Kind};

const MAX_SEATS: usize = 10_000;
/// Each may be a process.
pub(super) const MAX_OWN_LINKS: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(30 * 60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const MAX_NAMED: usize = 1024;

#[derive(Default)]
pub(super) struct Seats {
    seats: HashMap<Box<str>, Seat>,
    /// The link that serves all callers.
    pub(super) shared: Option<Arc<Link>>,
    /// Each with the digest of what it was built from.
    latest: [(String, Weak<Catalog>); Kind::ALL.len()],
    swept: Option<Instant>,
}

pub(super) struct Seat {
    /// The link that serves this caller alone.
    pub(super) own: Option<Arc<Link>>,
    pub(super) slots: [Slot; Kind::ALL.len()],
    /// The resources that results have named, the latest last.
    pub(super) named: VecDeque<String>,
    last_used: Instant,
    caller: Caller,
}

impl Seats {
    pub(super) fn of(&mut self, caller: &Caller) -> &mut Seat {
        if !self.seats.contains_key(caller.key()) {
            self.make_room_for_seat();
        }
        let last_used = Instant::now();
        let empty =
            || Seat { own: None, slots: Default::default(), named: VecDeque::new(), last_used, caller: caller.clone() };
        let seat = self.seats.entry(caller.key().into()).or_insert_with(empty);
        seat.last_used = last_used;
        seat
    }

    /// Most lists come again unchanged, and the same for each caller. Such a list is built and held once.
    pub(super) fn intern(&mut self, kind: Kind, digest: String, build: impl FnOnce() -> Catalog) -> Arc<Catalog> {
        let (known, latest) = &mut self.latest[kind as usize];
        let catalog = latest.upgrade().filter(|_| *known == digest).unwrap_or_else(|| Arc::new(build()));
        (*known, *latest) = (digest, Arc::downgrade(&catalog));
        catalog
    }

    /// The caller's link, unless the server is not running.
    pub(super) fn link(&self, caller: &Caller) -> Option<&Arc<Link>> {
        let own = self.seats.get(caller.key()).and_then(|seat| seat.own.as_ref());
        own.or(self.shared.as_ref()).filter(|link| link.is_open())
    }

    /// The caller's link and list, if the list came over that link and has not changed. Every call comes this way.
    pub(super) fn live(&mut self, kind: Kind, caller: &Caller) -> Option<(Arc<Link>, Arc<super::Table>)> {
        let seat = self.seats.get_mut(caller.key())?;
        seat.last_used = Instant::now();
        let link = seat.own.as_ref().or(self.shared.as_ref()).filter(|link| link.is_open())?;
        let table = seat.slots[kind as usize].table.as_ref().filter(|table| table.is_from(link, kind))?;
        Some((link.clone(), table.clone()))
    }

    /// Whether another caller can have a link of its own, if need be in place of the one that has idled longest.
    pub(super) fn make_room_for_link(&mut self) -> bool {
        self.sweep();
        let has_link = |seat: &Seat| seat.own.as_ref().is_some_and(|link| link.is_open());
        self.seats.values().filter(|seat| has_link(seat)).count() < MAX_OWN_LINKS || self.evict(has_link)
    }

    fn make_room_for_seat(&mut self) {
        if self.swept.is_none_or(|swept| swept.elapsed() > SWEEP_INTERVAL) {
            self.sweep();
        }
        if self.seats.len() >= MAX_SEATS {
            self.evict(|_| true);
        }
    }

    fn sweep(&mut self) {
        self.seats.retain(|_, seat| seat.is_busy() || (!seat.caller.has_left() && seat.last_used.elapsed() < MAX_IDLE));
        self.swept = Some(Instant::now());
    }

    fn evict(&mut self, eligible: impl Fn(&Seat) -> bool) -> bool {
        let idle = self.seats.iter().filter(|(_, seat)| eligible(seat) && !seat.is_busy());
        let oldest = idle.min_by_key(|(_, seat)| seat.last_used).map(|(key, _)| key.clone());
        oldest.and_then(|key| self.seats.remove(&key)).is_some()
    }
}

impl Seat {
    pub(super) fn note_named(&mut self, uris: Vec<String>) {
        self.named.extend(uris);
        self.named.drain(..self.named.len().saturating_sub(MAX_NAMED));
    }

    /// A call holds its link.
    fn is_busy(&self) -> bool {
        self.own.as_ref().is_some_and(|link| Arc::strong_count(link) > 1)
    }
}
