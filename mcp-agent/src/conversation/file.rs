//! The file of one conversation: a header, then a record on each line.

use std::{
    fs::{File, TryLockError},
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use mcp_router::files::{create_private_folder, open_private};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{ConversationError, Record};

const FORMAT: &str = "mcp-agent conversation";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    format: String,
    version: u32,
}

#[derive(Debug)]
pub(super) struct Log {
    path: PathBuf,
    /// Locked. Created with the first record, so that an empty conversation leaves nothing behind.
    file: Option<File>,
    /// Where its last record ends, before any line break.
    length: u64,
}

impl Log {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, length: 0 }
    }

    /// Opens a file to go on with it, after handing each of its records to `apply`.
    pub(super) fn resume(path: PathBuf, mut apply: impl FnMut(Record)) -> Result<Self, ConversationError> {
        let file = open_locked(&path)?;
        let mut reader = Reader::new(&path, &file)?;
        while let Some(record) = reader.next()? {
            apply(record);
        }
        let length = reader.length;
        Ok(Self { path, file: Some(file), length })
    }

    pub(super) fn id(&self) -> Option<&str> {
        self.file.as_ref().and(self.path.file_stem()?.to_str())
    }

    /// Where the full text of a cut result is.
    pub(super) fn text_path(&self, id: &str) -> PathBuf {
        self.path.with_extension("results").join(format!("{id}.txt"))
    }

    pub(super) fn append(&mut self, record: &Record) -> Result<(), ConversationError> {
        let file = match &mut self.file {
            Some(file) => file,
            unopened => unopened.insert(open_locked(&self.path)?),
        };
        let mut write = || {
            let mut lines = Vec::new();
            if self.length == 0 {
                serde_json::to_writer(&mut lines, &Header { format: FORMAT.into(), version: VERSION })?;
            }
            lines.push(b'\n');
            let start = lines.len();
            serde_json::to_writer(&mut lines, record)?;
            // A provider's raw JSON may have line breaks, though only between its tokens.
            lines[start..].iter_mut().filter(|byte| **byte == b'\n').for_each(|byte| *byte = b' ');
            lines.push(b'\n');

            // Drops half a line that a crash or a full disk has left.
            file.set_len(self.length)?;
            file.seek(SeekFrom::Start(self.length))?;
            file.write_all(&lines)?;
            self.length += lines.len() as u64 - 1;
            Ok(())
        };
        write().map_err(failed(&self.path))
    }
}

fn open_locked(path: &Path) -> Result<File, ConversationError> {
    let folder = path.parent().unwrap_or(path);
    create_private_folder(folder).map_err(failed(folder))?;
    let file = open_private(path, File::options().read(true).write(true).create(true)).map_err(failed(path))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(ConversationError::InUse(path.into())),
        Err(TryLockError::Error(cause)) => Err(failed(path)(cause)),
    }
}

pub(super) fn failed(path: &Path) -> impl Fn(io::Error) -> ConversationError {
    |cause| ConversationError::Io { path: path.into(), cause }
}

/// Reads the whole lines of a file. A last line without its end counts if it is whole, as editors may save it.
pub(super) struct Reader<'a> {
    path: &'a Path,
    input: BufReader<&'a File>,
    line: usize,
    length: u64,
}

impl<'a> Reader<'a> {
    /// Checks the header, so that [`next`](Self::next) gives records.
    pub(super) fn new(path: &'a Path, file: &'a File) -> Result<Self, ConversationError> {
        let mut reader = Self { path, input: BufReader::new(file), line: 0, length: 0 };
        match reader.next()? {
            Some(Header { version, .. }) if version != VERSION => {
                Err(ConversationError::Version { path: path.into(), version })
            }
            _ => Ok(reader),
        }
    }

    pub(super) fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ConversationError> {
        let mut text = Vec::new();
        self.input.read_until(b'\n', &mut text).map_err(failed(self.path))?;
        let record = match serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)) {
            Ok(record) => record,
            Err(_) if !text.ends_with(b"\n") => return Ok(None),
            Err(cause) => {
                return Err(ConversationError::Damaged { path: self.path.into(), line: self.line + 1, cause });
            }
        };
        // The line break before this line is counted now.
        self.length += (usize::from(self.line > 0) + text.strip_suffix(b"\n").unwrap_or(&text).len()) as u64;
        self.line += 1;
        Ok(Some(record))
    }
}
