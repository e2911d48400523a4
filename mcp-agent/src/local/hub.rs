//! Which files make up a model on Hugging Face, and where they are kept.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Store,
    config::{CONFIG_FILE, Config},
    download::Downloader,
    error::Error,
    vocabulary::TOKENIZER_FILE,
    weights::{self, INDEX_FILE, WEIGHTS_FILE},
};

const LOCK_POLL: Duration = Duration::from_millis(100);

const DEFAULT: Repository<'_> = Repository {
    id: "ibm-granite/granite-4.0-350m",
    revision: "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2",
    sha256: &[
        (CONFIG_FILE, "089690e22b9eafadcdd385afa5b6f3ea2446674ff5398c71df23be059d7c795d"),
        (TOKENIZER_FILE, "e2bad66439538cb4d5a7580680932432ed9ece9d3b8577e675512bdf11599253"),
        (WEIGHTS_FILE, "21bc1ccaf0eb6a8a503addd93cb7422df71129de0a641a5525e4a665813b6dfc"),
    ],
};

/// News of a download. A model that is already on disk reports none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<'a> {
    /// Another process is downloading the same model.
    Waiting,
    /// More of a file has arrived.
    Downloading {
        /// The file's name.
        file: &'a str,
        /// The bytes on disk, those of an earlier attempt included.
        done: u64,
        /// The file's size, if the hub tells it.
        total: Option<u64>,
    },
}

pub(super) type Report<'a> = &'a (dyn Fn(Progress<'_>) + Send + Sync);

#[derive(Clone, Copy)]
pub(crate) struct Repository<'a> {
    pub(crate) id: &'a str,
    pub(crate) revision: &'a str,
    /// The hashes known beforehand, by file name.
    pub(crate) sha256: &'a [(&'a str, &'a str)],
}

impl<'a> Repository<'a> {
    pub(super) fn choose(choice: Option<&'a str>) -> Result<Self, Error> {
        let Some(id) = choice.filter(|id| *id != DEFAULT.id) else { return Ok(DEFAULT) };
        match id.split_once('/') {
            Some((owner, name)) if is_plain_name(owner) && is_plain_name(name) => {
                Ok(Self { id, revision: "main", sha256: &[] })
            }
            _ => Err(Error::UnknownSource(id.to_owned())),
        }
    }

    /// Downloads the files that are missing, and returns their folder. A file gets its name only once it is checked.
    pub(super) async fn fetch(self, store: &Store, report: Report<'_>) -> Result<PathBuf, Error> {
        let folder = self.folder(store);
        let present = |name: &str| folder.join(name).is_file();
        if present(CONFIG_FILE) && present(TOKENIZER_FILE) && weights::file_names(&folder)?.iter().all(|n| present(n)) {
            return Ok(folder);
        }

        let downloader = Downloader::new(&store.endpoint, self, &folder, report)?;
        let _lock = lock(&folder, report).await?;
        downloader.fetch(CONFIG_FILE).await?;
        // Refuses another architecture before its weights are downloaded.
        Config::read(&folder)?;
        downloader.fetch(TOKENIZER_FILE).await?;
        if !present(INDEX_FILE) {
            match downloader.fetch(WEIGHTS_FILE).await {
                Err(missing @ Error::NotFound { .. }) => downloader.fetch(INDEX_FILE).await.map_err(|_| missing)?,
                fetched => fetched?,
            }
        }
        for shard in weights::file_names(&folder)? {
            downloader.fetch(&shard).await?;
        }
        Ok(folder)
    }

    /// As [`fetch`](Self::fetch), for exactly the files whose hashes are known.
    pub(crate) async fn fetch_pinned(self, store: &Store) -> Result<PathBuf, Error> {
        let folder = self.folder(store);
        if self.sha256.iter().any(|(name, _)| !folder.join(name).is_file()) {
            let downloader = Downloader::new(&store.endpoint, self, &folder, &|_| ())?;
            let _lock = lock(&folder, &|_| ()).await?;
            for (name, _) in self.sha256 {
                downloader.fetch(name).await?;
            }
        }
        Ok(folder)
    }

    fn folder(self, store: &Store) -> PathBuf {
        store.cache.join("models/v1").join(self.id).join(self.revision)
    }
}

/// Whether `name` is one harmless segment of both a path and a URL.
pub(super) fn is_plain_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Waits to be the only process that downloads into `folder`. The system frees the lock of one that dies.
async fn lock(folder: &Path, report: Report<'_>) -> Result<File, Error> {
    let path = folder.join(".lock");
    let file = fs::create_dir_all(folder).and_then(|()| File::create(&path)).map_err(Error::storage(folder))?;
    let mut reported = false;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(Error::storage(&path)(error)),
            Err(TryLockError::WouldBlock) if reported => tokio::time::sleep(LOCK_POLL).await,
            Err(TryLockError::WouldBlock) => {
                report(Progress::Waiting);
                reported = true;
            }
        }
    }
}
