//! Search by meaning, with a small model that is downloaded and loaded at the first search.

mod encoder;
mod vectors;

use std::{
    sync::{Arc, OnceLock, Weak},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use heck::ToSnakeCase;
use rayon::prelude::*;
use tokio::sync::Mutex;

use self::{
    encoder::{Encoder, MODEL},
    vectors::Vectors,
};
use super::{
    Index,
    catalog::{Catalog, Entry, dot},
    index::Reader,
};
use crate::{
    local::{self, Store, blocking},
    text::head,
};

const RETRY_AFTER: Duration = Duration::from_secs(600);
/// The tools that are read before another catalog has its turn, and those of them that one thread takes.
const TURN: usize = 64;
const BATCH: usize = 4;
/// More than the model reads.
const MAX_TEXT_CHARS: usize = 1000;

impl Index {
    /// An index that also ranks by meaning. Its model and vectors are kept in `store`; without them it ranks by words.
    pub fn with_model(store: Store) -> Self {
        let vectors = Vectors::new(&store.cache);
        let mut index = Self::default();
        index.reader = Some(Arc::new(Meanings { store, vectors, encoder: OnceLock::new(), failed: Mutex::default() }));
        index
    }
}

struct Meanings {
    store: Store,
    vectors: Vectors,
    encoder: OnceLock<Encoder>,
    /// When the model last failed. Whoever holds this has the turn to load it and to read tools.
    failed: Mutex<Option<Instant>>,
}

#[async_trait]
impl Reader for Meanings {
    async fn read_catalog(self: Arc<Self>, catalog: &Arc<Catalog>) -> bool {
        tokio::spawn(self.fill(Arc::downgrade(catalog))).await.is_ok_and(|filled| filled.is_some())
    }

    /// The model knows English only, so the vector shrinks with the share of other letters and leaves those to words.
    async fn read_query(self: Arc<Self>, query: &str) -> Option<Vec<f32>> {
        let letters = query.chars().filter(|c| c.is_alphabetic());
        let english: usize = letters.clone().filter(char::is_ascii).count();
        let share = english as f32 / letters.map(char::len_utf8).sum::<usize>().max(1) as f32;
        let query = (english > 0).then(|| query.to_owned())?;
        let vector = blocking(move |_| self.encoder.get()?.encode(&[&query]).ok()?.pop()).await?;
        Some(vector.into_iter().map(|number| number * share).collect())
    }
}

impl Meanings {
    /// Works until each entry has its vector, or nobody has a use for the catalog.
    async fn fill(self: Arc<Self>, catalog: Weak<Catalog>) -> Option<()> {
        loop {
            let mut failed = self.failed.lock().await;
            let unread = |entry: &&Arc<Entry>| entry.vector.get().is_none();
            let entries: Vec<_> = catalog.upgrade()?.entries.iter().filter(unread).take(TURN).cloned().collect();
            if entries.is_empty() {
                return Some(());
            }
            if failed.is_some_and(|then| then.elapsed() < RETRY_AFTER) {
                return None;
            }
            if let Err(cause) = self.clone().read(entries).await {
                tracing::warn!("tool search goes by words alone, as it has no {}: {cause}", MODEL.id);
                *failed = Some(Instant::now());
            }
        }
    }

    async fn read(self: Arc<Self>, entries: Vec<Arc<Entry>>) -> Result<(), String> {
        if self.encoder.get().is_none() {
            let folder = MODEL.fetch_pinned(&self.store).await.map_err(|error| match error {
                // The advice in these is about the language model.
                local::Error::Network { hub, cause } => format!("{hub}: {cause}"),
                local::Error::NotFound { hub, file, .. } => format!("{hub} has no {file}"),
                error => error.to_string(),
            })?;
            let this = self.clone();
            let encoder = blocking(move |_| {
                this.vectors.sweep();
                Encoder::load(&folder).map_err(|error| format!("{error}; delete {} to renew it", folder.display()))
            });
            let encoder = encoder.await?;
            self.encoder.get_or_init(|| encoder);
        }
        blocking(move |_| entries.par_chunks(BATCH).try_for_each(|batch| self.read_batch(batch))).await
    }

    fn read_batch(&self, entries: &[Arc<Entry>]) -> Result<(), String> {
        let mut unknown = Vec::new();
        for entry in entries {
            let (name, summary) = texts(entry);
            match self.vectors.load(&summary) {
                Some(vector) => _ = entry.vector.set(vector),
                None => unknown.push((entry, name, summary)),
            }
        }
        let Some(encoder) = self.encoder.get().filter(|_| !unknown.is_empty()) else { return Ok(()) };
        let texts: Vec<&str> = unknown.iter().flat_map(|(_, name, summary)| [&**name, &**summary]).collect();
        let vectors = encoder.encode(&texts).map_err(|error| error.to_string())?;
        for ((entry, _, summary), [of_name, of_summary]) in unknown.iter().zip(vectors.as_chunks().0) {
            let sum: Vec<_> = of_name.iter().zip(of_summary).map(|(a, b)| a + b).collect();
            let length = dot(&sum, &sum).sqrt();
            let vector = entry.vector.get_or_init(|| sum.iter().map(|number| number / length).collect());
            if let Err(error) = self.vectors.save(summary, vector) {
                tracing::debug!("a tool's vector is not saved: {error}");
            }
        }
        Ok(())
    }
}

/// A tool's vector lies midway between those of these two: its name, and its name with its first paragraph. The name
/// is English even where the description is not, and later paragraphs tell how to call a tool, not what it is for.
fn texts(entry: &Entry) -> (String, String) {
    let name = head(&entry.name, MAX_TEXT_CHARS).to_snake_case().replace('_', " ");
    let paragraph = head(entry.description.trim(), MAX_TEXT_CHARS).split("\n\n").next().unwrap_or_default();
    let summary = format!("{name}: {paragraph}");
    (name, summary)
}
