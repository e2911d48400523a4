//! The embedded model: a small Granite model that runs in this process, on the processor, and needs no key.

mod config;
mod download;
mod engine;
mod error;
mod grammar;
mod granite;
mod hub;
mod matrix;
mod prefixes;
mod sequence;
mod template;
mod turn;
mod vocabulary;
mod weights;

use std::{
    env, fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use candle_core::utils::with_threadpool;
use mcp_router::Folders;
use tokio::sync::{Mutex, oneshot};

use self::engine::{Engine, Request};
pub(crate) use self::hub::Repository;
pub use self::{error::Error, hub::Progress};
use crate::model::{Capacity, Deltas, Model, ModelError, Prompt, Reply};

/// More tools than these take too long to read, and the model no longer tells them apart.
const MAX_TOOLS: usize = 32;

/// Where models come from, and where they are kept.
#[derive(Clone, Debug)]
pub struct Store {
    /// The base URL of Hugging Face or a mirror.
    pub endpoint: String,
    /// Holds downloads in `models`, and the state of prompts in `prefixes`.
    pub cache: PathBuf,
}

impl Store {
    /// `HF_ENDPOINT` or else Hugging Face, and `mcp-agent` in the platform's cache folder.
    pub fn from_env() -> Result<Self, Error> {
        let endpoint = env::var("HF_ENDPOINT").ok().filter(|endpoint| !endpoint.is_empty());
        let folders = Folders::of_user().map_err(|_| Error::NoCacheFolder)?;
        Ok(Self { endpoint: endpoint.unwrap_or_else(|| "https://huggingface.co".to_owned()), cache: folders.cache })
    }
}

/// A dense Granite 4.0 model, loaded in this process. Turns that are asked for at once are written one after another.
pub struct LocalModel {
    name: String,
    context_tokens: usize,
    engine: Arc<Mutex<Engine>>,
}

impl LocalModel {
    /// Loads the model in a folder or in the repository `OWNER/NAME`; by default, `ibm-granite/granite-4.0-350m`.
    ///
    /// A repository is downloaded once, into [`Store::from_env`].
    pub async fn load(choice: Option<&str>, progress: impl Fn(Progress<'_>) + Send + Sync) -> Result<Self, Error> {
        Self::load_from(&Store::from_env()?, choice, progress).await
    }

    /// As [`load`](Self::load), with another hub or cache folder.
    pub async fn load_from(
        store: &Store,
        choice: Option<&str>,
        progress: impl Fn(Progress<'_>) + Send + Sync,
    ) -> Result<Self, Error> {
        let folder = match choice {
            Some(folder) if Path::new(folder).is_dir() => folder.into(),
            _ => Repository::choose(choice)?.fetch(store, &progress).await?,
        };
        let prefixes = store.cache.join("prefixes");
        let engine = blocking(move |_| Engine::load(&folder, prefixes)).await?;
        Ok(Self {
            name: choice.map_or_else(|| "local".to_owned(), |choice| format!("local:{choice}")),
            context_tokens: engine.context_tokens(),
            engine: Arc::new(Mutex::new(engine)),
        })
    }
}

#[async_trait]
impl Model for LocalModel {
    fn name(&self) -> &str {
        &self.name
    }

    fn capacity(&self) -> Capacity {
        Capacity { context_tokens: self.context_tokens, max_tools: MAX_TOOLS, small: true }
    }

    async fn reply(&self, prompt: Prompt<'_>, deltas: Deltas) -> Result<Reply, ModelError> {
        let request = Request::from(prompt);
        let mut engine = self.engine.clone().lock_owned().await;
        blocking(move |cancelled| engine.reply(&request, &deltas, cancelled)).await
    }
}

impl fmt::Debug for LocalModel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalModel").field("name", &self.name).finish_non_exhaustive()
    }
}

/// Tells whether nobody waits for the result any more.
type Cancelled<'a> = &'a (dyn Fn() -> bool + Sync);

/// Runs `work` off the runtime, on a thread of the pool that shares out its arithmetic.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce(Cancelled<'_>) -> T + Send + 'static) -> T {
    let (watch, _alive) = oneshot::channel::<()>();
    let task = tokio::task::spawn_blocking(move || with_threadpool(move || work(&|| watch.is_closed())));
    task.await.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
