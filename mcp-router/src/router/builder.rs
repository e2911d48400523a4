//! Puts a router together.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use mcp_rpc::Service;
use tokio::sync::broadcast;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{Inner, Router};
use crate::{
    Config, ServerConfig, Upstream,
    names::Namespace,
    upstream::{Common, Settings, Source},
};

/// The servers and settings of a [`Router`]. A server replaces an earlier one of the same name.
#[must_use]
pub struct Builder {
    /// Each source, and whether its names are prefixed.
    servers: BTreeMap<String, (Source, bool)>,
    settings: Settings,
}

impl Default for Builder {
    fn default() -> Self {
        let settings = Settings {
            client: mcp_client::Options::default(),
            cache: None,
            afresh: false,
            watch: true,
            exact_names: false,
            list_wait: Duration::from_secs(20),
        };
        Self { servers: BTreeMap::new(), settings }
    }
}

impl Builder {
    /// Adds the servers of a config, and logs a warning for each of its bad entries.
    pub fn config(self, config: Config) -> Self {
        config.bad_entries.iter().for_each(|entry| tracing::warn!("{entry}"));
        config.servers.into_iter().fold(self, Self::server)
    }

    /// Adds a server that is started or connected to when it is first needed.
    pub fn server(mut self, server: ServerConfig) -> Self {
        let (name, prefixed) = (server.name.clone(), server.prefixed);
        self.servers.insert(name, (Source::Configured(Box::new(server)), prefixed));
        self
    }

    /// Adds a service in this process. It is trusted.
    pub fn mount(mut self, name: impl Into<String>, service: impl Service) -> Self {
        self.servers.insert(name.into(), (Source::Mounted(Arc::new(service)), true));
        self
    }

    /// Like [`mount`](Self::mount), but its tools and prompts keep their names, and it gets the methods that the
    /// router does not know.
    pub fn mount_unprefixed(mut self, name: impl Into<String>, service: impl Service) -> Self {
        self.servers.insert(name.into(), (Source::Mounted(Arc::new(service)), false));
        self
    }

    /// Keeps the servers' lists and revisions in this folder, so that a later router starts only those that it calls.
    pub fn cache(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.cache = Some(folder.into());
        self
    }

    /// Asks the servers whatever the cache holds, and renews it with their answers.
    pub fn afresh(mut self) -> Self {
        self.settings.afresh = true;
        self
    }

    /// Does not subscribe to list changes, which a program that makes one request has no use for.
    pub fn unwatched(mut self) -> Self {
        self.settings.watch = false;
        self
    }

    /// Takes only the names that are listed, not `server:tool` or a bare name. Rules on names in front of the router
    /// need this.
    pub fn exact_names(mut self) -> Self {
        self.settings.exact_names = true;
        self
    }

    /// How long a list waits for servers that are starting. Those that come later are announced as a list change.
    pub fn list_wait(mut self, wait: Duration) -> Self {
        self.settings.list_wait = wait;
        self
    }

    /// The options of each connection, where its server's config says nothing else.
    pub fn client_options(mut self, options: mcp_client::Options) -> Self {
        self.settings.client = options;
        self
    }

    /// The router. Nothing is started yet.
    pub fn build(self) -> Router {
        let closing = CancellationToken::new();
        let events = broadcast::Sender::new(64);
        let common =
            Arc::new(Common { settings: self.settings, events, tasks: TaskTracker::new(), closing: closing.clone() });
        let all: Vec<_> = self.servers.keys().cloned().collect();
        let upstream = |(name, (source, prefixed)): (String, (Source, bool))| {
            let names = if prefixed {
                Namespace::prefixed(&name, all.iter().map(String::as_str))
            } else {
                Namespace::unprefixed(&name)
            };
            Arc::new(Upstream::new(names, source, common.clone()))
        };
        let mut upstreams: Vec<_> = self.servers.into_iter().map(upstream).collect();
        // The first to list a name keeps it, and a server without a prefix could list any.
        upstreams.sort_by_key(|upstream| !upstream.names.is_prefixed());
        Router(Arc::new(Inner { upstreams, common, cancellations: Default::default(), _closing: closing.drop_guard() }))
    }
}
